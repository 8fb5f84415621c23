import numpy as np
import pytest

from ridgelight import InputError, load_normals
from tests.support.shapes import (
    BUMP_NORMALS,
    compute_angle_deg,
    create_sphere,
    encode_srgb,
    write_image,
)

COLORS = (BUMP_NORMALS + 1) / 2
SPHERE_NORMALS, SPHERE_MASK, _ = create_sphere()


def save_normals(directory, values):
    np.save(directory / "normals.npy", values)
    return directory


@pytest.mark.parametrize(
    "values",
    [
        COLORS,
        COLORS * 255,
        np.moveaxis(BUMP_NORMALS, 2, 0),
        np.rint(BUMP_NORMALS * 32767).astype(np.int16),
        np.rint(encode_srgb(COLORS) * 255).astype(np.uint8),
        np.rint(np.dstack([COLORS[..., :2], BUMP_NORMALS[..., 2]]) * 255).astype(np.uint8),
        BUMP_NORMALS / BUMP_NORMALS[..., 2:],
        BUMP_NORMALS * np.linspace(0.3, 1, 64)[:, None],
        np.rint((BUMP_NORMALS * np.linspace(0.6, 1, 64)[:, None] + 1) * 127.5).astype(np.uint8),
    ],
)
def test_load_normals_any_encoding_gives_same_normals(tmp_path, values):
    normal_map = load_normals(save_normals(tmp_path, values))
    assert normal_map.mask.all()
    assert compute_angle_deg(normal_map.normals, BUMP_NORMALS).mean() < 0.5


@pytest.mark.parametrize("background", [0, 0.5, 1])
@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, 1, 1), (1, -1, 1)])
def test_load_normals_outline_selects_reversed_axis(tmp_path, signs, background):
    colors = np.where(SPHERE_MASK[..., None], (SPHERE_NORMALS * signs + 1) / 2, background)
    write_image(tmp_path / "normal.png", colors, np.uint8)
    normal_map = load_normals(tmp_path)
    assert (normal_map.mask == SPHERE_MASK).all()
    assert compute_angle_deg(normal_map.normals, SPHERE_NORMALS).mean() < 0.5


@pytest.mark.parametrize(
    ("signs", "options"),
    [
        ((-1, 1, 1), {"red": "left"}),
        ((-1, 1, 1), {"green": "up"}),
        ((1, -1, 1), {"green": "down"}),
        ((1, -1, 1), {"red": "right"}),
    ],
)
def test_load_normals_reversed_axis_without_outline_needs_option(tmp_path, signs, options):
    save_normals(tmp_path, BUMP_NORMALS * signs)
    with pytest.raises(InputError, match=r"green down .* or red left"):
        load_normals(tmp_path)
    np.testing.assert_allclose(load_normals(tmp_path, **options).normals, BUMP_NORMALS, atol=1e-6)


def test_load_normals_concave_outline_needs_option(tmp_path):
    expected = SPHERE_NORMALS * (-1, -1, 1)
    save_normals(tmp_path, expected * SPHERE_MASK[..., None])
    with pytest.raises(InputError, match="concave"):
        load_normals(tmp_path)
    np.testing.assert_allclose(load_normals(tmp_path, "up").normals, expected, atol=1e-6)


@pytest.mark.parametrize(
    "matrix", [[[0.9, 0.44], [-0.44, 0.9]], [[0, 1], [1, 0]], [[1, 0], [0, 0]]]
)
def test_load_normals_slopes_with_curl_raise(tmp_path, matrix):
    normals = np.dstack([BUMP_NORMALS[..., :2] @ matrix, BUMP_NORMALS[..., 2]])
    with pytest.raises(InputError, match="slopes are inconsistent"):
        load_normals(save_normals(tmp_path, normals), "up")
    assert "inconsistent" in load_normals(tmp_path, allow_inconsistent=True).notes[-1]


def test_load_normals_noisy_plane_is_accepted(tmp_path):
    normals = np.random.default_rng(0).normal((0, 0, 1), (0.05, 0.05, 0), (64, 64, 3))
    assert not load_normals(save_normals(tmp_path, normals)).notes


@pytest.mark.parametrize(
    ("focal_length", "center"), [(1.2, 0.5), (12, 31.5), (3000, 960), (300, 63.5)]
)
def test_load_normals_camera_matrix_of_other_image_raises(tmp_path, focal_length, center):
    save_normals(tmp_path, BUMP_NORMALS)
    np.savetxt(
        tmp_path / "K.txt", [[focal_length, 0, center], [0, focal_length, center], [0, 0, 1]]
    )
    with pytest.raises(InputError, match="does not fit the 64 x 64 image"):
        load_normals(tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_load_normals_periodic_relief_is_not_aliased_into_curl(tmp_path, seed):
    rng = np.random.default_rng(seed)
    angle, period_px = rng.uniform(0, np.pi), 5 * 1.3**seed
    rows, columns = np.indices((480, 480))
    slope = 0.4 * np.cos(2 * np.pi * (columns * np.cos(angle) - rows * np.sin(angle)) / period_px)
    normals = np.dstack([slope * np.cos(angle), slope * np.sin(angle), np.ones_like(slope)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    assert not load_normals(save_normals(tmp_path, normals)).notes


@pytest.mark.parametrize("blue", [0, 0.5])
def test_load_normals_unused_blue_channel_derives_z(tmp_path, blue):
    colors = np.dstack([(SPHERE_NORMALS[..., :2] + 1) / 2, np.full(SPHERE_MASK.shape, blue)])
    write_image(tmp_path / "normal.png", colors * SPHERE_MASK[..., None], np.uint8)
    normal_map = load_normals(tmp_path)
    assert (normal_map.mask == SPHERE_MASK).all()
    assert compute_angle_deg(normal_map.normals, SPHERE_NORMALS).mean() < 0.5


@pytest.mark.parametrize("signs", [(1, -1, -1), (-1, -1, -1)])
def test_load_normals_reversed_z_needs_green(tmp_path, signs):
    save_normals(tmp_path, BUMP_NORMALS * signs)
    with pytest.raises(InputError, match="green down for OpenCV"):
        load_normals(tmp_path)
    np.testing.assert_allclose(load_normals(tmp_path, "down").normals, BUMP_NORMALS, atol=1e-6)
