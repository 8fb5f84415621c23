"""The Python names, parameters and attributes that the documentation of 0.1.0 shows remain."""

import inspect
from annotationlib import Format
from operator import attrgetter

import pytest

import ridgelight
import ridgelight.testing
from tests.release.helpers import assert_names_retained, load_snapshot


def test_import_release_names_remain_public():
    names = [name for name in ridgelight.__all__ if hasattr(ridgelight, name)]
    actual = {"ridgelight": names, "ridgelight.testing": dir(ridgelight.testing)}
    assert_names_retained("python_names", actual)


def test_signature_documented_parameters_remain():
    actual = {
        name: inspect.signature(attrgetter(name)(ridgelight)).parameters
        for name in load_snapshot("python_parameters")
    }
    assert_names_retained("python_parameters", actual)


def test_getattr_documented_attributes_remain():
    rig = ridgelight.SimulatedRig()
    # These classes assign documented attributes in `__init__`.
    instances = {
        "SimulatedRig": rig,
        "Scanner": rig.scanner(),
        "Retake": ridgelight.Retake("gate", "advice"),
    }
    actual = {}
    for name in load_snapshot("python_attributes"):
        public_class = getattr(ridgelight, name)
        fields = [
            field
            for base in public_class.__mro__
            for field in inspect.get_annotations(base, format=Format.STRING)
        ]
        actual[name] = [*dir(instances.get(name, public_class)), *fields]
    assert_names_retained("python_attributes", actual)


@pytest.mark.parametrize("name", ["InputError", "Retake", "DeviceError"])
def test_exception_documented_class_derives_from_ridgelight_error(name):
    assert issubclass(getattr(ridgelight, name), ridgelight.RidgelightError)


@pytest.mark.parametrize(
    "fault",
    [
        "lost_frame",
        "incomplete_frame",
        "missed_trigger",
        "stray_trigger",
        "stale_frame",
        "camera_unplugged",
        "ring_unplugged",
        "ring_reset",
    ],
)
def test_inject_documented_fault_counts_failed_attempts(fault):
    rig = ridgelight.SimulatedRig(ridgelight.Rig.reference("palm").binned(8))
    with rig.scanner() as scanner:
        rig.inject(fault)
        scanner.scan()
        assert scanner.spoiled == (0 if fault == "stale_frame" else 1)
