"""The settings of an OSDP link."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from ridgelight.door.card_formats import CardFormatName
from ridgelight.live.argument_validation import ArgumentValidationMixin


@dataclass(frozen=True)
class OsdpSettings(ArgumentValidationMixin):
    """How a station appears to a door controller, as an OSDP peripheral device.

    Parameters
    ----------
    port : str
        The serial port, such as ``/dev/ttyUSB0``.
    address : int
        The station's address on the bus, from 0 to 126.
    baud_rate : int
        From 9600 to 230400.
    key_path : Path, optional
        The file of the secure channel base key, as 32 hexadecimal digits. By default it is beside
        the gallery's key, and named after the station.
    security : {"required", "install", "none"}
        ``required`` accepts the secure channel only, and generates the key if its file is missing.
        ``install`` is the same once the file exists; until then the controller may connect with
        the standard's default key to set one. ``none`` is plain text.
    card_format : {"raw32", "raw56", "raw64", "wiegand26", "wiegand34", "wiegand37"}
        The encoding of a credential.
    allow_simulated : bool
        Whether matches at a simulated rig are reported.

    Raises
    ------
    InputError
        If a parameter is out of range.
    """

    port: Annotated[str, Field(min_length=1)]
    address: Annotated[int, Field(ge=0, le=126)] = 0
    baud_rate: Literal[9600, 19200, 38400, 57600, 115200, 230400] = 9600
    key_path: Path | None = None
    security: Literal["required", "install", "none"] = "required"
    card_format: CardFormatName = "raw32"
    allow_simulated: bool = False
