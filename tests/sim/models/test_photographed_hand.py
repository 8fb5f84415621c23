"""Subjects from photographs. The photographs are tinted renderings of generated hands."""

import cv2
import numpy as np
import pytest

import ridgelight
from ridgelight import InputError, Presentation, Rig

RIG = Rig.reference("palm").binned(2)


def write_photograph(path, person, visit, hand="right"):
    presentation = Presentation(person, visit, hand=hand, sleeve=False, rotation_deg=70 * visit)
    frames = ridgelight.render_scan(RIG, presentation).frames
    gray = (frames.mean(0) / frames.max()) ** 0.6
    cv2.imwrite(path, np.uint8(gray[..., None] * [150, 180, 255]))
    return path


def test_simulate_photographs_keep_identity_and_handedness(tmp_path):
    for name, person, visit in (("anna_1", 0, 0), ("anna_2", 0, 1), ("ben_1", 1, 2)):
        write_photograph(tmp_path / f"{name}.png", person, visit, ("right", "left")[person])
    output_directory = tmp_path / "scans"
    paths = ridgelight.simulate(
        output_directory, sample_count=1, rig=RIG, photograph_directory=tmp_path
    )
    assert [path.parts[-3] for path in paths] == ["anna", "anna", "ben"]
    first, second, other = map(ridgelight.region_of, paths)
    assert (first.hand, second.hand, other.hand) == ("right", "right", "left")

    def correlate_slopes(probe):
        slopes = [
            roi.normals[..., 1] - cv2.GaussianBlur(roi.normals[..., 1], (0, 0), 5)
            for roi in (first, probe)
        ]
        return cv2.matchTemplate(slopes[0], slopes[1][16:-16, 16:-16], cv2.TM_CCOEFF_NORMED).max()

    assert correlate_slopes(second) > 0.6 > 0.3 > correlate_slopes(other)


@pytest.mark.parametrize("disk_radius", [0, 80])
def test_stage_photograph_without_hand_raises_input_error(tmp_path, disk_radius):
    image = cv2.circle(
        np.zeros((300, 300, 3), np.uint8), (150, 150), disk_radius, (90, 120, 200), -1
    )
    cv2.imwrite(tmp_path / "disk.png", image)
    with pytest.raises(InputError, match="no hand found"):
        ridgelight.stage(RIG, Presentation(photograph=tmp_path / "disk.png"))
