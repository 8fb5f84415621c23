"""A simulated camera and LED ring with fault injection and no real-time delays."""

import itertools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, get_args

from ridgelight_acquisition.protocols import Frame, FrameSyncError
from ridgelight_acquisition.rig import Rig
from ridgelight_acquisition.scan import DARK, Scan
from ridgelight_acquisition.scanner import FrameCallback, Scanner
from ridgelight_core.errors import DeviceError, InputError
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.rendering.renderer import Scene
from ridgelight_sim.staging import stage

Fault = Literal[
    "lost_frame",
    "incomplete_frame",
    "stale_frame",
    "missed_trigger",
    "stray_trigger",
    "camera_unplugged",
    "ring_unplugged",
    "ring_reset",
]
# Rendering is lazy, so timestamps are derived from this nominal period.
_FRAME_PERIOD_S = 1 / 60


class SimulatedRig:
    """A simulated camera and LED ring that image the most recently presented subject.

    Parameters
    ----------
    rig : Rig, optional
        A rig with near lights; by default the reference rig of `trait`.
    trait, finger : str
        What a subject given by seed presents.
    first_visit : int
        The first pose seed of subjects given by seed. It increases with each scan.
    hardware_triggered : bool
        Whether the ring triggers the camera.

    Attributes
    ----------
    wiring : list of int
        ``wiring[i]`` is the light that switches on when light ``i`` is requested. ``DARK``
        simulates a failed LED.
    """

    def __init__(
        self,
        rig: Rig | None = None,
        *,
        trait: str = "palm",
        finger: str = "forefinger",
        first_visit: int = 0,
        hardware_triggered: bool = True,
    ) -> None:
        self.rig = rig or Rig.reference(trait)
        self.camera = SimulatedCamera(self, hardware_triggered)
        self.ring = SimulatedRing(self)
        self.scene: Scene = stage(self.rig, None)
        self.wiring = list(range(len(self.rig.lights)))
        self._pending_fault_counts: Counter[str] = Counter()
        self._trait, self._finger = trait, finger
        self._visit_seeds = itertools.count(first_visit)
        self._repeated_presentation: Presentation | None = None
        self._was_scanned = False

    def scanner(self, seed: int | None = None) -> Scanner:
        """Return a `Scanner` on these devices; `seed` makes its light order reproducible."""
        return _SimulatedScanner(self, seed)

    def present(self, subject: int | Presentation | Scene | None) -> None:
        """Replace the subject in front of the camera.

        Parameters
        ----------
        subject : int, Presentation, Scene or None
            An integer is the seed of a person, who takes a new pose for each scan. None empties
            the scene.
        """
        self._repeated_presentation, self._was_scanned = None, False
        if isinstance(subject, int):
            subject = Presentation(
                subject, next(self._visit_seeds), self._trait, finger=self._finger
            )
            self._repeated_presentation = subject
        if subject is None or isinstance(subject, Presentation):
            self.scene = stage(self.rig, subject)
        else:
            self.scene = subject

    def advance_visit(self) -> None:
        """Sample a new pose if the subject was given by seed and has been scanned."""
        if self._repeated_presentation and self._was_scanned:
            self.scene = stage(
                self.rig, replace(self._repeated_presentation, visit=next(self._visit_seeds))
            )
        self._was_scanned = True

    def inject(self, fault: Fault, times: int = 1) -> None:
        """Make `fault` occur in the next `times` scan attempts.

        Raises
        ------
        InputError
            If `fault` is unknown.
        """
        if fault not in get_args(Fault):
            raise InputError(f"unknown fault {fault!r}: choose {', '.join(get_args(Fault))}")
        self._pending_fault_counts[fault] += times

    def repair(self) -> None:
        """Clear the pending faults and restore the wiring."""
        self.wiring = list(range(len(self.rig.lights)))
        self._pending_fault_counts.clear()

    def consume_fault(self, fault: Fault) -> bool:
        """Return whether `fault` is pending, and if so decrement its count."""
        is_pending = self._pending_fault_counts[fault] > 0
        self._pending_fault_counts[fault] -= is_pending
        return is_pending


class _SimulatedScanner(Scanner):
    is_simulated = True

    def __init__(self, simulated_rig: SimulatedRig, seed: int | None) -> None:
        super().__init__(simulated_rig.camera, simulated_rig.ring, simulated_rig.rig, seed)
        self._simulated_rig = simulated_rig

    def scan(self, on_frame: FrameCallback | None = None) -> Scan:
        self._simulated_rig.advance_visit()
        return super().scan(on_frame)


