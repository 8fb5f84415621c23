"""Calibration from saved images."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ridgelight.calibration.board_export import validate_square_size
from ridgelight.calibration.fitting import Calibration, calibrate_from_board, calibrate_from_sphere
from ridgelight.sources.discovery import list_visible_entries
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.session_io import is_session, load_session
from ridgelight_core.errors import InputError
from ridgelight_core.progress import Progress, ignore_progress
from ridgelight_reconstruction.calibration.board_observation import BoardObservation, observe_board
from ridgelight_reconstruction.calibration.charuco_board import COLUMN_COUNT, ROW_COUNT, SQUARE_MM
from ridgelight_reconstruction.calibration.mirror_sphere import create_disk_mask
from ridgelight_reconstruction.io.camera_response import Response
from ridgelight_reconstruction.io.file_discovery import DirectoryListing
from ridgelight_reconstruction.io.image_stack import ImageStack, read_image_stack

Circle = tuple[float, float, float]


def calibrate(
    source: str | Path,
    rig: Rig | str | Path | None = None,
    *,
    square_mm: float = SQUARE_MM,
    ball: Circle | None = None,
    response: Response | None = None,
    progress: Progress = ignore_progress,
) -> Calibration:
    """Calibrate a rig from a directory of images.

    Parameters
    ----------
    source : str or Path
        A directory, whose content determines what is measured:

        - one session or image directory per board pose: the camera and the near LEDs;
        - frames of a mirror ball, with a mask or `ball`: the directions of distant lights;
        - one image per board pose: only the camera.
    rig : Rig, str or Path, optional
        The nominal rig, which provides everything that is not measured; by default a
        ``rig.toml`` among the images.
    square_mm : float
        Measured width of the board's squares in mm. It sets the scale of the rig.
    ball : (float, float, float), optional
        Column, row and radius of the mirror ball, in pixels.
    response : Response, optional
        Response curve of the images; by default it is inferred.
    progress : Progress
        Reports each pose.

    Returns
    -------
    Calibration
        Its `refusal` is set if the fit failed a check.

    Raises
    ------
    InputError
        If an image is unreadable or above a size limit, or the images cannot determine a fit.
    """
    source = Path(source)
    validate_square_size(square_mm)
    listing = DirectoryListing(source)
    pose_directories = [
        entry
        for entry in list_visible_entries(source)
        if entry.is_dir() and DirectoryListing(entry).partition_frames()[0]
    ]
    if rig is None:
        rig = _find_rig_file([source, *pose_directories])
    nominal_rig = rig if rig is None or isinstance(rig, Rig) else Rig.load(rig)
    if ball or listing.find_image("mask"):
        stack = _load_stack(source, nominal_rig, response)
        mask = create_disk_mask(stack.frames.shape[1:], *ball) if ball else stack.mask
        if mask is None:
            raise InputError(
                f"{source}: the session has no mask",
                hint="a mirror ball requires a mask.png or {parameter}",
                parameter="ball",
            )
        return calibrate_from_sphere(stack, mask, nominal_rig)

    image_paths = [] if len(pose_directories) > 1 else listing.partition_frames()[0]
    if not image_paths and not pose_directories:
        raise InputError(f"{source}: contains neither images nor one directory per board pose")
    observations: list[BoardObservation] = []
    notes: list[str] = []
    for path in progress(image_paths or pose_directories, "Detecting the board"):
        if image_paths:
            stack = read_image_stack(listing, [path], response=response)
        else:
            stack = _load_stack(path, nominal_rig, response)
        notes += stack.notes
        try:
            observations.append(_observe_stack(stack, path.name))
        except InputError:
            notes.append(f"skipped {path.name}: no board was detected")
    if not observations:
        raise _create_missing_board_error(source, may_be_ball=bool(image_paths))
    if image_paths and nominal_rig is None:
        raise InputError(
            f"{source}: one image per pose cannot calibrate the lights",
            hint="provide them with {parameter}",
            parameter="rig",
        )
    if nominal_rig and not image_paths:
        _validate_frame_count(observations[0], nominal_rig)
    unique_notes = tuple(dict.fromkeys(notes))
    return calibrate_from_board(
        observations, square_mm, nominal_rig, fit_lights=not image_paths, notes=unique_notes
    )


def _find_rig_file(directories: list[Path]) -> Path | None:
    paths = (DirectoryListing(directory).find_file("rig.toml") for directory in directories)
    return next(filter(None, paths), None)


def _create_missing_board_error(source: Path, may_be_ball: bool) -> InputError:
    hint = "print it with {parameter:board}"
    return InputError(
        f"{source}: no board was detected; only Ridgelight's {COLUMN_COUNT} x {ROW_COUNT} ChArUco "
        "board is recognized, not a plain chessboard or another pattern",
        hint=f"{hint} (frames of a mirror ball need a mask.png or {{parameter}})"
        if may_be_ball
        else hint,
        parameter="ball",
    )


def _validate_frame_count(observation: BoardObservation, rig: Rig) -> None:
    frame_count, light_count = len(observation.brightness), len(rig.lights)
    if frame_count != light_count:
        raise InputError(
            f"{observation.name}: {frame_count} frames for the rig's {light_count} lights"
        )


def _load_stack(directory: Path, rig: Rig | None, response: Response | None) -> ImageStack:
    if is_session(directory):
        scan = load_session(directory)
        return ImageStack(scan.frames, scan.ambient, scan.mask, (rig or scan.rig).levels, ())
    listing = DirectoryListing(directory)
    frame_paths, ignored_paths = listing.partition_frames(len(rig.lights) if rig else None)
    if not frame_paths:
        raise InputError(f"{directory}: contains no frames")
    stack = read_image_stack(listing, frame_paths, rig.levels if rig else None, response)
    notes = tuple(f"ignored image: {path.name}" for path in ignored_paths)
    return replace(stack, notes=stack.notes + notes)


def _observe_stack(stack: ImageStack, name: str) -> BoardObservation:
    dtype, camera = stack.frames.dtype, stack.levels
    dtype_max = np.inf if dtype.kind == "f" else np.iinfo(dtype).max
    white_level = (camera and camera.white_level) or dtype_max
    black_level = camera.black_level if camera else 0.0
    dark_frame = black_level if stack.ambient is None else stack.ambient
    return observe_board(stack.frames, dark_frame, white_level, name)
