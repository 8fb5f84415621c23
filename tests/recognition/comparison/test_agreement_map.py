import numpy as np

from ridgelight import Roi, agreement_picture, cut_depth
from tests.support.false_surfaces import X
from tests.support.palms import create_palm_roi


def test_agreement_picture_half_mated_probe_is_blue_in_mated_half():
    depth = np.where(X < 0, cut_depth("palm", 0, 1), cut_depth("palm", 1))
    image = agreement_picture(Roi.from_depth(depth), create_palm_roi(0)).astype(int)
    blue_excess = image[..., 2] - image[..., 0]
    assert blue_excess[:, :224].mean() > 2 * blue_excess[:, 288:].mean() > 0
