import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from ridgelight import CameraModel, InputError, Rig


@given(st.integers(1, 8), st.integers(0, 100), st.integers(0, 100))
def test_binned_pixel_ray_is_mean_of_source_rays(factor, left, column):
    camera = Rig.reference().camera
    binned = camera.crop_window(0, left, 800, 800).binned(factor)
    source_columns = left + column * factor + np.arange(factor)
    expected = ((source_columns - camera.cx) / camera.fx).mean()
    assert (column - binned.cx) / binned.fx == pytest.approx(expected)


@pytest.mark.parametrize("factor", [0, -2, 1.5])
def test_binned_invalid_factor_raises(factor):
    for model in Rig.reference(), Rig.reference().camera:
        with pytest.raises(InputError, match="positive integer"):
            model.binned(factor)


@pytest.mark.parametrize(
    "fields",
    [
        {"white_level": 255, "black_level": 255},
        {"width": 30_000, "height": 30_000},
        {"width": 10**30},
        {"fx": 1e-300},
        {"cx": 1e300},
    ],
)
def test_camera_model_out_of_range_field_raises(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        CameraModel(**{"fx": 900, "fy": 900, "cx": 40, "cy": 30} | fields)