class SimulatedCamera:
    """A `Camera` that renders each frame when it is read."""

    def __init__(self, simulated_rig: SimulatedRig, hardware_triggered: bool) -> None:
        self.hardware_triggered = hardware_triggered
        self._simulated_rig = simulated_rig
        self._is_open = False
        self._exposure_count = 0
        self._pending_frames: deque[tuple[int, int, int]] = deque()

    def open(self) -> None:
        """Connect the device."""
        self._is_open = True

    def close(self) -> None:
        """Disconnect the device and reset its state."""
        self._is_open = False
        self._pending_frames.clear()

    def start_acquisition(self, frame_count: int) -> None:
        """Discard stale frames before a sequence."""
        if self._simulated_rig.consume_fault("camera_unplugged"):
            self.close()
        if self._simulated_rig.consume_fault("stale_frame"):
            self.expose_frame(DARK)
        self.discard_pending_frames()

    def send_software_trigger(self) -> None:
        """Expose one frame under the active light."""
        self._validate_open()
        if not self._simulated_rig.consume_fault("missed_trigger"):
            self.expose_frame(self._simulated_rig.ring.active_light_index)

    def expose_frame(self, light_index: int) -> None:
        """Queue an exposure under `light_index`; rendering is deferred until it is read."""
        self._exposure_count += 1
        step_index = len(self._pending_frames) if self.hardware_triggered else self._exposure_count
        self._pending_frames.append(
            (
                self._exposure_count,
                light_index,
                step_index % (len(self._simulated_rig.rig.lights) + 1),
            )
        )

    def read_frames(self, frame_count: int) -> Iterator[Frame]:
        """Render and yield the next `frame_count` queued frames."""
        self._validate_open()
        scene = self._simulated_rig.scene
        if self._pending_frames and self._simulated_rig.consume_fault("lost_frame"):
            del self._pending_frames[len(self._pending_frames) // 2]
        for _ in range(frame_count):
            if not self._pending_frames:
                raise FrameSyncError("timed out waiting for a frame")
            if self._simulated_rig.consume_fault("incomplete_frame"):
                raise FrameSyncError("a frame arrived incomplete")
            frame_number, light_index, step_index = self._pending_frames.popleft()
            yield Frame(
                frame_number,
                scene.render_frame(light_index, step_index),
                frame_number * _FRAME_PERIOD_S,
            )

    def discard_pending_frames(self, trigger_interval_s: float = 0.0) -> int:
        """Discard the queued frames and return their count."""
        self._validate_open()
        frame_count = len(self._pending_frames)
        self._pending_frames.clear()
        return frame_count

    def _validate_open(self) -> None:
        if not self._is_open:
            raise DeviceError("the camera is not connected")


class SimulatedRing:
    """A `LightRing` that triggers the simulated camera."""

    def __init__(self, simulated_rig: SimulatedRig) -> None:
        self._simulated_rig = simulated_rig
        self._is_open = False
        self._trigger_count = 0
        self.active_light_index = DARK

    def open(self) -> None:
        """Connect the device."""
        self._is_open = True

    def close(self) -> None:
        """Disconnect the device and reset its state."""
        self._is_open = False
        self.active_light_index = DARK

    def start_sequence(self, light_indices: Sequence[int]) -> None:
        """Switch on each of `light_indices` in turn, with a hardware trigger if configured."""
        simulated_rig, camera = self._simulated_rig, self._simulated_rig.camera
        if not self._is_open or simulated_rig.consume_fault("ring_unplugged"):
            self.close()
            raise DeviceError("the ring is not connected")
        self._trigger_count = len(light_indices)
        for step_index, light_index in enumerate(light_indices):
            self.active_light_index = (
                DARK if light_index == DARK else simulated_rig.wiring[light_index]
            )
            if not camera.hardware_triggered:
                continue
            is_middle_step = step_index == len(light_indices) // 2
            if is_middle_step and simulated_rig.consume_fault("stray_trigger"):
                camera.expose_frame(DARK)
            if not (is_middle_step and simulated_rig.consume_fault("missed_trigger")):
                camera.expose_frame(self.active_light_index)

    def finish_sequence(self) -> Sequence[float]:
        """Switch the lights off and return the trigger intervals in seconds."""
        self.active_light_index = DARK
        trigger_count, self._trigger_count = self._trigger_count, 0
        if trigger_count and self._simulated_rig.consume_fault("ring_reset"):
            raise DeviceError("the ring restarted")
        return (_FRAME_PERIOD_S,) * (trigger_count - 1)
