"""The ``[devices]`` tables of ``rig.toml``: connection and timing settings of the devices."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, model_validator

from ridgelight_core.models import FrozenModel

CHANNEL_COUNT = 16
Channel = Annotated[int, Field(ge=0, lt=CHANNEL_COUNT)]

# Relative deviation of an exposure from whole flicker periods that still cancels flicker.
_FLICKER_TOLERANCE = 0.005


class CameraSettings(FrozenModel):
    """Settings of a GenICam camera. Frame size and bit depth come from the `CameraModel`."""

    # Serial numbers are often all digits, and are then written without quotes.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    cti: str | None = None
    """Path of the vendor's GenTL producer; by default every one on ``GENICAM_GENTL64_PATH``."""
    serial: str | None = None
    pixel_format: str | None = None
    colour: Literal["red", "green", "blue"] = "green"
    """The channel to use from a Bayer sensor. It should match the color of the LEDs."""
    exposure_us: Annotated[float, Field(ge=10, le=100_000)] = 10_000.0
    gain_db: NonNegativeFloat = 0.0
    offset_x: NonNegativeInt | None = None
    offset_y: NonNegativeInt | None = None
    """Offset of the crop on the sensor, in pixels; by default the crop is centered."""
    trigger: Literal["hardware", "software"] = "hardware"
    trigger_line: str | None = None
    """The trigger input; by default the camera's first input line."""
    trigger_delay_us: Annotated[float, Field(ge=0, le=100_000)] = 100.0
    """Maximum latency from trigger edge to exposure, beyond the delays that the camera reports."""
    ready_line: str | None = None
    """The output that is wired to the ring's ready input. Without one, the ring uses a timer."""
    readout_us: Annotated[float, Field(gt=0, le=500_000)] | None = None
    """Time from the end of exposure to the end of transfer; by default as the camera reports."""
    shutter: Literal["global", "rolling"] | None = None
    """Shutter type of a camera that does not report it; by default rolling is assumed."""
    timestamps: bool = True
    """Whether to check frames against the ring's triggers by the camera's clock, if it has one."""
    features: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """Additional GenICam features, written in this order."""

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


class RingSettings(FrozenModel):
    """Settings of the LED ring. Without `port` or a ``usb_`` key, its port is auto-detected."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    port: str | None = None
    usb_id: Annotated[str, Field(pattern=r"^[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}$")] | None = None
    usb_serial: str | None = None
    usb_location: str | None = None
    channels: tuple[Channel, ...] | None = None
    """The channel of each of the rig's lights; by default light ``i`` is on channel ``i``."""
    settle_us: Annotated[float, Field(gt=0, le=20_000)] = 300.0
    ready_level: Literal["low", "high"] = "low"

    @model_validator(mode="after")
    def _validate_channels_and_port(self) -> Self:
        if self.channels and len(set(self.channels)) < len(self.channels):
            raise ValueError("channels lists one channel twice")
        if self.port and (self.usb_id or self.usb_serial or self.usb_location):
            raise ValueError("set either port or the usb_ keys, not both")
        return self


class Devices(FrozenModel):
    """The ``[devices]`` table: settings of the camera and the ring, and their timeouts."""

    camera: CameraSettings = CameraSettings()
    ring: RingSettings = RingSettings()
    mains_hz: Literal[50, 60] | None = None
    """Mains frequency. Exposures are timed so that flickering lamps contribute equally to each."""
    timeout_s: Annotated[float, Field(gt=0, le=600)] = 1.0
    """Timeout for a frame or a response, beyond its expected time."""
    reconnect_s: Annotated[float, Field(ge=0, le=600)] = 3.0
    """Timeout for reconnecting to a disconnected device during a scan."""

    @model_validator(mode="after")
    def _validate_software_trigger(self) -> Self:
        grid_us = self.compute_flicker_grid_us(self.camera.exposure_us)
        if self.camera.trigger == "software" and grid_us:
            raise ValueError(
                "with a software trigger, flicker cancels only if exposure_us is a multiple of "
                f"{grid_us}; change it or remove mains_hz"
            )
        return self

    def with_lights(self, indices: Sequence[int], light_count: int) -> Self | None:
        """Return the settings for a subset of `light_count` lights, each on its own channel.

        The result is None if these settings do not assign exactly one channel to each light.
        """
        channels = self.ring.channels or range(CHANNEL_COUNT)[:light_count]
        if len(channels) != light_count:
            return None
        selected = tuple(channels[index] for index in indices)
        is_default = selected == tuple(range(len(selected)))
        ring = self.ring.model_copy(update={"channels": None if is_default else selected})
        return self.model_copy(update={"ring": ring})

    def compute_flicker_grid_us(self, exposure_us: float) -> int:
        """Return the period to which triggers must align to cancel flicker, or 0 if none.

        Lamps flicker at twice the mains frequency. An exposure of whole periods collects the same
        light whenever it starts; any other must start at the same phase each time.
        """
        if self.mains_hz is None:
            return 0
        period_us = 1e6 / (2 * self.mains_hz)
        period_count = exposure_us / period_us
        is_whole = abs(period_count - round(period_count)) < _FLICKER_TOLERANCE * period_count
        return 0 if is_whole else round(period_us)
