import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import Rig, RigDesign


@pytest.mark.parametrize(
    ("trait", "expected_view_mm", "expected_depth_mm"),
    [("palm", (353, 283), (251, 440)), ("knuckle", (110, 88), (185, 218))],
)
def test_rig_design_defaults_equal_reference_rig(trait, expected_view_mm, expected_depth_mm):
    design, reference = RigDesign(trait=trait), Rig.reference(trait)
    assert design.field_of_view_mm == pytest.approx(expected_view_mm, abs=0.6)
    assert design.depth_of_field_mm == pytest.approx(expected_depth_mm, abs=0.6)
    rig = design.build_rig()
    assert rig.camera == reference.camera
    assert rig.get_light_positions() == pytest.approx(reference.get_light_positions(), abs=0.5)


def test_build_rig_two_stops_less_light_needs_four_times_exposure():
    def compute_effective_exposure(f_number):
        camera = RigDesign(f_number=f_number).build_rig().devices.camera
        assert camera.exposure_us <= 10_000
        return camera.exposure_us * 10 ** (camera.gain_db / 20)

    assert compute_effective_exposure(4) / compute_effective_exposure(2) == pytest.approx(4, 0.01)


@given(st.integers(3, 16), st.booleans(), st.floats(40, 900), st.floats(-50, 200))
def test_build_rig_lights_lie_on_ring(led_count, red_leds, diameter_mm, offset_mm):
    design = RigDesign(
        led_count=led_count,
        red_leds=red_leds,
        ring_diameter_mm=diameter_mm,
        ring_offset_mm=offset_mm,
    )
    x, y, z = design.build_rig().get_light_positions().T
    assert len(set(zip(x, y, strict=True))) == led_count
    assert np.hypot(x, y) == pytest.approx(diameter_mm / 2, abs=0.1)
    assert z == pytest.approx(-offset_mm, abs=0.06)
