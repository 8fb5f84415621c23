"""The refusal or correction of a surface whose residual or curl contradicts its lights."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ridgelight_acquisition.scan import Scan
from ridgelight_core.array_types import Float32Array, Float64Array
from ridgelight_core.errors import InputError
from ridgelight_reconstruction.consistency import (
    find_field_of_view_error,
    report_inconsistency,
)
from ridgelight_reconstruction.integration.integrability import IDENTITY, Integrability
from ridgelight_reconstruction.photometric_stereo.validation.binned_shading import BinnedShading
from ridgelight_reconstruction.photometric_stereo.validation.lambertian_fit import (
    PARAMETERS as FIT_PARAMETERS,
)
from ridgelight_reconstruction.photometric_stereo.validation.light_diagnosis import (
    AXES_HINT,
    LightDiagnosis,
)
from ridgelight_reconstruction.registration.motion_estimation import Motion
from ridgelight_reconstruction.surface import Surface

# Unrelated slopes have a relative curl of 1. The real sets of the benchmarks have 0.02 to 0.71.
_SMALL_RELATIVE_CURL, _MAX_RELATIVE_CURL = 0.55, 0.85


class ValidatedSurface(NamedTuple):
    """A surface, with notes on what was corrected or allowed."""

    surface: Surface
    notes: tuple[str, ...]


def solve_and_validate(
    scan: Scan,
    solve: Callable[[Scan], Surface],
    motion: Motion | None = None,
    *,
    frame_names: Sequence[str] = (),
    is_response_assumed: bool = False,
    allow_inconsistent: bool = False,
) -> ValidatedSurface:
    """Solve a scan, and refuse the result if its residual or its curl contradicts the lights.

    If only the intensities of the lights are wrong, they are fitted and the scan is solved again.

    Parameters
    ----------
    scan : Scan
        The frames and the lights.
    solve : callable
        Reconstructs the whole frame of a scan.
    motion : Motion, optional
        The motion that `solve` compensates.
    frame_names : sequence of str
        The file name of each frame, for messages.
    is_response_assumed : bool
        Whether nothing but a default says that 8-bit frames under distant lights are linear.
    allow_inconsistent : bool
        Use the lights as they are given, and return the cause of a refusal as a note.

    Raises
    ------
    InputError
        With the likely cause and its remedy.
    """
    surface, indices = solve(scan), scan.rig.primary_indices
    if np.count_nonzero(surface.mask) < FIT_PARAMETERS.min_pixel_count:
        return ValidatedSurface(surface, ())
    motion = motion and motion.with_lights(indices)
    names = [frame_names[index] for index in indices] if frame_names else []
    if surface.shading:  # The solver corrects small errors in the intensities of near lights.
        scan = _scale_intensities(scan, surface.shading.light_gains)
    primary_scan = scan.with_lights(indices) if scan.rig.secondary_indices else scan
    diagnosis = LightDiagnosis(BinnedShading(primary_scan, surface, motion), names)
    integrability = Integrability(surface.normals, surface.mask, surface.camera)
    curl = _compute_min_curl(integrability)
    error = find_field_of_view_error(scan.rig.camera, scan.shape)
    if surface.evidence and surface.evidence.specular_strength > 0:
        residual = float(np.median(surface.evidence.residual[surface.mask]))
        if diagnosis.is_explained_by_gloss(residual, curl):
            error = error or _find_curl_error(integrability)
            return ValidatedSurface(surface, report_inconsistency(error, allow_inconsistent))
    error = error or diagnosis.find_model_error()
    gains = None if error or allow_inconsistent else diagnosis.find_gains()
    notes: tuple[str, ...] = ()
    if gains is not None:
        del surface  # Its arrays would add to the peak memory.
        surface = solve(_scale_intensities(scan, gains))
        fitted_integrability = Integrability(surface.normals, surface.mask, surface.camera)
        curl_ratio = _compute_min_curl(fitted_integrability) / max(curl, 1e-9)
        if diagnosis.are_gains_contradicted(curl_ratio):
            del surface
            surface = solve(scan)
        else:
            integrability = fitted_integrability
            error = diagnosis.find_ambiguous_gain_error(curl_ratio)
            notes = (
                f"the lights' intensities were fitted to the frames: {gains.min():.2f} to "
                f"{gains.max():.2f} times those given",
            )
    if not notes:
        error = error or diagnosis.find_residual_error(curl < _SMALL_RELATIVE_CURL)
    error = error or _find_curl_error(integrability)
    if is_response_assumed:
        error = error or diagnosis.find_response_error()
    return ValidatedSurface(surface, notes + report_inconsistency(error, allow_inconsistent))


def _compute_min_curl(integrability: Integrability) -> float:
    """Return the relative curl at the scale with the least noise, or NaN if there is none."""
    return float(min(integrability.compute_relative_curl(), default=np.nan))


def _scale_intensities(scan: Scan, gains: Float32Array | Float64Array) -> Scan:
    lights = list(scan.rig.lights)
    for index, gain in zip(scan.rig.primary_indices, gains.tolist(), strict=True):
        lights[index] = lights[index].model_copy(
            update={"intensity": lights[index].intensity * gain}
        )
    return replace(scan, rig=scan.rig.model_copy(update={"lights": tuple(lights)}))


def _find_curl_error(integrability: Integrability) -> InputError | None:
    corrections = integrability.find_correction()
    if corrections != (IDENTITY,):
        instructions = ", or else ".join(transform.format_correction() for transform in corrections)
        return InputError(
            "the axes of the lights appear mirrored or rotated: the slopes or the outline are "
            "those of no surface",
            hint=f"{AXES_HINT}: {instructions}, or check the order of the frames",
        )
    if not integrability.is_integrable(_MAX_RELATIVE_CURL):
        return InputError(
            "the slopes are those of no surface, because their curl is too large",
            hint="check the order, the directions and the intensities of the lights, and that "
            "any mask is white on the subject",
        )
    return None
