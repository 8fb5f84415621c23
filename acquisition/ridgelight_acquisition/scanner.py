"""Capture of scans: one ambient frame and one frame per light, checked against the triggers."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.protocols import (
    MAX_SEQUENCE_LENGTH,
    Camera,
    Frame,
    FrameSyncError,
    LightRing,
)
from ridgelight_acquisition.response_curve import ResponseCurve
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_core.errors import DeviceError, InputError

FrameCallback = Callable[[int, int, NDArray[Any]], None]
"""Receives the step index, the light index and the pixels. Step 0 begins each attempt."""

MAX_ATTEMPT_COUNT = 3
_RECONNECT_INTERVAL_S = 0.1


class Scanner:
    """Drives a camera and an LED ring together.

    The devices are opened on first use and reopened after a fault. The lights of each band are
    switched on in random order, so that a replayed recording does not match them. Not thread-safe.

    Parameters
    ----------
    camera : Camera
        The camera, open or closed.
    ring : LightRing
        The LED ring, open or closed.
    rig : Rig
        Description of both devices. A nonlinear ``camera.response`` requires ``white_level``.
    seed : int, optional
        Makes the order of the lights reproducible. For simulation only.

    Attributes
    ----------
    rig : Rig
        Description of the delivered frames, which are always linear. It is attached to each scan.
    device_rig : Rig
        The `rig` parameter, with the camera's own response and levels.
    spoiled : int
        Number of failed attempts so far.
    last_error : DeviceError or None
        Cause of the most recent failed attempt.
    """

    is_simulated = False

    def __init__(self, camera: Camera, ring: LightRing, rig: Rig, seed: int | None = None) -> None:
        self.camera = camera
        self.ring = ring
        self.rig = self.device_rig = rig
        self._response_curve: ResponseCurve | None = None
        if rig.levels.is_nonlinear:
            if rig.levels.white_level is None:
                raise InputError("a nonlinear response requires white_level in [camera]")
            self._response_curve = ResponseCurve(rig.levels, rig.levels.white_level)
            self.rig = rig.with_levels(self._response_curve.linear_levels)
        self.spoiled = 0
        self.last_error: DeviceError | None = None
        self._rng = random.SystemRandom() if seed is None else random.Random(seed)
        self._is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> None:
        """Connect both devices, if they are not connected yet."""
        if not self._is_open:
            # The ring opens first, because its bootloader toggles the trigger line.
            self.ring.open()
            self.camera.open()
            self._is_open = True

    def close(self) -> None:
        """Switch the lights off and release both devices."""
        self._is_open = False
        try:
            self.ring.close()
        finally:
            self.camera.close()

    def scan(self, on_frame: FrameCallback | None = None) -> Scan:
        """Capture one ambient frame and one frame per light.

        Parameters
        ----------
        on_frame : callable, optional
            Called as ``on_frame(step_index, light_index, pixels)`` when a frame arrives. A retry
            starts again at step 0.

        Returns
        -------
        Scan
            The frames, in the order of ``rig.lights``.

        Raises
        ------
        DeviceError
            If a device cannot be opened, or three attempts fail.
        """
        return self._run_with_retries(lambda: self._attempt_scan(on_frame))

    def capture_frames(self, light_indices: Sequence[int]) -> list[Frame]:
        """Capture one frame for each of `light_indices`, in that order.

        Parameters
        ----------
        light_indices : sequence of int
            Indices into ``rig.lights``, or ``DARK`` for no light.

        Returns
        -------
        list of Frame
            One frame per index.

        Raises
        ------
        InputError
            If an index is out of range.
        DeviceError
            If a device cannot be opened, or three attempts fail.
        """
        max_index = len(self.rig.lights) - 1
        for light_index in light_indices:
            if not DARK <= light_index <= max_index:
                raise InputError(f"no light {light_index}: light indices are 0 to {max_index}")
        return self._run_with_retries(lambda: self._attempt_capture(light_indices, None))

    def _run_with_retries[T](self, run_attempt: Callable[[], T]) -> T:
        try:
            self.open()
            for attempt_number in range(1, MAX_ATTEMPT_COUNT):
                try:
                    return self._run_and_record_failure(run_attempt)
                except DeviceError as error:
                    # Reconnecting takes seconds, so the first FrameSyncError is only retried.
                    if attempt_number > 1 or not isinstance(error, FrameSyncError):
                        self._reconnect_devices(error)
            return self._run_and_record_failure(run_attempt)
        except BaseException:
            self.close()
            raise

    def _run_and_record_failure[T](self, run_attempt: Callable[[], T]) -> T:
        try:
            return run_attempt()
        except DeviceError as error:
            self.spoiled += 1
            # A copy, because the traceback of the original would keep the frames in memory.
            self.last_error = DeviceError(error.message, hint=error.hint, parameter=error.parameter)
            raise

    def _reconnect_devices(self, original_error: DeviceError) -> None:
        self.close()
        deadline = time.monotonic() + (self.rig.devices.reconnect_s if self.rig.devices else 0)
        while True:
            is_last_attempt = time.monotonic() >= deadline
            try:
                return self.open()
            except DeviceError as error:
                if is_last_attempt:
                    raise DeviceError(
                        f"{original_error}; reconnecting failed: {error.message}",
                        hint=error.hint,
                        parameter=error.parameter,
                    ) from None
            time.sleep(_RECONNECT_INTERVAL_S)

    def _attempt_scan(self, on_frame: FrameCallback | None) -> Scan:
        light_count = len(self.rig.lights)
        # The secondary band is last, so that processing can begin before the scan ends.
        bands = [DARK, *self.rig.primary_indices], self.rig.secondary_indices
        order = tuple(index for band in bands for index in self._rng.sample(band, len(band)))
        stack: NDArray[Any]

        def store_frame(step: int, light: int, pixels: NDArray[Any]) -> None:
            nonlocal stack
            if on_frame:
                on_frame(step, light, pixels)
            # Copied while the next frame is exposed, so that a decision does not wait for it.
            if step == 0:
                stack = np.empty((light_count, *pixels.shape), pixels.dtype)
            if light != DARK:
                stack[light] = pixels

        frames = self._attempt_capture(order, store_frame)
        *lit_frames, dark_frame = (
            frames[order.index(light)] for light in (*range(light_count), DARK)
        )
        channels = {
            name: Scan(
                np.stack([frame.channels[name] for frame in lit_frames]),
                self.rig,
                ambient,
                order=order,
            )
            for name, ambient in dark_frame.channels.items()
        }
        return Scan(stack, self.rig, dark_frame.pixels, order=order, channels=channels)

    def _attempt_capture(
        self, light_indices: Sequence[int], on_frame: FrameCallback | None
    ) -> list[Frame]:
        sequence_length = MAX_SEQUENCE_LENGTH if self.camera.hardware_triggered else 1
        frames: list[Frame] = []

        def deliver_frame(frame: Frame) -> None:
            if self._response_curve:
                frame = replace(frame, pixels=self._response_curve.linearize_frame(frame.pixels))
            if on_frame:
                on_frame(len(frames), light_indices[len(frames)], frame.pixels)
            frames.append(frame)

        for start in range(0, len(light_indices), sequence_length):
            self._run_sequence(light_indices[start : start + sequence_length], deliver_frame)
        return frames

    def _run_sequence(
        self, light_indices: Sequence[int], deliver_frame: Callable[[Frame], None]
    ) -> None:
        """Run one sequence. Only consecutive frame numbers associate a frame with its light."""
        self.camera.start_acquisition(len(light_indices))
        self.ring.start_sequence(light_indices)
        software_triggered = not self.camera.hardware_triggered
        if software_triggered:
            self.camera.send_software_trigger()
        frames: list[Frame] = []
        try:
            for frame in self.camera.read_frames(len(light_indices)):
                if frames and frame.number != frames[-1].number + 1:
                    raise FrameSyncError(
                        f"a frame was lost: frame {frame.number} followed {frames[-1].number}",
                        hint="check the camera's link",
                    )
                frames.append(frame)
                if not software_triggered:
                    deliver_frame(frame)
        except FrameSyncError:
            self.ring.finish_sequence()  # Raises the root cause if the ring aborted.
            raise
        trigger_intervals_s = self.ring.finish_sequence()
        # A spurious trigger shifts the later frames by one, so the last one is still in transit.
        if self.camera.discard_pending_frames(max(trigger_intervals_s, default=0.0)):
            raise FrameSyncError(
                "the camera sent more frames than were triggered", hint="check the trigger wire"
            )
        _validate_timestamps(frames, trigger_intervals_s)
        if software_triggered:
            # Delivered after the light is off, so that a slow callback cannot keep it on.
            deliver_frame(frames[0])


def _validate_timestamps(
    frames: Sequence[Frame],
    trigger_intervals_s: Sequence[float],
    *,
    max_jitter_s: float = 0.0003,
    max_relative_drift: float = 0.02,
) -> None:
    """Detect a spurious trigger that replaced a real one, which leaves the count correct."""
    timestamps_s = [frame.timestamp_s for frame in frames if frame.timestamp_s is not None]
    if len(timestamps_s) != len(trigger_intervals_s) + 1:
        return
    frame_intervals_s = np.diff(timestamps_s)
    if not np.allclose(frame_intervals_s, trigger_intervals_s, max_relative_drift, max_jitter_s):
        raise FrameSyncError(
            "the frame timestamps do not match the trigger intervals",
            hint="check the trigger wire, or set timestamps = false if the camera does not "
            "timestamp its exposures",
        )
