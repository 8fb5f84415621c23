import pytest

from tests.support.postgres import PostgresServer


@pytest.fixture(scope="session")
def postgres_server():
    server = PostgresServer()
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgres"])
def gallery_location(request, tmp_path):
    """A path or URL that contains no gallery yet."""
    if request.param == "sqlite":
        return tmp_path / "100% a galería?" / "gallery.db"
    return request.getfixturevalue("postgres_server").create_database()
