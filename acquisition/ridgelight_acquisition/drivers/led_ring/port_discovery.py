"""Selection of the ring's serial port by USB identity, which survives replugging."""

from collections.abc import Iterable
from pathlib import Path

import tomli_w
from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from ridgelight_acquisition.device_settings import RingSettings
from ridgelight_core.errors import DeviceError

# Arduino's vendor IDs, and the FT232R and CH340 bridges of Nanos and their clones.
_ARDUINO_USB_ID_PREFIXES = ("2341:", "2a03:", "0403:6001", "1a86:7523")


def find_port(settings: RingSettings, ports: Iterable[ListPortInfo] | None = None) -> str:
    """Return the device name of the one port that matches `settings`, without opening any.

    Parameters
    ----------
    settings : RingSettings
        If it has neither ``port`` nor a ``usb_`` key, any Arduino-compatible port matches.
    ports : iterable of ListPortInfo, optional
        The candidates; by default all USB serial ports.

    Raises
    ------
    DeviceError
        If no port or more than one matches.
    """
    if settings.port:
        return settings.port
    criteria = {
        "usb_id": settings.usb_id and settings.usb_id.lower(),
        "usb_serial": settings.usb_serial,
        "usb_location": settings.usb_location,
    }
    criteria = {key: value for key, value in criteria.items() if value}

    def is_match(port: ListPortInfo) -> bool:
        usb_id = f"{port.vid:04x}:{port.pid:04x}"
        if not criteria:
            return usb_id.startswith(_ARDUINO_USB_ID_PREFIXES)
        actual = {"usb_id": usb_id, "usb_serial": port.serial_number, "usb_location": port.location}
        return criteria.items() <= actual.items()

    matches = list(filter(is_match, _list_usb_ports() if ports is None else ports))
    if not matches:
        description = " and ".join(f"{key} {value}" for key, value in criteria.items())
        raise DeviceError(
            f"the ring is not connected: no serial port has {description or 'an Arduino'}",
            hint="check its cable; on Linux, remove the package brltty, which claims CH340 ports",
        )
    if len(matches) > 1:
        options = "; ".join(
            f"{format_port_setting(port.device, matches)} for {port.device}" for port in matches
        )
        raise DeviceError(
            f"{len(matches)} serial ports match the ring", hint=f"in [devices.ring] set {options}"
        )
    return str(matches[0].device)


def get_port_setting(
    device_name: str, ports: Iterable[ListPortInfo] | None = None
) -> dict[str, str]:
    """Return the most stable ``[devices.ring]`` key and value that select `device_name`."""
    for port in _list_usb_ports() if ports is None else ports:
        if Path(port.device).resolve() == Path(device_name).resolve():
            if port.serial_number:
                return {"usb_serial": port.serial_number}
            if port.location:
                return {"usb_location": port.location}
    return {"port": device_name}


def format_port_setting(device_name: str, ports: Iterable[ListPortInfo] | None = None) -> str:
    """Return the result of `get_port_setting` as a line of TOML."""
    return tomli_w.dumps(get_port_setting(device_name, ports)).strip()


def _list_usb_ports() -> list[ListPortInfo]:
    return [port for port in comports() if port.vid is not None]
