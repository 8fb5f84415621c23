"""Access to GenICam features, verified because a camera may round or ignore a write."""

import math
from contextlib import suppress
from typing import Any

from ridgelight_acquisition.drivers.genicam.feature_names import FeatureValue
from ridgelight_acquisition.drivers.genicam.gentl import translate_errors
from ridgelight_core.errors import DeviceError


class NodeMap:
    """Wraps the GenApi node map of a camera."""

    def __init__(self, genapi_node_map: Any) -> None:
        from genicam import genapi  # Not available on every platform.

        self._genapi = genapi
        self._nodes = genapi_node_map

    def get_node(self, name: str) -> Any:
        """Return the GenApi node of the feature `name`."""
        return self._nodes.get_node(name)

    def find_feature(self, *names: str) -> str | None:
        """Return the first of `names` that is available in the camera's current state."""
        for name in names:
            if self._nodes.has_node(name) and self._genapi.is_available(self.get_node(name)):
                return name
        return None

    def read_value(self, *names: str) -> Any:
        """Return the value of the first available of `names`, or None if there is none to read."""
        name = self.find_feature(*names)
        if name and self._genapi.is_readable(self.get_node(name)):
            return self.get_node(name).value
        return None

    def is_writable(self, name: str) -> bool:
        """Return whether the feature `name` is writable in the camera's current state."""
        return bool(self._genapi.is_writable(self.get_node(name)))

    def list_entries(self, name: str) -> list[str]:
        """Return the entries of the enumeration `name`, or an empty list if it is unavailable."""
        if not self.find_feature(name):
            return []
        return list(getattr(self.get_node(name), "symbolics", ()))

    def write_value(self, name: str, value: FeatureValue, tolerance: float = 1e-3) -> Any:
        """Write `value` to the feature `name`, and return the value read back.

        Raises
        ------
        DeviceError
            If the feature is unavailable or rejects `value`, or if the value read back differs by
            more than `tolerance` (relative or absolute, for floats).
        """
        if not self.find_feature(name):
            raise DeviceError(f"the camera has no feature {name}")
        node = self.get_node(name)
        if not hasattr(type(node), "value"):
            raise DeviceError(f"camera feature {name} does not hold a value")
        with translate_errors(f"the camera rejected {name} = {value}"):
            if _is_close(node.value, value, 0):
                return node.value
            self._validate_range(name, value)
            if not self.is_writable(name):
                raise DeviceError(f"camera feature {name} is fixed at {node.value}, not {value}")
            try:
                node.value = type(node.value)(value)
            except ValueError:
                raise DeviceError(f"camera feature {name} must be a number, not {value}") from None
            actual = node.get_value(False, True)  # Bypasses the cache, which holds `value`.
        if not _is_close(actual, value, tolerance):
            raise DeviceError(f"the camera ignored {name} = {value} and kept {actual}")
        return actual

    def write_if_supported(self, name: str, *values: FeatureValue) -> Any:
        """Write the first of `values` that the feature `name` supports; else return None."""
        if not self.find_feature(name):
            return None
        entries = self.list_entries(name)
        for value in values:
            if (value in entries) if entries else not isinstance(value, str):
                return self.write_value(name, value)
        return None

    def write_if_accepted(self, name: str, *values: FeatureValue) -> None:
        """Write the first of `values` that the feature `name` accepts, if there is one."""
        for value in values:
            with suppress(DeviceError, self._genapi.GenericException):
                if self.write_if_supported(name, value) is not None:
                    return

    def _validate_range(self, name: str, value: FeatureValue) -> None:
        node, entries = self.get_node(name), self.list_entries(name)
        subject = f"camera feature {name}"
        if entries and value not in entries:
            raise DeviceError(f"{subject} must be one of {', '.join(entries)}, not {value}")
        if isinstance(value, str) or not hasattr(type(node), "max"):
            return
        if not node.min <= value <= node.max:
            raise DeviceError(f"{subject} must be {node.min:g} to {node.max:g}, not {value:g}")
        if isinstance(node.value, int) and (value - node.min) % node.inc:
            raise DeviceError(f"{subject} has an increment of {node.inc}, so {value:g} is invalid")


def _is_close(actual: Any, expected: FeatureValue, tolerance: float) -> bool:
    if isinstance(actual, float) and not isinstance(expected, str):
        return math.isclose(actual, expected, rel_tol=tolerance, abs_tol=tolerance)
    return bool(actual == expected)
