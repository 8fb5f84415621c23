import asyncio
import threading
from contextlib import closing

import pytest

from ridgelight import Gallery, InputError, issue_token, revoke_token
from ridgelight.web import client_directory
from ridgelight.web.client_directory import ClientDirectory
from ridgelight.web.tokens import generate_tokens
from tests.support.galleries import flip_bit
from tests.support.live_station import create_client


def test_find_client_revocation_affects_one_token(server, station, api):
    gallery = station.gallery
    tokens = [
        issue_token(gallery, "first", "operator"),
        issue_token(gallery, "second", "operator"),
        issue_token(gallery, "elsewhere", "operator", station="another station"),
        server.tokens.door,
        server.tokens.kiosk,
    ]

    def list_client_names():
        headers = [{"Authorization": f"Bearer {token}"} for token in tokens]
        return [api.get("/api/session", headers=item).json().get("client") for item in headers]

    assert list_client_names() == ["first", "second", None, "door", "kiosk"]
    with pytest.raises(InputError, match="revoke it first"):
        issue_token(gallery, "first", "door")
    revoke_token(gallery, "first")
    revoke_token(gallery, "door")
    assert list_client_names() == [None, "second", None, None, "kiosk"]
    new_token = issue_token(gallery, "first", "operator")
    flip_bit(gallery, "tokens", "content", "name = 'door'")
    assert list_client_names() == [None, "second", None, None, "kiosk"]
    with create_client(server, token=new_token) as client:
        client.post("/api/claims", json={"name": "nobody"})
    assert gallery.list_events(1)[0].actor == "first"


def test_find_client_hung_gallery_uses_last_list(monkeypatch):
    tokens, released = generate_tokens(), threading.Event()
    with (
        Gallery.temporary() as gallery,
        closing(ClientDirectory(gallery, tokens, "a")) as directory,
    ):
        monkeypatch.setattr(client_directory, "_REFRESH_TIMEOUT_S", 0.01)
        monkeypatch.setattr(client_directory, "list_clients", lambda _: released.wait() and [])
        try:
            assert asyncio.run(directory.find_client(tokens.door)).role == "door"
        finally:
            released.set()
