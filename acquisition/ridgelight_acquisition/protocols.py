"""The interfaces that `Scanner` requires of a camera and an LED ring, real or simulated."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from ridgelight_core.errors import DeviceError

MAX_SEQUENCE_LENGTH = 32


class FrameSyncError(DeviceError):
    """Frames cannot be matched to their triggers, although both devices still respond."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One exposure.

    Attributes
    ----------
    number : int
        Frame counter. It increases by one for each exposure, delivered or not.
    pixels : (height, width) ndarray
        Sensor counts, in memory that the camera does not reuse.
    timestamp_s : float or None
        Start of the exposure on the camera's clock, if it has one.
    channels : mapping of str to ndarray
        The ``"red"`` and ``"blue"`` counts of a color camera whose `pixels` are green.
    """

    number: int
    pixels: NDArray[Any]
    timestamp_s: float | None = None
    channels: Mapping[str, NDArray[Any]] = field(default_factory=dict)


class Camera(Protocol):
    """A triggered camera with a fixed response.

    Every failure raises `DeviceError`, including any use while it is closed. `open` and `close` are
    idempotent, and `close` never raises.
    """

    @property
    def hardware_triggered(self) -> bool:
        """Whether the ring starts each exposure, rather than `send_software_trigger`."""

    def open(self) -> None:
        """Connect to the camera and configure it."""

    def close(self) -> None:
        """Release the camera."""

    def start_acquisition(self, frame_count: int) -> None:
        """Discard stale frames and prepare to buffer `frame_count` new ones."""

    def send_software_trigger(self) -> None:
        """Start one exposure."""

    def read_frames(self, frame_count: int) -> Iterator[Frame]:
        """Yield the next `frame_count` frames as they arrive.

        Raises
        ------
        FrameSyncError
            If a frame times out or is incomplete.
        """

    def discard_pending_frames(self, trigger_interval_s: float = 0.0) -> int:
        """Discard the frames that have not been read, and return their count.

        Parameters
        ----------
        trigger_interval_s : float
            Interval between the preceding triggers. If it is not 0, first wait long enough for
            one more frame to arrive.
        """


class LightRing(Protocol):
    """A ring that switches on one light at a time and triggers the camera.

    Failures, `open` and `close` are as for `Camera`.
    """

    def open(self) -> None:
        """Connect to the ring."""

    def close(self) -> None:
        """Switch all lights off and release the ring."""

    def start_sequence(self, light_indices: Sequence[int]) -> None:
        """Start a sequence with one trigger for each of `light_indices`; ``DARK`` is no light.

        With a software trigger, the call returns once the first light is on.
        """

    def finish_sequence(self) -> Sequence[float]:
        """Wait until all lights are off and the last frame has been read out.

        Returns
        -------
        sequence of float
            Intervals between consecutive triggers in seconds; empty if they were not measured.

        Raises
        ------
        DeviceError
            If the sequence was aborted.
        """
