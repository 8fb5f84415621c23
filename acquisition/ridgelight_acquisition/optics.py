"""The ``[optics]`` table of ``rig.toml``: data sheet values of the lens, sensor and LEDs."""

from typing import Annotated

from pydantic import Field

from ridgelight_core.models import FrozenModel


class Optics(FrozenModel):
    """Physical values, which only the simulator reads. Defaults are the reference palm rig's."""

    focal_length_mm: Annotated[float, Field(ge=0.5, le=200)] = 4.0
    f_number: Annotated[float, Field(ge=0.7, le=32)] = 2.0
    pixel_um: Annotated[float, Field(ge=0.5, le=30)] = 3.45
    """Pixel pitch of the sensor."""
    full_well_electrons: Annotated[float, Field(ge=500, le=1e6)] = 10_500.0
    led_w_per_sr: Annotated[float, Field(ge=1e-4, le=100)] = 0.1
    """Radiant intensity, on its axis, of a light whose ``intensity`` is 1."""

    @property
    def aperture_mm(self) -> float:
        """Diameter of the entrance pupil."""
        return self.focal_length_mm / self.f_number
