"""Pytest fixtures that run a station on a simulated rig, without real-time delays.

Imports are deferred until a test requests a fixture, so that collection stays fast.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ridgelight.gallery.repository import Gallery
    from ridgelight.settings import Settings
    from ridgelight.station.facade import Station
    from ridgelight_acquisition.rig import Rig
    from ridgelight_acquisition.scanner import Scanner
    from ridgelight_sim.devices import SimulatedRig


@pytest.fixture
def ridgelight_settings() -> Settings:
    """Return the station's settings. Override this fixture for another trait or FMR."""
    from ridgelight.settings import Settings

    return Settings()


@pytest.fixture
def ridgelight_description(ridgelight_settings: Settings) -> Rig:
    """Return the trait's reference rig. Override this fixture to simulate another `Rig`."""
    from ridgelight_acquisition.rig import Rig

    return Rig.reference(ridgelight_settings.trait)


@pytest.fixture
def ridgelight_rig(ridgelight_description: Rig, ridgelight_settings: Settings) -> SimulatedRig:
    """Return an empty simulated rig. Call ``present`` for a subject, ``inject`` for a fault."""
    from ridgelight_sim.devices import SimulatedRig

    return SimulatedRig(ridgelight_description, trait=ridgelight_settings.trait)


@pytest.fixture
def ridgelight_scanner(ridgelight_rig: SimulatedRig) -> Iterator[Scanner]:
    """Yield the scanner of the simulated rig, with a deterministic light order."""
    with ridgelight_rig.scanner(seed=0) as scanner:
        yield scanner


@pytest.fixture
def ridgelight_gallery() -> Iterator[Gallery]:
    """Yield an empty temporary gallery, whose key is never written to disk."""
    from ridgelight.gallery.repository import Gallery

    with Gallery.temporary() as gallery:
        yield gallery


@pytest.fixture
def ridgelight_station(
    ridgelight_gallery: Gallery, ridgelight_scanner: Scanner, ridgelight_settings: Settings
) -> Iterator[Station]:
    """Yield a `Station` on the simulated rig and the temporary gallery."""
    from ridgelight.station.facade import Station

    with Station(ridgelight_gallery, ridgelight_scanner, ridgelight_settings) as station:
        yield station
