"""Each pipeline entry point gives the same result on disk-backed and in-memory frames."""

from dataclasses import replace

import numpy as np
import pytest

import ridgelight
from ridgelight_acquisition.frame_stack import DiskBackedStack


@pytest.fixture(scope="module", params=["palm", "knuckle"])
def equivalent_scans(request):
    rig = ridgelight.Rig.reference(request.param).binned(2)
    memory_scan = ridgelight.render_scan(rig, ridgelight.Presentation(3, trait=request.param))
    stack = DiskBackedStack(memory_scan.frames.shape, memory_scan.frames.dtype)
    for index, frame in enumerate(memory_scan.frames):
        stack[index] = frame
    return replace(memory_scan, frames=stack), memory_scan, ridgelight.Settings(trait=request.param)


def test_locate_region_disk_backed_scan_equals_in_memory(equivalent_scans):
    *scans, settings = equivalent_scans
    actual, expected = (ridgelight.locate_region(scan, settings) for scan in scans)
    assert actual.gate is None
    np.testing.assert_array_equal(actual.corners, expected.corners)
    np.testing.assert_array_equal(actual.drawn(), expected.drawn())


def test_extract_disk_backed_scan_equals_in_memory(equivalent_scans):
    *scans, settings = equivalent_scans
    actual, expected = (ridgelight.extract(scan, settings).roi for scan in scans)
    np.testing.assert_array_equal(actual.normals, expected.normals)
    assert actual.digest == expected.digest


def test_inspect_scan_disk_backed_scan_equals_in_memory(equivalent_scans):
    *scans, settings = equivalent_scans
    actual, expected = (ridgelight.inspect_scan(scan, settings).checks for scan in scans)
    assert actual == expected
