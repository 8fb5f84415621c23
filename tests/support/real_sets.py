"""The real recognition data sets as ROIs: one reference and several probes for each subject."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from ridgelight_recognition.roi import Roi
from tests.support.palm_relief import derive_depth

SET_NAMES = ("knuckle_renderings", "iitd_palms", "fkp_knuckles", "palms")
# The parameters of the default comparator were tuned on the even-numbered subjects.
TUNING_SUBJECTS, TEST_SUBJECTS = slice(0, None, 2), slice(1, None, 2)


class Subject(NamedTuple):
    reference: Roi
    probes: list[Roi]


def load_subjects(data_directory, name, subjects=TEST_SUBJECTS):
    """Return the `subjects` of a set. Probes are from the second session, where there is one."""
    if name == "palms":
        first, second = (np.load(data_directory / f"palms/visit{n}.npz")["roi"] for n in (1, 2))
        references, probes = first[:, 0], second
    elif name == "knuckle_renderings":
        arrays = np.load(data_directory / f"{name}.npz")
        references, probes = arrays["reference"], arrays["probe"]
    else:
        images = np.load(data_directory / f"{name}.npz")["roi"]
        references, probes = images[:, 0], images[:, 6 if name == "fkp_knuckles" else 1 :]

    def create_roi(image):
        if name == "knuckle_renderings":
            return _convert_rendering(image)
        return Roi.from_depth(derive_depth(image), "palm" if "palms" in name else "knuckle")

    return [
        Subject(create_roi(reference), [create_roi(image) for image in images])
        for reference, images in zip(references[subjects], probes[subjects], strict=True)
    ]


def _convert_rendering(image):
    """Return a knuckle whose x slope is the rendering's detail, padded with unmeasured pixels."""
    log_gray = np.log(image + np.float32(8))
    slope = 0.8 * (log_gray - gaussian_filter(log_gray, 4))
    normals = np.dstack([slope, np.zeros_like(slope), np.ones_like(slope)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    rows, columns = (np.subtract((70, 100), image.shape) // 2).tolist()
    return Roi.from_normals(np.pad(normals, ((rows, rows), (columns, columns), (0, 0))), "knuckle")
