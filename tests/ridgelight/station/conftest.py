import pytest

from ridgelight import Station


@pytest.fixture
def station(tmp_path):
    """A station whose gallery does not exist yet."""
    with Station(tmp_path / "gallery.db") as station:
        yield station
