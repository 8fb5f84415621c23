"""Reading image files as one stack of linear gray frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel, SensorLevels
from ridgelight_acquisition.frame_reader import FrameFile, FrameReader
from ridgelight_acquisition.frame_stack import FrameStack
from ridgelight_core.array_types import BoolArray, Float64Array
from ridgelight_core.errors import InputError
from ridgelight_core.image_header import ImageHeader
from ridgelight_core.image_io import compute_alpha_mask, read_mask
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_reconstruction.io.camera_response import (
    Response,
    format_response,
    get_declared_response,
    is_response_contradicted,
    parse_response,
)
from ridgelight_reconstruction.io.file_discovery import DirectoryListing
from ridgelight_reconstruction.io.linearization import (
    REC_601_WEIGHTS,
    Linearizer,
    compute_used_bits,
    has_ambiguous_levels,
    infer_levels,
    infer_white_level,
)

_SAMPLE_PIXEL_COUNT = 3000
_CANDIDATE_PIXEL_COUNT = 50_000
_AMBIENT_SAMPLE_ROW_COUNT = 64
# Residual ratios below which the shading overrides a default response curve; empirical.
_STRONG_EVIDENCE_RATIO = 0.5
_WEAK_EVIDENCE_RATIO = 0.85


@dataclass(frozen=True, eq=False)
class ImageStack:
    """The fields of a `Scan` without its lights. `levels` are those of `frames`.

    `is_response_assumed` is true if 8-bit frames are taken as linear for lack of any declaration.
    """

    frames: FrameStack
    ambient: NDArray[Any] | None
    mask: BoolArray | None
    levels: SensorLevels | None
    notes: tuple[str, ...]
    is_response_assumed: bool = False

    @property
    def camera(self) -> CameraModel | None:
        """`levels`, if they include a camera model."""
        return self.levels if isinstance(self.levels, CameraModel) else None


class _ResponseSelection(NamedTuple):
    """A curve, its justification, and the residual ratio that overrides it, if any does."""

    response: Response
    reason: str
    override_ratio: float | None = None


def read_image_stack(
    listing: DirectoryListing,
    frame_paths: Sequence[Path | FrameFile],
    camera: SensorLevels | None = None,
    response: Response | None = None,
    *,
    channel_weights: Float64Array | None = None,
    light_vectors: Float64Array | None = None,
    is_photographic: bool = False,
    mark_clipped: bool = True,
    progress: Progress = ignore_progress,
) -> ImageStack:
    """Decode and linearize frames, with the ambient frame and the mask of their directory.

    The frames are decoded again if the whole stack contradicts the bit depth or the response
    curve that was assumed from its first frame.

    Parameters
    ----------
    listing : DirectoryListing
        The directory in which to find the ambient frame and the mask.
    frame_paths : sequence of Path or FrameFile
        N images of one size and pixel format.
    camera : SensorLevels, optional
        Provides the levels, and possibly the response curve.
    response : Response, optional
        Overrides every other source of the response curve.
    channel_weights : (N, 3) ndarray, optional
        RGB weights of each frame; by default those of Rec. 601.
    light_vectors : (N, 3) ndarray, optional
        Distant light directions scaled by intensity, to infer the curve from the shading.
    is_photographic : bool
        Whether the files come from a consumer camera, so that 8 bits imply sRGB.
    mark_clipped : bool
        Whether to set a pixel to the white level if any channel is saturated.
    progress : Progress
        Reports each file.
    """
    mask_path = listing.find_image("mask")
    ambient_path = listing.find_unlit_image()
    if ambient_path and {ambient_path, FrameFile(ambient_path)} & set(frame_paths):
        ambient_path = None
    reader = FrameReader(frame_paths, ambient_path, mask_path)
    if reader.header.white_level and not (camera and camera.white_level):
        camera = _set_white_level(camera, reader.header.white_level)
    first_image = reader.read_first_image()
    dtype, frame_count = first_image.dtype, len(frame_paths)
    if dtype.kind != "f" and dtype not in (np.uint8, np.uint16):
        raise InputError(f"{frame_paths[0]}: pixels are {dtype}, expected uint8, uint16 or float")
    if channel_weights is None:
        channel_weights = np.tile(REC_601_WEIGHTS, (frame_count, 1))
    weights = np.vstack([channel_weights, channel_weights.mean(0)])  # The last row is for ambient.
    mask = read_mask(mask_path) if mask_path else compute_alpha_mask(first_image)
    selection = _select_response(reader.header, dtype, camera, response, is_photographic)

    infers_response = selection.override_ratio is not None and light_vectors is not None
    sample_pixels = _select_sample_pixels(first_image.shape[:2], mask) if infers_response else None
    samples = np.zeros((frame_count, len(sample_pixels[0]) if sample_pixels else 0))
    infers_levels = has_ambiguous_levels(dtype, camera)
    used_bits = np.zeros(frame_count, np.int64)
    infers_white_level = dtype != np.uint8 and not (camera and camera.white_level)
    frame_maxima = np.zeros(frame_count)
    linearizer = Linearizer(
        selection.response,
        dtype,
        is_color=first_image.ndim == 3,
        levels=infer_levels(dtype, camera, compute_used_bits(first_image) if infers_levels else 0),
        is_lossy=reader.header.format == "JPEG",
        mark_clipped=mark_clipped,
    )

    def convert_image(index: int, image: NDArray[Any]) -> NDArray[Any]:
        if index < frame_count and infers_levels:
            used_bits[index] = compute_used_bits(image)
        if index < frame_count and infers_white_level:
            frame_maxima[index] = (image[..., :3] if image.ndim == 3 else image).max()
        if index < frame_count and sample_pixels:
            values = image[sample_pixels] / linearizer.levels.white
            samples[index] = values[:, :3] @ weights[index] if values.ndim == 2 else values
        with np.errstate(all="ignore"):
            frame = linearizer.convert_image(image, weights[index])
        if dtype.kind == "f" and not (np.isfinite(image).all() and np.isfinite(frame).all()):
            raise InputError("contains NaN or infinite values")
        return frame

    frames, ambient = reader.read_frames(convert_image, progress)
    levels = infer_levels(dtype, camera, int(np.bitwise_or.reduce(used_bits)))
    notes = []
    if (white_level := infer_white_level(dtype, frame_maxima)) and white_level > levels.black:
        camera, levels = _set_white_level(camera, white_level), levels._replace(white=white_level)
        notes.append(
            f"the frames are clipped at {white_level:g}, which is taken as the white level"
        )
    if levels != linearizer.levels:
        del frames  # Release the stack before allocating another.
        linearizer = replace(linearizer, levels=levels)
        frames, ambient = reader.read_frames(convert_image, progress)

    if ambient_path and ambient is not None and not listing.find_image("ambient"):
        step = 1 + len(ambient) // _AMBIENT_SAMPLE_ROW_COUNT
        is_unlit = ambient[::step].mean() <= frames[:, ::step].mean((1, 2)).min()
        notes.append(
            f"the ambient frame is {ambient_path.name}"
            if is_unlit
            else f"ignored {ambient_path.name}: it is too bright to be the ambient frame"
        )
    else:
        is_unlit = True
    if camera and levels.is_rescaled:
        notes.append(
            f"the files are scaled to {8 * dtype.itemsize} bits "
            f"from the rig's white level {camera.white_level:g}"
        )
    if mask is not None and not mask_path:
        notes.append("the mask is the first frame's alpha channel")
    if light_vectors is not None:
        selection, suggestions = _revise_response(selection, samples, light_vectors)
        notes += suggestions
    if selection.response != linearizer.response:
        del frames
        linearizer = replace(linearizer, response=selection.response)
        frames, ambient = reader.read_frames(convert_image, progress)
    response_note = f"response curve: {format_response(selection.response)}, {selection.reason}"
    return ImageStack(
        frames,
        ambient if is_unlit else None,
        mask,
        camera and linearizer.convert_levels(camera),
        (response_note, *notes),
        is_response_assumed=dtype == np.uint8 and selection.override_ratio == _WEAK_EVIDENCE_RATIO,
    )


def _set_white_level(levels: SensorLevels | None, white_level: float) -> SensorLevels:
    return (levels or SensorLevels()).model_copy(update={"white_level": float(white_level)})


def _select_response(
    header: ImageHeader,
    dtype: np.dtype[Any],
    camera: SensorLevels | None,
    requested_response: Response | None,
    is_photographic: bool,
) -> _ResponseSelection:
    if requested_response is not None:
        return _ResponseSelection(parse_response(requested_response), "as requested")
    if camera and camera.response:
        return _ResponseSelection(parse_response(camera.response), "from the rig")
    if dtype.kind == "f":
        return _ResponseSelection("linear", "the default for floats")
    if declared := get_declared_response(header):
        ratio = None if header.format == "JPEG" else _STRONG_EVIDENCE_RATIO
        return _ResponseSelection(*declared, ratio)
    bit_depth = 8 * dtype.itemsize
    if is_photographic and bit_depth == 8:
        reason = "the default for 8-bit photographs"
        return _ResponseSelection("srgb", reason, _STRONG_EVIDENCE_RATIO)
    ratio = _WEAK_EVIDENCE_RATIO if bit_depth == 8 or is_photographic else _STRONG_EVIDENCE_RATIO
    reason = f"assumed for {bit_depth}-bit files without a color tag"
    return _ResponseSelection("linear", reason, ratio)


def _revise_response(
    selection: _ResponseSelection, samples: Float64Array, light_vectors: Float64Array
) -> tuple[_ResponseSelection, list[str]]:
    """Return the selection after the shading test, and a suggestion if it was inconclusive."""
    response, _, ratio = selection
    if len(light_vectors) == 4 and (response, ratio) == ("linear", _STRONG_EVIDENCE_RATIO):
        return selection, []  # Gloss favors sRGB too; the check of the result separates the two.
    if ratio is None or not is_response_contradicted(
        samples, light_vectors, response, _WEAK_EVIDENCE_RATIO
    ):
        return selection, []
    alternative = "srgb" if response == "linear" else "linear"
    if ratio == _WEAK_EVIDENCE_RATIO or is_response_contradicted(
        samples, light_vectors, response, ratio
    ):
        return _ResponseSelection(alternative, "inferred from the shading"), []
    name = format_response(alternative)
    return selection, [f"the shading fits {name} better; try setting response to {alternative}"]


def _select_sample_pixels(
    shape: tuple[int, ...], mask: BoolArray | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows and columns of reproducibly random pixels inside `mask`."""
    rows, columns = np.random.default_rng(0).integers(shape, size=(_CANDIDATE_PIXEL_COUNT, 2)).T
    if mask is not None:
        is_inside = mask[rows, columns]
        rows, columns = rows[is_inside], columns[is_inside]
    return rows[:_SAMPLE_PIXEL_COUNT], columns[:_SAMPLE_PIXEL_COUNT]
