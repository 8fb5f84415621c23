"""Triangulation of surfaces, and encoding of meshes as binary PLY and GLB."""

import json
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ridgelight_core.array_types import Float32Array, UInt8Array
from ridgelight_reconstruction.rays import compute_view_rays
from ridgelight_reconstruction.surface import Surface
from ridgelight_reconstruction.visualization.rendering import DISPLAY_GAMMA, render_albedo_image

# Accessor component types of glTF 2.0.
_GLTF_UNSIGNED_BYTE, _GLTF_UNSIGNED_INT, _GLTF_FLOAT = 5121, 5125, 5126
_GLB_HEADER_BYTES = 28  # The file header and two chunk headers.


class Mesh(NamedTuple):
    """(V, 3) `vertices` in `unit`, with normals and gray levels; (F, 3) counterclockwise faces."""

    vertices: Float32Array
    normals: Float32Array
    gray_levels: UInt8Array
    faces: NDArray[np.uint32]
    unit: str


def triangulate_surface(
    surface: Surface, *, max_vertex_count: int = 2_000_000, max_slope: float = 12.0
) -> Mesh:
    """Triangulate the pixel grid inside the mask of `surface`, in the axes of the rig.

    The grid is subsampled to about `max_vertex_count` vertices at most. A triangle whose depth
    changes by `max_slope` times the grid spacing spans a discontinuity, and is omitted.
    """
    step = max(1, int(np.ceil(np.sqrt(np.count_nonzero(surface.mask) / max_vertex_count))))
    grid = np.s_[::step, ::step]
    mask, depth = surface.mask[grid], surface.depth[grid]
    pixel_size = surface.pixel_mm or 1.0
    if surface.camera and depth.min() > 0:
        rays = compute_view_rays(surface.camera, surface.mask.shape)
        x, y = (component[grid][mask] * depth[mask] for component in rays)
    else:
        rows, columns = np.nonzero(mask)
        center = (np.array(surface.mask.shape) - 1) / 2
        x, y = (columns * step - center[1]) * pixel_size, (center[0] - rows * step) * pixel_size
    vertex_indices = (np.cumsum(mask, dtype=np.uint32) - np.uint32(1)).reshape(mask.shape)
    upper_left, upper_right = np.s_[:-1, :-1], np.s_[:-1, 1:]
    lower_left, lower_right = np.s_[1:, :-1], np.s_[1:, 1:]
    faces = []
    for corners in (upper_left, lower_left, upper_right), (lower_right, upper_right, lower_left):
        a, b, c = corners
        depth_change = np.maximum(abs(depth[a] - depth[b]), abs(depth[a] - depth[c]))
        face_mask = mask[a] & mask[b] & mask[c] & (depth_change < max_slope * pixel_size * step)
        faces.append(np.stack([vertex_indices[corner][face_mask] for corner in corners], axis=1))
    vertices = np.stack([x, y, -depth[mask]], axis=1, dtype=np.float32)
    normals = surface.normals[grid].reshape(-1, 3).compress(mask.ravel(), axis=0)
    gray_levels = render_albedo_image(surface.albedo[grid], mask)[mask]
    return Mesh(vertices, normals, gray_levels, np.concatenate(faces), surface.depth_unit)


def encode_ply(mesh: Mesh) -> bytes:
    """Encode `mesh` as little-endian binary PLY, in its own unit."""
    vertex_fields = [("position", "<f4", 3), ("normal", "<f4", 3), ("color", "u1", 3)]
    vertices = np.empty(len(mesh.vertices), vertex_fields)
    vertices["position"], vertices["normal"] = mesh.vertices, mesh.normals
    vertices["color"] = mesh.gray_levels[:, None]
    faces = np.empty(len(mesh.faces), [("count", "u1"), ("indices", "<i4", 3)])
    faces["count"], faces["indices"] = 3, mesh.faces
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment x right, y up, z towards the camera, in {mesh.unit}",
        f"element vertex {len(vertices)}",
        *(f"property float {name}" for name in ("x", "y", "z", "nx", "ny", "nz")),
        *(f"property uchar {name}" for name in ("red", "green", "blue")),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    return b"".join(["\n".join(header).encode(), vertices.data, faces.data])


def encode_glb(mesh: Mesh) -> bytes:
    """Encode `mesh` as binary glTF 2.0: in meters, with linear colors. A pixel counts as 1 mm."""
    positions = (mesh.vertices / 1000).astype("<f4")
    linear_levels = np.rint((np.arange(256) / 255) ** DISPLAY_GAMMA * 255).astype(np.uint8)
    colors = np.full((len(positions), 4), 255, np.uint8)
    colors[:, :3] = linear_levels[mesh.gray_levels, None]
    indices = np.asarray(mesh.faces, "<u4").ravel()
    arrays = positions, np.asarray(mesh.normals, "<f4"), colors, indices
    bounds = {
        "min": [float(axis.min()) for axis in positions.T],
        "max": [float(axis.max()) for axis in positions.T],
    }
    accessor_types = (
        {"componentType": _GLTF_FLOAT, "type": "VEC3", **bounds},
        {"componentType": _GLTF_FLOAT, "type": "VEC3"},
        {"componentType": _GLTF_UNSIGNED_BYTE, "type": "VEC4", "normalized": True},
        {"componentType": _GLTF_UNSIGNED_INT, "type": "SCALAR"},
    )
    *offsets, buffer_size = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    attributes = {"POSITION": 0, "NORMAL": 1, "COLOR_0": 2}
    document = {
        "asset": {"version": "2.0", "generator": "Ridgelight"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": attributes, "indices": 3, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"metallicFactor": 0}, "doubleSided": True}],
        "buffers": [{"byteLength": buffer_size}],
        "bufferViews": [
            {"buffer": 0, "byteOffset": offset, "byteLength": array.nbytes}
            for offset, array in zip(offsets, arrays, strict=True)
        ],
        "accessors": [
            {"bufferView": index, "count": len(arrays[index]), **accessor_type}
            for index, accessor_type in enumerate(accessor_types)
        ],
    }
    json_chunk = json.dumps(document).encode()
    json_chunk += b" " * (-len(json_chunk) % 4)
    file_size = _GLB_HEADER_BYTES + len(json_chunk) + buffer_size
    header = struct.pack("<4sIII4s", b"glTF", 2, file_size, len(json_chunk), b"JSON")
    buffer_header = struct.pack("<I4s", buffer_size, b"BIN\0")
    return b"".join([header, json_chunk, buffer_header, *(array.data for array in arrays)])
