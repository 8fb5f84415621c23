"""A rig from the parameters of its parts, and the optical figures that follow from them."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ridgelight.devices.factory import replace_camera_settings
from ridgelight.devices.selection import compute_light_azimuths
from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_acquisition.device_settings import CHANNEL_COUNT, Devices
from ridgelight_acquisition.optics import Optics
from ridgelight_acquisition.rig import MIN_LIGHT_COUNT, Band, Light, Rig
from ridgelight_sim.rendering.radiometry import (
    NOMINAL_CARD_LEVEL,
    NOMINAL_EXPOSURE_US,
    compute_card_level,
)

_RED_LED_COUNT = 2
_MIN_LED_COUNT_WITH_RED = 8
_RED_LED_OFFSET_MM = 22.0  # from the adjacent white LED: the width of a star board
_MIN_EXPOSURE_US = 10.0
_MAX_GAIN_DB = 24.0  # typical of industrial cameras
_MAX_BLUR_PX = 2.0
_BOARD_SQUARES_PER_VIEW_HEIGHT = 14  # 8 rows of squares leave room to move the board
# Bounds the memory and the time of the simulation.
_MAX_SENSOR_PIXELS = 26_000_000
_KNUCKLE_DEFAULTS = {
    "ring_diameter_mm": 170.0,
    "ring_offset_mm": 65.0,
    "distance_mm": 200.0,
    "focal_length_mm": 8.0,
    "f_number": 4.0,
}


class RigDesign(Optics):
    """The parts of a rig and their arrangement. The defaults are the reference rig of `trait`.

    Parameters
    ----------
    trait : {"palm", "knuckle"}
        What the rig is to scan.
    led_count : int
        Number of LEDs, including the red ones.
    red_leds : bool
        Whether two of 8 or more LEDs are red, to detect casts.
    ring_diameter_mm, ring_offset_mm : float
        Diameter of the ring, and its distance in front of the lens.
    distance_mm : float
        Working distance from the lens.
    width_px, height_px : int
        Frame size.
    focal_length_mm, f_number, pixel_um, full_well_electrons, led_w_per_sr : float
        The ``[optics]`` table.
    mains_hz : {50, 60}
        Mains frequency. One flicker period is the maximum exposure.
    """

    trait: Literal["palm", "knuckle"] = "palm"
    led_count: Annotated[int, Field(ge=MIN_LIGHT_COUNT, le=CHANNEL_COUNT)] = 10
    red_leds: bool = True
    ring_diameter_mm: Annotated[float, Field(ge=10, le=5000)] = 280.0
    ring_offset_mm: Annotated[float, Field(ge=-2000)] = 100.0
    distance_mm: Annotated[float, Field(ge=60, le=1700)] = 320.0
    width_px: Annotated[int, Field(ge=128)] = 1280
    height_px: Annotated[int, Field(ge=128)] = 1024
    mains_hz: Literal[50, 60] = 50

    @model_validator(mode="before")
    @classmethod
    def _apply_trait_defaults(cls, fields: dict[str, object]) -> dict[str, object]:
        return _KNUCKLE_DEFAULTS | fields if fields.get("trait") == "knuckle" else fields

    @model_validator(mode="after")
    def _validate_dimensions(self) -> Self:
        if max(self.ring_offset_mm, self.focal_length_mm) >= self.distance_mm:
            raise ValueError("ring_offset_mm and focal_length_mm must be less than distance_mm")
        if self.width_px * self.height_px > _MAX_SENSOR_PIXELS:
            raise ValueError(f"width_px x height_px exceeds {_MAX_SENSOR_PIXELS:,} pixels")
        return self

    @property
    def pixel_mm(self) -> float:
        """Size of a pixel on the subject, at the working distance."""
        return self.distance_mm * self.pixel_um / 1000 / self.focal_length_mm

    @property
    def field_of_view_mm(self) -> tuple[float, float]:
        """Width and height of the view at the working distance."""
        return self.width_px * self.pixel_mm, self.height_px * self.pixel_mm

    @property
    def depth_of_field_mm(self) -> tuple[float, float]:
        """Nearest and farthest distance with a blur of at most 2 pixels; the second may be inf."""
        blur_mm = _MAX_BLUR_PX * self.pixel_um / 1000
        hyperfocal_mm = self.focal_length_mm * self.aperture_mm / blur_mm
        ratio = (self.distance_mm - self.focal_length_mm) / hyperfocal_mm
        far_mm = self.distance_mm / (1 - ratio) if ratio < 1 else math.inf
        return self.distance_mm / (1 + ratio), far_mm

    @property
    def board_square_mm(self) -> float:
        """Width of the squares of a calibration board that suits the view."""
        return float(f"{min(self.field_of_view_mm) / _BOARD_SQUARES_PER_VIEW_HEIGHT:.2g}")

    def build_rig(self) -> Rig:
        """Return the nominal rig, with the exposure and gain that suit the lightest skin."""
        focal_length_px = round(self.distance_mm / self.pixel_mm, 1)
        camera = CameraModel(
            fx=focal_length_px,
            fy=focal_length_px,
            cx=(self.width_px - 1) / 2,
            cy=(self.height_px - 1) / 2,
            width=self.width_px,
            height=self.height_px,
            white_level=4095,
        )
        fields = {
            "working_distance_mm": self.distance_mm,
            "camera": camera,
            "optics": self.model_dump(include=set(Optics.model_fields)),
            "lights": self._arrange_lights(),
            "devices": Devices(mains_hz=self.mains_hz),
        }
        rig = Rig.parse(fields, "the design")
        required_us = NOMINAL_EXPOSURE_US * NOMINAL_CARD_LEVEL / compute_card_level(rig)
        exposure_us = round(min(max(required_us, _MIN_EXPOSURE_US), 1e6 / (2 * self.mains_hz)), 0)
        gain_db = min(max(20 * math.log10(required_us / exposure_us), 0.0), _MAX_GAIN_DB)
        return replace_camera_settings(rig, exposure_us=exposure_us, gain_db=round(gain_db, 1))

    def _arrange_lights(self) -> list[Light]:
        """Return evenly spaced white LEDs, then a red one beside each of two opposite ones."""
        has_red_leds = self.red_leds and self.led_count >= _MIN_LED_COUNT_WITH_RED
        azimuths = compute_light_azimuths(self.led_count - _RED_LED_COUNT * has_red_leds)
        lights = [self._create_light(azimuth, "white") for azimuth in azimuths]
        if has_red_leds:
            offset = min(2 * _RED_LED_OFFSET_MM / self.ring_diameter_mm, azimuths[1] / 2)
            opposite_azimuths = azimuths[0], azimuths[len(azimuths) // 2]
            lights += [self._create_light(azimuth + offset, "red") for azimuth in opposite_azimuths]
        return lights

    def _create_light(self, azimuth: float, band: Band) -> Light:
        radius_mm = self.ring_diameter_mm / 2
        position_mm = radius_mm * math.cos(azimuth), radius_mm * math.sin(azimuth)
        x, y, z = (round(value, 1) + 0.0 for value in (*position_mm, -self.ring_offset_mm))
        return Light(position_mm=(x, y, z), beam_exponent=1.0, band=band)
