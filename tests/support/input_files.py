"""Small valid input files, and files whose headers declare enormous sizes."""

import io
import struct
import zlib

import cv2
import numpy as np
from scipy.io import savemat

from ridgelight import Rig, Scan

SMALL_RIG = Rig.reference().with_lights(range(8)).binned(64)


def create_random_scan(seed=0, dtype="uint16", order=(3, 0, -1, 1, 2, 4, 5, 6, 7)):
    """Return eight 20 x 16 frames of noise, with an ambient frame and a mask."""
    images = (np.random.default_rng(seed).random((9, 16, 20)) * 255.9).astype(dtype)
    return Scan(images[1:], SMALL_RIG, images[0], images[0] > 99, order and tuple(order))


def encode_image_with_declared_size(suffix, width, height):
    """Return an 8 x 8 image whose header declares `width` x `height`."""
    if suffix == ".pgm":
        return f"P5 {width} {height} 255\n".encode() + bytes(64)
    if suffix == ".tif":
        return encode_tiff_directory([(256, width), (257, height)])
    content = bytearray(cv2.imencode(suffix, np.zeros((8, 8), np.uint8))[1])
    if suffix == ".png":
        struct.pack_into(">II", content, 16, width, height)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    elif suffix == ".jpg":
        struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, height, width)
    else:
        struct.pack_into("<ii", content, 18, width, height)
    return bytes(content)


def encode_tiff_directory(tags):
    """Return a TIFF without pixels that has the given (tag, value) pairs."""
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags)
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def encode_npy_header(shape, descriptor="'<f4'"):
    """Return a ``.npy`` file without data. Both arguments are inserted as text."""
    header = f"{{'descr': {descriptor}, 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header


def encode_mat_file(variables, is_compressed=False):
    """Return a MAT-file written by SciPy, without its timestamp."""
    buffer = io.BytesIO()
    savemat(buffer, variables, do_compression=is_compressed)
    return b"MATLAB 5.0 MAT-file".ljust(116) + buffer.getvalue()[116:]
