import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import InputError, Scan, Scanner, SimulatedRig, load_session, save_session
from ridgelight_acquisition.rig import RIG_FILE_NAME
from tests.support.emulator.scenes import create_small_rig

SHAPE = (16, 16)
COUNTS = np.arange(256, dtype=np.uint8).reshape(SHAPE)


class RampScene:
    def render_frame(self, light_index, step_index):
        return COUNTS


def create_rig(**camera_fields):
    rig = create_small_rig(shape=SHAPE, white_level=255.0)
    return rig.model_copy(update={"camera": rig.camera.model_copy(update=camera_fields)})


def create_scan(rig, dtype=np.uint8):
    return Scan(np.stack([COUNTS] * 4).astype(dtype), rig, COUNTS.astype(dtype))


def assert_gamma_inverted(scan, gamma):
    for frame in (*scan.frames, scan.ambient):
        assert frame / scan.white_level == pytest.approx((COUNTS / 255) ** gamma, abs=1e-5)


@given(st.floats(1.1, 4), st.sampled_from([np.uint8, np.uint16, np.float32]))
def test_scan_nonlinear_response_is_inverted(gamma, dtype):
    scan = create_scan(create_rig(response=gamma, black_level=51.0), dtype)
    assert_gamma_inverted(scan, gamma)
    assert scan.rig.camera.black_level / scan.white_level == pytest.approx(0.2**gamma)


def test_load_session_applies_response_exactly_once(tmp_path):
    rig = create_rig(response=2.2)
    save_session(create_scan(create_rig()), tmp_path / "raw")
    assert_gamma_inverted(load_session(tmp_path / "raw").with_rig(rig), 2.2)
    (tmp_path / "raw" / RIG_FILE_NAME).write_text(rig.to_toml())
    save_session(load_session(tmp_path / "raw"), tmp_path / "linear")
    assert_gamma_inverted(load_session(tmp_path / "linear").with_rig(rig), 2.2)


def test_scanner_nonlinear_response_delivers_linear_frames():
    rig = create_rig(response=2.2)
    simulated_rig, images = SimulatedRig(rig), []
    simulated_rig.present(RampScene())
    scan = simulated_rig.scanner().scan(lambda step, light_index, pixels: images.append(pixels))
    assert_gamma_inverted(scan, 2.2)
    assert np.array_equal(images[0], scan.frames[0])


def test_scanner_nonlinear_response_without_white_level_raises():
    with pytest.raises(InputError, match="requires white_level"):
        Scanner(None, None, create_rig(response="srgb", white_level=None))
