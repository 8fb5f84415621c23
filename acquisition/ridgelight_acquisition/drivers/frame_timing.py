"""The camera's frame timing, from which the ring derives its light and trigger times."""

from dataclasses import dataclass

# An Arduino Nano is clocked by a ceramic resonator, which may run 1% fast.
_CLOCK_TOLERANCE_FACTOR = 1.01


@dataclass(frozen=True)
class FrameTiming:
    """Durations of one frame, in microseconds.

    Attributes
    ----------
    exposure_us : float
        Exposure time of each row.
    trigger_delay_us : float
        Maximum delay from the trigger to the start of the exposure.
    readout_us : float
        Time from the end of the exposure until the frame has left the camera.
    rolling_shutter : bool
        Whether the last row is exposed `readout_us` later than the first.
    """

    exposure_us: float
    trigger_delay_us: float
    readout_us: float
    rolling_shutter: bool

    @property
    def illumination_us(self) -> float:
        """Time from the trigger to the end of the last row's exposure."""
        row_delay_us = self.readout_us if self.rolling_shutter else 0.0
        return _CLOCK_TOLERANCE_FACTOR * (self.trigger_delay_us + self.exposure_us + row_delay_us)

    @property
    def period_us(self) -> float:
        """Minimum trigger interval that the camera is guaranteed to accept."""
        duration_us = self.trigger_delay_us + self.exposure_us + self.readout_us
        return _CLOCK_TOLERANCE_FACTOR * duration_us
