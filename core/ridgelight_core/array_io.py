"""Readers for NumPy and MATLAB array files that validate the header before they allocate."""

import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.limits import (
    MAX_ARRAY_BYTES,
    MAX_MAT_FILE_BYTES,
    validate_byte_count,
    validate_image_size,
    validate_input_file,
)

_INVALID_NPY_MESSAGE = "truncated, or not a NumPy array of numbers"
_INVALID_MAT_MESSAGE = "truncated, or not a MATLAB file of version 5 to 7"

# Constants of the Level 5 MAT-file format.
_MAT_HEADER_BYTES = 128
_MAT_BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
_MAT_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_MAT_MATRIX, _MAT_COMPRESSED = 14, 15
_MAT_NUMERIC_CLASSES = range(6, 16)
_MAT_COMPLEX_FLAG = 0x800
_MAX_MATRIX_HEADER_BYTES = 1024
_MAX_MAT_VARIABLES = 256


def read_npy(path: Path) -> NDArray[Any]:
    """Read an image of real numbers from a ``.npy`` file. The caller validates its rank.

    Raises
    ------
    InputError
        If the file is corrupt or exceeds a size limit. The message names `path`.
    """
    with add_input_context(path):
        file_size = validate_input_file(path)
        with path.open("rb") as file:
            shape, is_fortran_order, dtype = _read_npy_header(file)
            if len(shape) >= 2:
                validate_image_size(shape[1], shape[0])
            element_count = math.prod(shape)
            validate_byte_count(element_count * dtype.itemsize)
            if element_count * dtype.itemsize > file_size - file.tell():
                raise InputError(_INVALID_NPY_MESSAGE)
            values = np.fromfile(file, dtype, element_count)
        try:
            return values.reshape(shape, order="F" if is_fortran_order else "C")
        except ValueError:
            raise InputError(_INVALID_NPY_MESSAGE) from None


def read_npz(path: Path, max_byte_count: int) -> dict[str, NDArray[Any]]:
    """Read the numeric, Boolean and text arrays of a ``.npz`` file.

    Raises
    ------
    InputError
        If the file is corrupt or expands beyond `max_byte_count`. The message names `path`.
    """
    arrays = {}
    with add_input_context(path):
        validate_input_file(path, max_byte_count)
        try:
            with zipfile.ZipFile(path) as archive:
                validate_byte_count(
                    sum(each.file_size for each in archive.infolist()), max_byte_count
                )
                for member in archive.infolist():
                    # zipfile does not bound the output of the other decompressors.
                    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        raise zipfile.BadZipFile(member.filename)
                    with archive.open(member) as file:
                        shape, is_fortran_order, dtype = _read_npy_header(file, "fiubU")
                        values = np.frombuffer(file.read(member.file_size), dtype)
                    name = member.filename.removesuffix(".npy")
                    arrays[name] = values.reshape(shape, order="F" if is_fortran_order else "C")
        except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError:
            raise InputError("truncated, or not a NumPy archive") from None
    return arrays


def _read_npy_header(
    file: IO[bytes], kinds: str = "fiu"
) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, is_fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
    except Exception:  # The header is a Python literal, whose parser raises many types.
        raise InputError(_INVALID_NPY_MESSAGE) from None
    if dtype.hasobject or not all(0 <= length <= MAX_ARRAY_BYTES for length in shape):
        raise InputError(_INVALID_NPY_MESSAGE)
    if dtype.kind not in kinds:
        raise InputError(f"values are {dtype}, not real numbers")
    return tuple(map(int, shape)), is_fortran_order, dtype


def read_mat_matrix(path: Path, name: str, shape: tuple[int, int]) -> NDArray[Any]:
    """Read the real matrix `name`, which must have `shape`, from a Level 5 MAT-file.

    ``scipy.io.loadmat`` is unsafe for uploads: it inflates without bound, and an unknown type
    code crashes the process.

    Raises
    ------
    InputError
        If the file is corrupt, too large or lacks the matrix. The message names `path`.
    """
    with add_input_context(path):
        validate_input_file(path, MAX_MAT_FILE_BYTES)
        content = memoryview(path.read_bytes())
        try:
            matrix = _find_mat_matrix(content, name, shape)
        except KeyError, ValueError, struct.error, zlib.error:
            raise InputError(_INVALID_MAT_MESSAGE) from None
        if matrix is None:
            raise InputError(f"contains no real {shape[0]} x {shape[1]} matrix {name}")
        return matrix


def _find_mat_matrix(content: memoryview, name: str, shape: tuple[int, int]) -> NDArray[Any] | None:
    byte_order = _MAT_BYTE_ORDERS[bytes(content[_MAT_HEADER_BYTES - 4 : _MAT_HEADER_BYTES])]
    max_byte_count = _MAX_MATRIX_HEADER_BYTES + 8 * math.prod(shape)
    variables = _iterate_mat_elements(content[_MAT_HEADER_BYTES:], byte_order)
    for type_code, payload in islice(variables, _MAX_MAT_VARIABLES):
        decompressor = None
        if type_code == _MAT_COMPRESSED:
            decompressor = zlib.decompressobj()
            element = memoryview(decompressor.decompress(payload, max_byte_count))
            [(type_code, payload)] = islice(_iterate_mat_elements(element, byte_order), 1)
        if type_code != _MAT_MATRIX:
            raise ValueError(type_code)
        fields = _iterate_mat_elements(payload, byte_order)
        (_, flags), (_, dimensions), (_, variable_name) = islice(fields, 3)
        if variable_name != name.encode():
            continue
        (flag_bits,) = struct.unpack_from(f"{byte_order}I", flags)
        is_real = flag_bits & 0xFF in _MAT_NUMERIC_CLASSES and not flag_bits & _MAT_COMPLEX_FLAG
        if not is_real or dimensions != struct.pack(f"{byte_order}2i", *shape):
            return None
        if decompressor and not decompressor.eof:  # zlib verifies its checksum at the end.
            raise ValueError(name)
        [(type_code, values)] = islice(fields, 1)
        return np.frombuffer(values, byte_order + _MAT_DTYPES[type_code]).reshape(shape, order="F")
    return None


def _iterate_mat_elements(content: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type code and payload of each data element."""
    offset = 0
    while offset < len(content):
        type_code, byte_count = struct.unpack_from(f"{byte_order}2I", content, offset)
        if small_byte_count := type_code >> 16:  # Up to 4 bytes are packed into the tag.
            yield type_code & 0xFFFF, content[offset + 4 : offset + 4 + small_byte_count]
            offset += 8
        else:
            yield type_code, content[offset + 8 : offset + 8 + byte_count]
            offset += 8 + byte_count + (0 if type_code == _MAT_COMPRESSED else -byte_count % 8)
