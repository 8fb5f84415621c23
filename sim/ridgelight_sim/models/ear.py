"""A procedural model of the cartilage folds of an ear."""

import numpy as np

from ridgelight_sim.models.procedural_texture import Strokes, create_arcs, create_strokes
from ridgelight_sim.rng import create_rng

# A left ear, with the face towards -x. Control points, sigma and height in mm: plausible values,
# not measurements.
_FOLDS = (
    ([[0, -38], [5, -10], [7, 10], [2, 36]], 13.0, 6.0),  # elevation of the auricle
    ([[-13, 2], [-19, 30], [4, 37], [15, 22]], 2.0, 5.0),  # superior helix
    ([[7, 30], [23, 20], [21, -4], [9, -23]], 1.9, 5.0),  # posterior helix
    ([[-15, 14], [-16, 4], [-10, 1], [2, 0]], 1.7, 3.5),  # crus of the helix
    ([[0, 27], [16, 22], [16, 2], [11, -12]], 1.7, -2.5),  # scapha
    ([[0, 26], [13, 14], [13, -6], [1, -16]], 2.4, 4.0),  # antihelix
    ([[-13, 12], [-6, 13], [3, 12], [9, 4]], 1.5, 3.2),  # inferior crus of the antihelix
    ([[-10, 20], [-7, 19], [-3, 18], [2, 16]], 2.4, -2.5),  # triangular fossa
    ([[-11, 6], [-6, 8], [0, 7], [5, 2]], 2.4, -5.0),  # upper concha
    ([[-14, -5], [-8, -8], [-2, -8], [5, -3]], 4.2, -12.0),  # lower concha
    ([[-14, 1], [-13, -4], [-13, -9], [-15, -14]], 2.2, 6.0),  # tragus
    ([[-9, -17], [-5, -13], [0, -13], [6, -13]], 2.1, 4.5),  # antitragus
    ([[-9, -7], [-10, -11], [-10, -15], [-10, -20]], 1.8, -3.5),  # intertragic notch
    ([[-12, -25], [-6, -29], [3, -27], [9, -19]], 3.8, 6.0),  # lobe
)
_CONTROL_POINTS = np.array([fold[0] for fold in _FOLDS], float)
_SIGMAS, _HEIGHTS = np.array([fold[1:] for fold in _FOLDS]).T


def create_ear_folds(person: int, side: str) -> Strokes:
    """Return the folds of one ear as strokes in mm, oriented as a left ear."""
    rng = create_rng("ear", person, side)
    proportions = np.eye(2) + rng.normal(0, 0.045, (2, 2))
    control_points = (_CONTROL_POINTS + rng.normal(0, 1.2, _CONTROL_POINTS.shape)) @ proportions
    sigmas, heights = rng.normal(1, 0.13, (2, len(_FOLDS))) * [_SIGMAS, _HEIGHTS]
    bump_centers = rng.uniform((-20, -32), (20, 32), (50, 2))
    bumps = create_arcs(bump_centers, rng.uniform(0, np.pi, 50), rng.uniform(4, 10, 50), 0)
    return np.vstack(
        [
            create_strokes(control_points, sigmas, heights),
            create_strokes(bumps, rng.uniform(1.2, 2.4, 50), rng.normal(0, 0.5, 50)),
        ]
    )
