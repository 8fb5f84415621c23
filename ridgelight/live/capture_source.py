"""The live loop's interface to the rig and the image pipeline."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ridgelight.live.room_preview import RoomPreview
from ridgelight.pipeline.capture_feedback import CaptureFeedback, check_preview_image, guide
from ridgelight.pipeline.sample_processing import (
    DARK_RING_MESSAGE,
    LightFailureError,
    ProcessedSample,
)
from ridgelight.pipeline.scan_analysis import find_subject
from ridgelight.settings import Settings
from ridgelight.station.facade import Station
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import InputError
from ridgelight_recognition.locators import create_locator
from ridgelight_recognition.quality.light_faults import (
    are_frames_unlit,
    check_working_lights,
    compensate_light_faults,
    find_light_faults,
)
from ridgelight_recognition.traits import get_trait

# Previews between two tests for a dark ring, each of which costs one ambient frame.
_RING_TEST_INTERVAL = 10


class CaptureSource(Protocol):
    """Produces previews and processed samples. The capture methods raise `DeviceError`."""

    @property
    def scanner(self) -> Scanner:
        """The scanner, for its rig description and statistics."""

    def warm_up(self) -> None:
        """Load and compile everything that would delay the first decision."""

    def capture_preview(self, settings: Settings) -> tuple[NDArray[Any], CaptureFeedback]:
        """Return one lit (H, W) frame and its analysis."""

    def capture_sample(self, settings: Settings) -> ProcessedSample:
        """Scan, and return the ROI or the failed quality check."""


class StationCaptureSource:
    """Captures from the scanner of `station`."""

    def __init__(self, station: Station) -> None:
        if station.scanner is None:
            raise InputError("a live station requires a scanner")
        self.scanner = station.scanner
        self._station = station
        # The most frontal light casts the shortest shadows.
        rig = self.scanner.rig
        elevations = rig.compute_light_directions()[:, 2].round(3)
        self._preview_lights = deque(sorted(rig.primary_indices, key=lambda i: -elevations[i]))
        self._light_failure: str | None = None
        self._room_preview = RoomPreview(rig)
        self._previews_until_ring_test = 0
        self._is_ring_dark = False
        self._has_backdrop = True

    def warm_up(self) -> None:
        """Load the gallery and compile the kernels."""
        self._station.warm()

    def capture_preview(self, settings: Settings) -> tuple[NDArray[Any], CaptureFeedback]:
        """Return one lit (H, W) frame and its analysis."""
        if self._light_failure:
            self._validate_lights_repaired(self._light_failure)
        lights = self._preview_lights
        while lights[0] in self._station.light_faults.dead:
            lights.rotate(-1)
        (frame,) = self._capture_images([lights[0]])
        feedback = guide(frame, self.scanner.rig, settings)
        analyze_all_lights = partial(self._analyze_all_lights, settings)
        feedback = self._room_preview.revise_feedback(frame, feedback, analyze_all_lights)
        self._previews_until_ring_test -= 1
        is_hand_ready = feedback.present and not feedback.advice
        if self._is_ring_dark or (self._previews_until_ring_test <= 0 and not is_hand_ready):
            self._validate_ring_lit(frame, is_scene_empty=not feedback.present)
        # The light may be dead, which only a scan would reveal.
        if not feedback.present and self._room_preview.is_dim:
            lights.rotate(-1)
        return frame, feedback

    def capture_sample(self, settings: Settings) -> ProcessedSample:
        """Scan, and return the ROI or the failed quality check."""
        try:
            return self._station.process_sample(settings=settings)
        except LightFailureError as error:
            if error.message == DARK_RING_MESSAGE:
                self._is_ring_dark = self._has_backdrop = True
            else:
                self._light_failure = error.message
            raise

    def _capture_images(self, light_indices: Sequence[int]) -> list[NDArray[Any]]:
        with self._station.scanner_lock:
            return [frame.pixels for frame in self.scanner.capture_frames(light_indices)]

    def _validate_lights_repaired(self, message: str) -> None:
        """Raise `LightFailureError` until a scan, even of the backdrop, shows enough lights."""
        with self._station.scanner_lock:
            faults = find_light_faults(self.scanner.scan())
        if faults is None or not check_working_lights(self.scanner.rig, faults).passed:
            raise LightFailureError(message)
        self._light_failure = None

    def _validate_ring_lit(self, frame: NDArray[Any], *, is_scene_empty: bool) -> None:
        """Raise `LightFailureError` if neither `frame` nor any primary light shows LED light.

        Open space reflects none either. If a hand ends the fault, it is therefore not raised again
        until an empty scene has reflected light.
        """
        rig, was_dark = self.scanner.rig, self._is_ring_dark
        is_dark = are_frames_unlit([frame], self._capture_images([DARK]), rig)
        self._is_ring_dark = (
            is_dark
            and self._has_backdrop
            and are_frames_unlit(
                self._capture_images(rig.primary_indices),
                self._capture_images([DARK] * len(rig.primary_indices)),
                rig,
            )
        )
        if self._is_ring_dark:
            raise LightFailureError(DARK_RING_MESSAGE)
        self._previews_until_ring_test = _RING_TEST_INTERVAL
        if was_dark:
            self._has_backdrop = is_scene_empty
        elif is_scene_empty and not is_dark:
            self._has_backdrop = True

    def _analyze_all_lights(self, settings: Settings) -> CaptureFeedback:
        rig = self.scanner.rig
        order = (DARK, *range(len(rig.lights)))
        ambient, *frames = self._capture_images(order)
        scan = Scan(np.stack(frames), rig, ambient, order=order)
        scan = compensate_light_faults(scan, self._station.light_faults)
        locator = create_locator(get_trait(settings.trait), settings.finger)
        registered, _ = find_subject(scan, None, locator)
        return check_preview_image(registered.mean_image, registered.window.step, rig, settings)
