import pytest

from ridgelight import Gallery, Station
from tests.support.live_station import LoopHarness, ScriptedCaptureSource
from tests.support.palms import create_palm_rois


@pytest.fixture
def capture_source():
    return ScriptedCaptureSource()


@pytest.fixture
def harness(capture_source, tmp_path):
    """A live loop on a fake clock, with person 1 enrolled as ``person-1``."""
    with Gallery.open(tmp_path / "gallery.db", create=True) as gallery:
        station = Station(gallery, capture_source.rig.scanner())
        station.enroll("person-1", create_palm_rois(1))
        yield LoopHarness(capture_source, station)
