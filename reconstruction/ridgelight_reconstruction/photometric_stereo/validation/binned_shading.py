"""The coarsely binned frames of a reconstructed subject, to be fitted under several models."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import Float64Array
from ridgelight_reconstruction.binning import bin_image
from ridgelight_reconstruction.integration.integrability import Integrability
from ridgelight_reconstruction.photometric_stereo.light_model import LightModel
from ridgelight_reconstruction.photometric_stereo.observations import read_observations
from ridgelight_reconstruction.photometric_stereo.validation.lambertian_fit import LambertianFit
from ridgelight_reconstruction.rays import undistort_pixels
from ridgelight_reconstruction.registration.motion_estimation import Motion
from ridgelight_reconstruction.surface import Surface, Window


@dataclass(frozen=True)
class BinningParameters:
    """Size of the sample. The values are empirical."""

    # Bins on the subject. Binning suppresses noise and misregistration.
    bin_count: int = 2500
    # Bins that are fitted: this many samples, divided by the number of lights, within the range.
    sample_count: int = 10_000
    fitted_bin_range: tuple[int, int] = (200, 800)


PARAMETERS = BinningParameters()


class BinnedShading:
    """A reproducibly random sample of P bins in the mask of a whole-frame `surface`.

    Attributes
    ----------
    rig : Rig
        The N lights.
    is_captured : bool
        Whether a scanner took the frames, which are then known to be linear.
    counts, clipped : (P, N) ndarray
        Ambient-subtracted values, and whether any pixel of the bin is saturated.
    pixels : (P, 2) ndarray
        Centers of the bins in the frame, as (column, row).
    """

    def __init__(self, scan: Scan, surface: Surface, motion: Motion | None) -> None:
        left, top, width, height = cv2.boundingRect(surface.mask.view(np.uint8))
        step = math.isqrt(np.count_nonzero(surface.mask) // PARAMETERS.bin_count)
        step = max(1, min(step, width, height))
        self.rig, self.is_captured = scan.rig, scan.order is not None
        self._grid = read_observations(scan, Window(top, left, height, width, step), motion)
        region_mask = surface.mask[top : top + height, left : left + width]
        self._grid_mask = bin_image(region_mask.view(np.uint8), step)[0] > 0.5
        count = np.clip(PARAMETERS.sample_count // len(scan.frames), *PARAMETERS.fitted_bin_range)
        rows, columns = np.random.default_rng(0).permutation(np.argwhere(self._grid_mask))[:count].T
        self.counts = self._grid.values[:, rows, columns].T.astype(float)
        self.clipped = self._grid.clipped[:, rows, columns].T
        corners = np.column_stack([left + columns * step, top + rows * step])
        self.pixels = corners + (step - 1) / 2
        self._depths = surface.depth[corners[:, 1] + step // 2, corners[:, 0] + step // 2]

    def compute_lights(
        self, rig: Rig, *, is_planar: bool = False
    ) -> tuple[Float64Array, Float64Array]:
        """Return the (P, N) irradiance, and the (N, 3) or (P, N, 3) directions, of `rig`'s lights.

        Near lights are evaluated on the surface, or with `is_planar` at the working distance.
        """
        model = LightModel(rig)
        if not (rig.has_near_lights and rig.camera):
            return np.ones_like(self.counts) * model.divisors.T, model.directions
        depths = np.full_like(self._depths, rig.working_distance_mm) if is_planar else self._depths
        rays = undistort_pixels(rig.camera, self.pixels).T.astype(np.float32)
        field = model.compute_field(rays, depths, np.ones(len(rig.lights), np.float32))
        return field.power.T.astype(float), field.light_directions.T.astype(float)

    def fit_rig(self, rig: Rig, *, is_planar: bool = False) -> LambertianFit:
        """Return the fit under the lights of `compute_lights`."""
        irradiance, directions = self.compute_lights(rig, is_planar=is_planar)
        return LambertianFit(self.counts / irradiance, self.clipped, directions)

    def fit_near_lamps(self, fit: LambertianFit, distance: float) -> LambertianFit:
        """Return `fit` with its distant lights at `distance` RMS radii from a planar subject."""
        offsets = (self.pixels - self.pixels.mean(0)) @ np.array([[1, 0, 0], [0, -1, 0]])
        offsets /= np.sqrt((offsets**2).sum(1).mean())
        vectors = distance * fit.lights - offsets[:, None]
        lengths = np.linalg.norm(vectors, axis=2)
        return replace(fit, counts=fit.counts * lengths**2, lights=vectors / lengths[..., None])

    def compute_relative_curl(self, exponent: float) -> Float64Array:
        """Return that of the normals under distant lights, with the counts raised to `exponent`."""
        model = LightModel(self.rig)
        values = np.maximum(self._grid.values, 0) ** exponent / model.divisors[..., None]
        normals = np.moveaxis(values, 0, 2) @ np.linalg.pinv(model.directions).T
        normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-30
        mask = self._grid_mask & (self._grid.values > 0).all(0) & ~self._grid.clipped.any(0)
        return Integrability(normals.astype(np.float32), mask).compute_relative_curl()
