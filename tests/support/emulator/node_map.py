"""The features of an emulated camera: their GenApi XML and their registers."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Feature:
    """A feature with the type of `default`. None defines a command, `entries` an enumeration."""

    name: str
    default: Any = None
    entries: tuple[str, ...] = ()
    minimum: float = 0
    maximum: float | str = 2**40  # A number, or the name of the feature that holds it.
    increment: int = 1
    selector: str | None = None
    getter: Callable[[], Any] | None = None
    on_write: Callable[[Any], Any] = lambda value: value

    def to_xml(self, address):
        register = "FloatReg" if isinstance(self.default, float) else "IntReg"
        access = "RO" if self.getter else "RW"
        sign = "" if register == "FloatReg" else "<Sign>Signed</Sign>"
        value = f"<pValue>{self.name}Register</pValue>"
        max_tag = "pMax" if isinstance(self.maximum, str) else "Max"
        max_xml = f"<{max_tag}>{self.maximum}</{max_tag}>"
        if self.default is None:
            node_type, body = "Command", f"{value}<CommandValue>1</CommandValue>"
        elif self.entries:
            entry = '<EnumEntry Name="{1}"><Value>{0}</Value></EnumEntry>'
            entries_xml = "".join(entry.format(*item) for item in enumerate(self.entries))
            node_type, body = "Enumeration", entries_xml + value
        elif isinstance(self.default, bool):
            node_type, body = "Boolean", value
        elif isinstance(self.default, float):
            node_type, body = "Float", f"{value}<Min>{self.minimum}</Min>{max_xml}"
        else:
            range_xml = f"<Min>{self.minimum}</Min>{max_xml}<Inc>{self.increment}</Inc>"
            node_type, body = "Integer", value + range_xml
        return (
            f'<{node_type} Name="{self.name}">{body}</{node_type}>'
            f'<{register} Name="{self.name}Register">'
            f"<Address>{address}</Address><Length>8</Length><AccessMode>{access}</AccessMode>"
            f"<pPort>Device</pPort><Cachable>NoCache</Cachable>{sign}"
            f"<Endianess>LittleEndian</Endianess></{register}>"
        )


def create_device_xml(features):
    guid = "00000000-0000-0000-0000-000000000000"
    return (
        '<?xml version="1.0" encoding="utf-8"?><RegisterDescription ModelName="Camera" '
        'VendorName="Emulated" StandardNameSpace="None" SchemaMajorVersion="1" '
        'SchemaMinorVersion="1" SchemaSubMinorVersion="0" MajorVersion="1" MinorVersion="0" '
        f'SubMinorVersion="0" ProductGuid="{guid}" VersionGuid="{guid}" '
        'xmlns="http://www.genicam.org/GenApi/Version_1_1"><Category Name="Root"/>'
        + "".join(feature.to_xml(8 * index) for index, feature in enumerate(features))
        + '<Port Name="Device"/></RegisterDescription>'
    ).encode()


class EmulatedNodeMap:
    def __init__(self, features):
        self.features = {feature.name: feature for feature in features}
        self.values = {}

    @property
    def xml(self):
        return create_device_xml(self.features.values())

    def _get_key(self, name, selector_value=None):
        selector = self.features[name].selector
        return name, selector and (selector_value or self.get_value(selector))

    def get_value(self, name, selector_value=None):
        """Return the value, by default for the current selector; None if `name` is absent."""
        if (feature := self.features.get(name)) is None:
            return None
        if feature.getter:
            return feature.getter()
        return self.values.get(self._get_key(name, selector_value), feature.default)

    def set_value(self, name, value, selector_value=None):
        self.values[self._get_key(name, selector_value)] = value

    def _resolve_address(self, address):
        feature = list(self.features.values())[address // 8]
        return feature, "<d" if isinstance(feature.default, float) else "<q"

    def read_register(self, address):
        feature, struct_format = self._resolve_address(address)
        value = self.get_value(feature.name) or 0
        return struct.pack(
            struct_format, feature.entries.index(value) if feature.entries else value
        )

    def write_register(self, address, data):
        feature, struct_format = self._resolve_address(address)
        (value,) = struct.unpack(struct_format, data)
        self.set_value(
            feature.name, feature.on_write(feature.entries[value] if feature.entries else value)
        )
