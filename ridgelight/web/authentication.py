"""Bearer-token authentication, with a lockout for each client address."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from fastapi import HTTPException

from ridgelight.gallery.client_tokens import Client
from ridgelight.live.rate_limiter import FailureRateLimiter
from ridgelight.web.client_directory import ClientDirectory

MAX_INVALID_TOKEN_COUNT = 10
_FAILURE_WINDOW_S = 60.0
_LOCKOUT_S = 60.0
_MAX_ADDRESS_COUNT = 4096
_CHALLENGE_HEADERS = {"WWW-Authenticate": "Bearer"}


@dataclass
class _AddressState:
    rate_limiter: FailureRateLimiter = field(
        default_factory=lambda: FailureRateLimiter(
            MAX_INVALID_TOKEN_COUNT, _FAILURE_WINDOW_S, _LOCKOUT_S
        )
    )
    authenticated_names: set[str] = field(default_factory=set)


class TokenAuthenticator:
    """Maps tokens to clients and limits guessing. It is not thread-safe: use the event loop."""

    def __init__(
        self, directory: ClientDirectory, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._directory = directory
        self._clock = clock
        self._addresses: dict[str, _AddressState] = {}

    async def authenticate_token(self, token: str | None, client_address: str) -> Client:
        """Return the holder of `token`, or raise `HTTPException` with status 401 or 429."""
        if not token:
            detail = "missing token; send it as 'Authorization: Bearer TOKEN'"
            raise HTTPException(401, detail, _CHALLENGE_HEADERS)
        client = await self._directory.find_client(token)
        state, now_s = self._get_address_state(client_address), self._clock()
        # It is not a guess, so a revoked client's retries do not count against its address.
        if client and client.revoked:
            raise HTTPException(401, "revoked token", _CHALLENGE_HEADERS)
        lockout_s = math.ceil(state.rate_limiter.get_remaining_lockout_s(now_s))
        # A token that this address has already used is exempt. Otherwise a kiosk with an outdated
        # token could lock out the door controller that shares its address.
        if lockout_s and not (client and client.name in state.authenticated_names):
            detail = f"too many invalid tokens; retry after {lockout_s} s"
            raise HTTPException(429, detail, {"Retry-After": str(lockout_s)})
        if client is None:
            state.rate_limiter.register_failure(now_s)
            raise HTTPException(401, "invalid token", _CHALLENGE_HEADERS)
        state.authenticated_names.add(client.name)
        return client

    def _get_address_state(self, address: str) -> _AddressState:
        """Look up or create the state, and evict the least recently used one when full."""
        self._addresses[address] = state = self._addresses.pop(address, None) or _AddressState()
        if len(self._addresses) > _MAX_ADDRESS_COUNT:
            del self._addresses[next(iter(self._addresses))]
        return state
