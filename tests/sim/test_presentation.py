from dataclasses import replace

import numpy as np
import pytest

from ridgelight import InputError, Presentation, Rig
from ridgelight_recognition import traits
from ridgelight_sim.presentation import FINGERS, resolve_presentation


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("person", 1.5),
        ("person", "alice"),
        ("person", None),
        ("visit", 0.5),
        ("trait", None),
        ("kind", "glove"),
        ("skin_tone", "green"),
        ("light_colour", None),
        ("tilt_deg", "steep"),
        ("rotation_deg", "left"),
        ("rotation_deg", float("nan")),
        ("rotation_deg", np.float32("inf")),
        ("distance_mm", 0),
        ("offset_mm", 5),
        ("offset_mm", (1, 2, 3)),
        ("offset_mm", [0, float("nan")]),
        ("exposure", None),
        ("stretch", None),
        ("sleeve", "long"),
        ("recorded_order", 3),
    ],
)
def test_presentation_invalid_value_raises_input_error_naming_field(name, value):
    with pytest.raises(InputError, match=name):
        Presentation(**{name: value})


def test_presentation_invalid_positional_argument_names_field_and_choices():
    with pytest.raises(InputError, match=r"trait: .*'palm' or 'knuckle', not 'ear'"):
        Presentation(0, 0, "ear")


def test_presentation_numpy_values_equal_builtin_values():
    actual = Presentation(np.int64(3), offset_mm=np.array([1.0, 2.0]), ring=np.True_)
    assert actual == Presentation(3, offset_mm=(1, 2), ring=True)


def test_resolve_presentation_one_field_specified_leaves_others_unchanged():
    rig = Rig.reference()
    expected = replace(resolve_presentation(Presentation(3, 2), rig), tilt_deg=17.0)
    assert resolve_presentation(Presentation(3, 2, tilt_deg=17.0), rig) == expected


def test_fingers_equal_recognition_finger_names():
    assert FINGERS == traits.FINGERS
