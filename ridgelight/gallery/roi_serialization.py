"""Lossless serialization of a ROI: one line of JSON, then its arrays in NumPy's format."""

import io
import json
from typing import Any

import numpy as np

from ridgelight_recognition.roi import (
    Roi,
    Translucency,
    compute_depth_digest,
    compute_normals_from_depth,
)

_METADATA_FIELDS = ("trait", "pixel_mm", "hand", "finger", "origin", "signal_fraction")
_OPTIONAL_ARRAY_FIELDS = ("valid", "image_transform", "albedo")


def serialize_roi(roi: Roi) -> bytes:
    """Return `roi` as bytes. Normals that follow exactly from the depth are omitted."""
    arrays: dict[str, np.ndarray] = {"depth": roi.depth}
    if not np.array_equal(roi.normals, compute_normals_from_depth(roi.depth, roi.pixel_mm)):
        arrays["normals"] = roi.normals
    for field in _OPTIONAL_ARRAY_FIELDS:
        if (array := getattr(roi, field)) is not None:
            arrays[field] = array
    metadata = {field: getattr(roi, field) for field in _METADATA_FIELDS}
    if roi.translucency:
        metadata["translucency"] = roi.translucency
    stream = io.BytesIO()
    stream.write(json.dumps(metadata | {"arrays": list(arrays)}, default=float).encode())
    stream.write(b"\n")
    for array in arrays.values():
        np.save(stream, array)
    return stream.getvalue()


def read_roi_metadata(content: bytes) -> Any:
    """Return the metadata of a serialized ROI as a dictionary, without loading its arrays."""
    return json.loads(io.BytesIO(content).readline())


def read_roi_digest(content: bytes) -> str:
    """Return `Roi.digest` of a serialized ROI, without computing its normals."""
    stream = io.BytesIO(content)
    return json.loads(stream.readline())["origin"] or compute_depth_digest(np.load(stream))


def deserialize_roi(content: bytes) -> Roi:
    """Return the ROI that `serialize_roi` encoded as `content`."""
    stream = io.BytesIO(content)
    metadata = json.loads(stream.readline())
    arrays = {name: np.load(stream) for name in metadata.pop("arrays")}
    if "normals" not in arrays:
        arrays["normals"] = compute_normals_from_depth(arrays["depth"], metadata["pixel_mm"])
    if "translucency" in metadata:
        ratio, bands = metadata["translucency"]
        metadata["translucency"] = Translucency(ratio, tuple(bands))
    return Roi(**metadata, **arrays)
