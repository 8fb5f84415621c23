"""Lookup of the client that holds a token, in the gallery's current list of clients."""

import asyncio
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from ridgelight.gallery.client_tokens import Client, compute_token_digest, list_clients
from ridgelight.gallery.repository import Gallery
from ridgelight.web.tokens import Tokens
from ridgelight_core.errors import RidgelightError

_REFRESH_TIMEOUT_S = 2.0


class ClientDirectory:
    """The clients of one station. It is not thread-safe: use the event loop.

    Each lookup reads the gallery, so a revocation takes effect at once. While the gallery fails or
    hangs, the last list applies, so that health and metrics stay readable.
    """

    def __init__(self, gallery: Gallery, tokens: Tokens, station_name: str) -> None:
        self._gallery = gallery
        self._tokens = tokens
        self._station_name = station_name
        self._executor = ThreadPoolExecutor(1, "clients")
        self._refresh: Future[None] | None = None
        self._stalled_refresh: Future[None] | None = None
        self._closed = threading.Event()
        self._client_by_digest = self._load_clients()

    async def find_client(self, token: str) -> Client | None:
        """Return the holder of `token`, who may be revoked, or None if it is unknown here."""
        # Requests share a read that has not begun. One that has may precede a revocation.
        if self._refresh is None or self._refresh.running() or self._refresh.done():
            self._refresh = self._executor.submit(self._refresh_clients)
        if self._stalled_refresh is None or self._stalled_refresh.done():
            refresh = self._refresh
            await asyncio.wait([asyncio.wrap_future(refresh)], timeout=_REFRESH_TIMEOUT_S)
            if not refresh.done():
                self._stalled_refresh = refresh
        # The time of a lookup by digest reveals nothing about a valid token.
        return self._client_by_digest.get(compute_token_digest(token))

    def close(self) -> None:
        """Stop the thread that reads the gallery."""
        self._closed.set()
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _refresh_clients(self) -> None:
        while not self._closed.is_set():
            start_s = time.monotonic()
            with suppress(RidgelightError, OSError):
                self._client_by_digest = self._load_clients()
                return
            # A slow failure is retried here, so that one outage delays requests only once.
            if time.monotonic() - start_s < _REFRESH_TIMEOUT_S:
                return

    def _load_clients(self) -> dict[str, Client]:
        return {
            client.digest or compute_token_digest(getattr(self._tokens, client.role)): client
            for client in list_clients(self._gallery)
            if client.station in (None, self._station_name)
        }
