"""Pytest support: fixtures of a simulated station, and the contract suite for device adapters.

Enable it with ``pytest_plugins = ["ridgelight.testing"]`` in the root ``conftest.py``.
"""

import pytest

pytest.register_assert_rewrite("ridgelight.testing.device_contract")

from ridgelight.testing.device_contract import DeviceContract  # noqa: E402
from ridgelight.testing.fixtures import (  # noqa: E402
    ridgelight_description,
    ridgelight_gallery,
    ridgelight_rig,
    ridgelight_scanner,
    ridgelight_settings,
    ridgelight_station,
)

__all__ = [
    "DeviceContract",
    "ridgelight_description",
    "ridgelight_gallery",
    "ridgelight_rig",
    "ridgelight_scanner",
    "ridgelight_settings",
    "ridgelight_station",
]
