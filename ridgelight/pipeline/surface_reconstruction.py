"""Surface reconstruction of any object from a session, an image directory or a normal map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ridgelight.settings import Settings
from ridgelight.sources.discovery import is_source
from ridgelight.sources.roi_formats import HKPOLYU_FILE_NAME, load_roi
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import Scan
from ridgelight_acquisition.session_io import is_session, load_session
from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_reconstruction.integration.depth import integrate, validate_integrator
from ridgelight_reconstruction.io.camera_response import Response
from ridgelight_reconstruction.io.image_directory import (
    ImageDirectory,
    is_image_directory,
    read_image_directory,
)
from ridgelight_reconstruction.io.light_files import is_light_file
from ridgelight_reconstruction.io.normal_map import (
    NormalMap,
    find_normal_map,
    load_normals,
)
from ridgelight_reconstruction.io.surface_writer import save_surface, validate_output_directory
from ridgelight_reconstruction.surface import Evidence, Surface, Window

_TRAIT_BY_SUFFIX = {".dat": "palm", ".mat": "knuckle"}


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """A surface with the parameters that produced it.

    Attributes
    ----------
    surface : Surface
        Normals, albedo and depth.
    source : Path
        The input file or directory.
    method : str or None
        The photometric stereo method; None for a normal map.
    integrator : str
        The requested integrator.
    light_count : int
        Number of frames used; 0 for a normal map.
    notes : tuple of str
        Assumptions about the source, and warnings.
    """

    surface: Surface
    source: Path
    method: str | None
    integrator: str
    light_count: int
    notes: tuple[str, ...]

    def save(self, output_directory: str | Path, meshes: bool = True) -> dict[str, Any]:
        """Write the result as `save_surface` does, and return the content of ``surface.json``."""
        validate_output_directory(Path(output_directory), self.source)
        metadata = {
            "source": str(self.source),
            "method": self.method,
            "integrator": self.integrator,
            "lights": self.light_count,
            "notes": list(self.notes),
        }
        return save_surface(self.surface, output_directory, meshes=meshes, metadata=metadata)


def reconstruct_source(
    source: str | Path,
    method: str = "default",
    *,
    lights: Sequence[int] | None = None,
    integrator: str = "auto",
    align: bool | None = None,
    response: Response | None = None,
    rig: Rig | str | Path | None = None,
    pixel_mm: float | None = None,
    distance_mm: float | None = None,
    green: str | None = None,
    red: str | None = None,
    allow_inconsistent: bool = False,
    progress: Progress = ignore_progress,
) -> Reconstruction:
    """Load a source and reconstruct its surface, and check the result against the source.

    Parameters
    ----------
    source : str or Path
        A session, an image directory or its light file, a normal map, or a PolyU or HKPolyU file.
    method : {"default", "least-squares", "accurate"}
        The photometric stereo method.
    lights : sequence of int, optional
        Zero-based indices of the lights to use; by default all.
    integrator : {"auto", "frankot-chellappa", "masked", "bilateral"}
        The method that integrates normals into depth.
    align : bool, optional
        Whether to compensate for motion between frames; by default only in sessions.
    response : {"linear", "srgb"} or float, optional
        Response curve of an image directory, by name or as a gamma.
    rig : Rig, str or Path, optional
        A rig or light file that replaces that of the source.
    pixel_mm : float, optional
        Size of a pixel on the subject, for a source without a camera model.
    distance_mm : float, optional
        Typical depth of the subject, for a source with a camera model.
    green : {"up", "down"}, optional
        Direction of y in a normal map.
    red : {"right", "left"}, optional
        Direction of x in a normal map.
    allow_inconsistent : bool
        Use the lights as they are given, and return a result that fails the check, with a note.
    progress : Progress
        Reports reading and solving.

    Returns
    -------
    Reconstruction

    Raises
    ------
    InputError
        If the source is invalid, an option does not apply to it, the lights do not explain the
        frames, or the slopes are those of no surface.
    """
    path = Path(source)
    validate_integrator(integrator)
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    for name, length_mm in (("pixel size", pixel_mm), ("distance", distance_mm)):
        if length_mm is not None and not 0 < length_mm < np.inf:
            raise InputError(f"{name} must be finite and above zero, not {length_mm}")
    if path.is_file() and is_light_file(path):
        path, rig = path.parent, rig or path
    has_frames = is_session(path) or (path.is_dir() and (rig or is_image_directory(path)))
    if not has_frames and (path.is_file() or find_normal_map(path) or is_source(path)):
        if lights is not None or align or response or rig or method != "default":
            raise InputError(f"{path} is a normal map, so options for frames do not apply")
        normal_map, pixel_mm = _load_normal_map(path, green, red, allow_inconsistent, pixel_mm)
        surface = _integrate_normal_map(normal_map, integrator, pixel_mm, distance_mm)
        return Reconstruction(surface, path, None, integrator, 0, normal_map.notes)

    # Deferred, because a normal map does not need the solver's kernels.
    from ridgelight_reconstruction.photometric_stereo.reconstruction import METHODS, reconstruct
    from ridgelight_reconstruction.photometric_stereo.validation.result_check import (
        solve_and_validate,
    )

    if method not in METHODS:
        raise InputError(f"no method {method!r}", hint=f"choose {', '.join(METHODS)}")
    if is_session(path):
        content = ImageDirectory(
            _load_session_with_overrides(path, lights, response, rig), [], False
        )
    else:
        # Least squares rejects no samples, so marking would only corrupt them.
        mark_clipped = method != "least-squares"
        content = read_image_directory(path, lights, response, rig, mark_clipped, progress)
    scan = content.scan
    if pixel_mm or distance_mm:
        _validate_scale_options(scan.rig.camera is not None, pixel_mm, distance_mm)
        scale = {"pixel_mm": pixel_mm} if pixel_mm else {"working_distance_mm": distance_mm}
        scan = replace(scan, rig=scan.rig.model_copy(update=scale))
    motion, notes = None, scan.notes
    if is_session(path) if align is None else align:
        from ridgelight_reconstruction.registration.motion_estimation import estimate_motion

        motion = estimate_motion(scan)
        notes += (f"frames aligned; maximum inter-frame motion {motion.largest_px:.1f} px",)
    solve = partial(
        reconstruct,
        method=method,
        integrator=integrator,
        motion=motion,
        window=Window(0, 0, *scan.shape),
        progress=progress,
    )
    with add_input_context(path):
        surface, check_notes = solve_and_validate(
            scan,
            solve,
            motion,
            frame_names=content.frame_names,
            is_response_assumed=content.is_response_assumed,
            allow_inconsistent=allow_inconsistent,
        )
    if not surface.mask.any():
        raise InputError(f"{path}: no pixel is usable; the frames are too dark or saturated")
    notes += check_notes
    if scan.rig.has_near_lights and scan.ambient is None:
        notes += (
            "no ambient frame, so ambient light is assumed to be zero; any would bias the depth",
        )
    return Reconstruction(surface, path, method, integrator, len(scan.rig.primary_indices), notes)


def _load_normal_map(
    path: Path, green: str | None, red: str | None, allow_inconsistent: bool, pixel_mm: float | None
) -> tuple[NormalMap, float | None]:
    """Return the normals of a normal map or a database ROI, and their pixel size."""
    if (path / HKPOLYU_FILE_NAME).is_file():
        path /= HKPOLYU_FILE_NAME
    trait = _TRAIT_BY_SUFFIX.get(path.suffix.lower())
    if trait is None:
        return load_normals(path, green, red=red, allow_inconsistent=allow_inconsistent), pixel_mm
    roi = load_roi(path, Settings.parse({"trait": trait, "pixel_mm": pixel_mm}, path))
    mask = np.ones(roi.normals.shape[:2], bool)
    note = f"a {roi.trait} ROI, resampled to its comparison size"
    return NormalMap(roi.normals, mask, None, (note,)), roi.pixel_mm


def _load_session_with_overrides(
    path: Path,
    lights: Sequence[int] | None,
    response: Response | None,
    rig: Rig | str | Path | None,
) -> Scan:
    if response not in (None, "linear"):
        raise InputError(
            f"{path} is a session, whose frames are linear",
            hint="omit {parameter}",
            parameter="response",
        )
    scan = replace(load_session(path), notes=("response curve: linear, as in every session",))
    if rig:
        scan = scan.with_rig(rig if isinstance(rig, Rig) else Rig.load(rig))
    return scan if lights is None else scan.with_lights(lights)


def _validate_scale_options(
    has_camera: bool, pixel_mm: float | None, distance_mm: float | None
) -> None:
    if has_camera and pixel_mm:
        raise InputError(
            "the source has a camera model, so a pixel size does not apply",
            hint="set {parameter} instead",
            parameter="distance_mm",
        )
    if distance_mm and not has_camera:
        raise InputError(
            "the source has no camera model, so a distance does not apply",
            hint="set {parameter} instead",
            parameter="pixel_mm",
        )


def _integrate_normal_map(
    normal_map: NormalMap, integrator: str, pixel_mm: float | None, distance_mm: float | None
) -> Surface:
    normals, mask, camera = normal_map.normals, normal_map.mask, normal_map.camera
    _validate_scale_options(camera is not None, pixel_mm, distance_mm)
    if camera and distance_mm:
        pixel_mm = distance_mm / camera.fx
    depth = integrate(normals, mask, method=integrator, camera=camera, pixel_size=pixel_mm or 1.0)
    zero_values, zero_counts = np.zeros(mask.shape, np.float32), np.zeros(mask.shape, np.uint8)
    return Surface(
        normals=normals,
        albedo=np.ones_like(depth),
        depth=depth,
        mask=mask,
        depth_unit="mm" if pixel_mm else "pixels",
        window=Window(0, 0, *mask.shape),
        evidence=Evidence(zero_values, zero_values, zero_values, zero_counts, zero_counts),
        camera=camera,
        pixel_mm=pixel_mm,
        distance_mm=distance_mm,
    )
