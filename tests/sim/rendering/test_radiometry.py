import numpy as np
import pytest

from ridgelight import DARK, Rig, RigDesign, Scan
from ridgelight.devices.factory import replace_camera_settings
from ridgelight_sim.rendering.height_field import HeightField
from ridgelight_sim.rendering.renderer import HeightFieldScene

RIG = Rig.reference().binned(8)
CENTER = np.s_[56:72, 72:88]


def render_card(rig, light_index=0, albedo=0.35, ambient=0.0):
    card = HeightField.from_albedo(np.full((50, 50), albedo), 4.0, 0.0)
    return HeightFieldScene(rig, card, ambient=ambient).render_frame(light_index, 0)


def measure_card(rig, **options):
    return render_card(rig, **options)[CENTER].mean()


@pytest.mark.parametrize(
    ("settings", "expected_ratio"),
    [({"exposure_us": 100}, 0.01), ({"exposure_us": 20_000}, 2), ({"gain_db": 6.02}, 2)],
)
@pytest.mark.parametrize("options", [{}, {"light_index": DARK, "ambient": 1.0}])
def test_render_frame_scales_with_exposure_and_gain(settings, expected_ratio, options):
    level = measure_card(replace_camera_settings(RIG, **settings), **options)
    assert level / measure_card(RIG, **options) == pytest.approx(expected_ratio, 0.05)


def test_render_frame_intensity_scales_leds_but_not_ambient_light():
    lights = tuple(light.model_copy(update={"intensity": 0.25}) for light in RIG.lights)
    rig, dark = RIG.model_copy(update={"lights": lights}), {"light_index": DARK, "ambient": 1.0}
    assert measure_card(rig) / measure_card(RIG) == pytest.approx(0.25, 0.01)
    assert measure_card(rig, **dark) == measure_card(RIG, **dark)


def test_render_frame_gain_instead_of_exposure_adds_shot_noise():
    def measure_noise(rig):
        card = HeightField.from_albedo(np.full((50, 50), 0.35), 4.0, 0.0)
        scene = HeightFieldScene(rig, card)
        first, second = (scene.render_frame(0, 0)[CENTER].astype(float) for _ in range(2))
        return (first - second).std()

    rig = replace_camera_settings(RIG, exposure_us=625, gain_db=24.08)
    assert measure_noise(rig) / measure_noise(RIG) == pytest.approx(4, 0.2)


def test_render_frame_with_optics_equals_photometric_estimate():
    rig = replace_camera_settings(RigDesign().build_rig().binned(8), exposure_us=10_000)
    # 0.1 W/sr at 261 mm and 32.5 degrees is 1.24 W/m^2. At 35% reflectance, f/2 and 90%
    # transmission, the sensor receives 24.4 mW/m^2: 4,570 electrons per pixel in 10 ms.
    assert measure_card(rig) / 4095 == pytest.approx(4570 / 10_500, 0.03)


@pytest.mark.parametrize("response", ["srgb", 2.2])
def test_render_frame_nonlinear_response_is_inverted_by_scan(response):
    rig = RIG.model_copy(update={"camera": RIG.camera.model_copy(update={"response": response})})
    frame = render_card(rig)
    scan = Scan(np.stack([frame] * len(rig.lights)), rig)
    assert frame[CENTER].mean() > 1.5 * measure_card(RIG)
    assert scan.frames[0][CENTER].mean() / 65535 == pytest.approx(measure_card(RIG) / 4095, 0.01)
