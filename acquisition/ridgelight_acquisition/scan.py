"""A scan: one frame per light, from a physical rig, a simulated rig or files."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.frame_stack import FrameStack, allocate_frame_stack
from ridgelight_acquisition.response_curve import ResponseCurve
from ridgelight_acquisition.rig import Rig
from ridgelight_core.array_types import BoolArray
from ridgelight_core.errors import InputError
from ridgelight_core.limits import validate_image_size

DARK = -1
"""The light index of the ambient frame, which is taken with every light off."""
COLOR_CHANNELS = ("red", "blue")

_DIGEST_ROW_COUNT = 16


@dataclass(frozen=True, eq=False)
class Scan:
    """Grayscale frames that are linear in irradiance, with the rig that produced them.

    Parameters
    ----------
    frames : (N, H, W) ndarray or FrameStack
        Usually uint8, uint16 or float32. Frame ``i`` is lit by ``rig.lights[i]``.
    rig : Rig
        The imaging geometry. If its camera has a nonlinear ``response``, the frames are converted
        to linear uint16, and the scan's rig describes the result.
    ambient : (H, W) ndarray, optional
        The frame with every light off.
    mask : (H, W) ndarray of bool, optional
        True on the subject.
    order : tuple of int, optional
        Light indices in firing order, including `DARK`. None if the order is unknown.
    notes : tuple of str
        Assumptions made while reading the files, for display to the user.
    channels : mapping of str to Scan
        The ``"red"`` and ``"blue"`` channels of the same exposures, if the camera has color.

    Raises
    ------
    InputError
        If the shapes disagree with each other or with `rig`, or a value is not finite.
    """

    frames: FrameStack
    rig: Rig
    ambient: NDArray[Any] | None = None
    mask: BoolArray | None = None
    order: tuple[int, ...] | None = None
    notes: tuple[str, ...] = ()
    channels: Mapping[str, Scan] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._validate_shapes()
        for name, pixels in (("frames", self.frames), ("ambient", self.ambient)):
            if pixels is not None and pixels.dtype.kind not in "fiu":
                raise InputError(f"{name} has {pixels.dtype} values, not real numbers")
        for index, frame in enumerate(self.frames if self.frames.dtype.kind == "f" else ()):
            if not np.isfinite(frame).all():
                raise InputError(f"frame {index} contains NaN or infinite values")
        if self.ambient is not None and not np.isfinite(self.ambient).all():
            raise InputError("the ambient frame contains NaN or infinite values")
        if self.rig.levels.is_nonlinear:
            self._linearize_frames()

    def _linearize_frames(self) -> None:
        white_level = self.white_level if np.isfinite(self.white_level) else 1.0
        curve = ResponseCurve(self.rig.levels, white_level)
        frames = allocate_frame_stack(self.frames.shape, np.dtype(np.uint16))
        for index, frame in enumerate(self.frames):
            frames[index] = curve.linearize_frame(frame)
        vars(self).update(
            frames=frames,
            ambient=None if self.ambient is None else curve.linearize_frame(self.ambient),
            rig=self.rig.with_levels(curve.linear_levels),
        )

    def _validate_shapes(self) -> None:
        if self.frames.ndim != 3 or 0 in self.frames.shape[1:]:
            raise InputError(f"frames must be lights x rows x columns, not {self.frames.shape}")
        if len(self.frames) != len(self.rig.lights):
            raise InputError(f"{len(self.frames)} frames for {len(self.rig.lights)} lights")
        height, width = self.shape
        validate_image_size(width, height)
        for name, image in (("ambient frame", self.ambient), ("mask", self.mask)):
            if image is not None and image.shape != self.shape:
                size = " x ".join(map(str, image.shape[::-1]))
                raise InputError(f"the {name} is {size} but the frames are {width} x {height}")
        shapes = {name: channel.frames.shape for name, channel in self.channels.items()}
        if shapes and shapes != dict.fromkeys(COLOR_CHANNELS, self.frames.shape):
            raise InputError(f"channels must be red and blue, of shape {self.frames.shape}")
        camera = self.rig.camera
        if camera and (camera.height or height, camera.width or width) != self.shape:
            size = f"{camera.width} x {camera.height}"
            raise InputError(f"the frames are {width} x {height} but the rig's camera is {size}")

    @property
    def shape(self) -> tuple[int, int]:
        """Row count and column count of a frame."""
        return self.frames.shape[1], self.frames.shape[2]

    @property
    def white_level(self) -> float:
        """Count at which samples saturate; infinite for floats of unknown range."""
        if self.rig.levels.white_level:
            return self.rig.levels.white_level
        return float("inf") if self.frames.dtype.kind == "f" else np.iinfo(self.frames.dtype).max

    @cached_property
    def digest(self) -> str:
        """Hash that identifies this capture. Sensor noise makes a subset of rows sufficient."""
        row_step = max(1, self.shape[0] // _DIGEST_ROW_COUNT)
        rows = np.ascontiguousarray(self.frames[:, ::row_step])
        return hashlib.sha256(rows.data).hexdigest()[:32]

    def with_rig(self, rig: Rig) -> Self:
        """Return the scan with another calibration of the same devices.

        If the frames are known to be linear, they keep their levels and are not converted again.
        """
        if self.rig.levels.response == "linear":
            rig = rig.with_levels(self.rig.levels)
        return replace(self, rig=rig)

    def with_lights(self, indices: Sequence[int]) -> Self:
        """Return the scan with only the lights at the zero-based `indices`, in that order."""
        rig = self.rig.with_lights(indices)
        if isinstance(self.frames, np.ndarray) and list(indices) == list(range(len(indices))):
            frames: FrameStack = self.frames[: len(indices)]
        else:
            frames = stack = allocate_frame_stack((len(indices), *self.shape), self.frames.dtype)
            for new_index, index in enumerate(indices):
                stack[new_index] = self.frames[index]
        new_indices = {DARK: DARK} | {index: new_index for new_index, index in enumerate(indices)}
        order = self.order and tuple(new_indices[old] for old in self.order if old in new_indices)
        channels = {name: scan.with_lights(indices) for name, scan in self.channels.items()}
        return replace(self, frames=frames, rig=rig, order=order, channels=channels)
