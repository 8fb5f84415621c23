"""The reconstructed surface, its shading model and its quality maps."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_core.array_types import Float32Array


class Window(NamedTuple):
    """A rectangle of the frame, with its binning.

    Attributes
    ----------
    top, left, height, width : int
        Position and size, in pixels of the full frame.
    step : int
        Side of the square bins, in pixels.
    """

    top: int
    left: int
    height: int
    width: int
    step: int = 1


class SpecularModel(NamedTuple):
    """Coefficients of the specular term; `photometric_stereo.reflectance` defines the model.

    Attributes
    ----------
    lobe_weights : (8,) ndarray
        Weight of each specular lobe, in the unit of albedo.
    masking : float32
        Parameter of the shadowing-masking term; larger values attenuate grazing angles more.
    gains : ndarray
        Factor on the specular term at each pixel; empty if the term is uniform.
    """

    lobe_weights: Float32Array
    masking: np.float32
    gains: Float32Array = np.ones(0, np.float32)

    def scale_weights(self, factor: float) -> SpecularModel:
        """Return the model with `lobe_weights` multiplied by `factor`."""
        return self._replace(lobe_weights=self.lobe_weights * np.float32(factor))

    def select_pixels(self, pixel_indices: slice | NDArray[np.intp]) -> SpecularModel:
        """Return the model of the pixels at flat `pixel_indices`."""
        if not self.gains.size:
            return self
        return self._replace(gains=np.ascontiguousarray(self.gains.ravel()[pixel_indices]))


class ShadingModel(NamedTuple):
    """The terms of the image formation model that are fitted to a scan.

    Attributes
    ----------
    specular : SpecularModel
        The specular term.
    light_gains : (N,) ndarray
        Each light's fitted power divided by that in the rig.
    indirect_fraction : float
        Indirect light, relative to the direct light at normal incidence.
    """

    specular: SpecularModel
    light_gains: Float32Array
    indirect_fraction: float = 0.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """Per-pixel statistics for quality checks and presentation attack detection.

    Attributes
    ----------
    brightness : (H, W) ndarray
        Mean over the lights minus ambient light, as a fraction of the white level.
    ambient : (H, W) ndarray
        The ambient frame as a fraction of the white level; zero if there is none.
    residual : (H, W) ndarray
        RMS residual of the shading model over all unclipped samples, outliers included, as a
        fraction of the pixel's brightness.
    clipped : (H, W) ndarray of uint8
        Number of samples that reached the white level.
    rejected : (H, W) ndarray of uint8
        Number of samples excluded as shadowed, specular or clipped.
    specular_strength : float
        Sum of the specular lobe weights relative to the median brightness; zero if Lambertian.
    """

    brightness: Float32Array
    ambient: Float32Array
    residual: Float32Array
    clipped: NDArray[np.uint8]
    rejected: NDArray[np.uint8]
    specular_strength: float = 0.0


@dataclass(frozen=True, eq=False)
class Surface:
    """Normals, albedo and depth over a window of the frame. Every value is finite.

    Attributes
    ----------
    normals : (H, W, 3) ndarray
        Unit vectors; x right, y up, z toward the camera.
    albedo : (H, W) ndarray
        1 gives the white level at normal incidence and the working distance.
    depth : (H, W) ndarray
        Distance along the optical axis, in `depth_unit`; larger is farther.
    mask : (H, W) ndarray of bool
        True where the result is valid.
    depth_unit : {"mm", "pixels"}
        "pixels" if the rig gives no scale.
    window : Window
        Position and binning of these arrays in the frame.
    evidence : Evidence
        Per-pixel statistics of the fit.
    camera : CameraModel or None
        Intrinsics for the pixels of these arrays, if the rig has a camera.
    pixel_mm : float or None
        Size of one pixel on the subject at `distance_mm`, if known.
    distance_mm : float or None
        Median depth of the subject, if known.
    distance_measured : bool
        True if `distance_mm` was estimated from the frames, False if it comes from the rig.
    shading : ShadingModel or None
        The fitted shading model, reused when this surface is a `prior`.
    """

    normals: Float32Array
    albedo: Float32Array
    depth: Float32Array
    mask: NDArray[np.bool_]
    depth_unit: Literal["mm", "pixels"]
    window: Window
    evidence: Evidence
    camera: CameraModel | None = None
    pixel_mm: float | None = None
    distance_mm: float | None = None
    distance_measured: bool = False
    shading: ShadingModel | None = None

    def __repr__(self) -> str:
        height, width = self.mask.shape
        return f"<Surface {height} x {width}, {self.mask.mean():.0%} valid, in {self.depth_unit}>"

    def _repr_png_(self) -> bytes:
        # Deferred, because it loads OpenCV.
        from ridgelight_reconstruction.visualization.montage import encode_preview

        return encode_preview(self.normals, self.depth, self.albedo, self.mask, self.depth_unit)
