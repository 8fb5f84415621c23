from dataclasses import replace

import numpy as np

from ridgelight import Roi, cut_depth
from ridgelight.gallery.roi_serialization import deserialize_roi, read_roi_digest, serialize_roi


def test_deserialize_roi_albedo_round_trips_and_keeps_digest():
    roi = Roi.from_depth(cut_depth("palm", 0, 0))
    assert deserialize_roi(serialize_roi(roi)).albedo is None
    albedo = np.random.default_rng(0).random((128, 128), np.float32)
    restored = deserialize_roi(serialize_roi(replace(roi, albedo=albedo)))
    np.testing.assert_array_equal(restored.albedo, albedo)
    assert restored.digest == roi.digest


def test_read_roi_digest_with_and_without_origin_equals_roi_digest():
    roi = Roi.from_depth(cut_depth("palm", 0, 0))
    for each in (roi, replace(roi, origin="capture")):
        assert read_roi_digest(serialize_roi(each)) == each.digest
