import asyncio

import pytest
from fastapi import HTTPException

from ridgelight import Gallery
from ridgelight.web.authentication import MAX_INVALID_TOKEN_COUNT, TokenAuthenticator
from ridgelight.web.client_directory import ClientDirectory
from ridgelight.web.tokens import generate_tokens
from tests.support.live_station import create_client


def test_authenticate_token_outside_authorization_header_returns_401(server):
    token = server.tokens.operator
    invalid_headers = (b"Bearer " + token[:-1].encode(), b"Bearer \xe9\xff", b"Basic a", b"Bearer")
    with create_client(server, None) as api:
        assert api.get("/api/people", params={"token": token}).status_code == 401
        assert api.get("/api/people", headers={"Cookie": f"token={token}"}).status_code == 401
        for header in invalid_headers:
            assert api.get("/api/people", headers={"Authorization": header}).status_code == 401


def test_authenticate_token_repeated_failures_lock_out_only_unused_tokens(server):
    with (
        create_client(server, "door") as door,
        create_client(server) as operator,
        create_client(server, None) as anonymous,
    ):
        assert door.get("/api/health").status_code == 200
        responses = [
            anonymous.get(
                "/api/health", headers={"Authorization": "Bearer x", "X-Forwarded-For": str(index)}
            )
            for index in range(MAX_INVALID_TOKEN_COUNT + 1)
        ]
        status_codes = [response.status_code for response in responses]
        assert status_codes == [401] * MAX_INVALID_TOKEN_COUNT + [429]
        assert 0 < int(responses[-1].headers["Retry-After"]) <= 60
        assert operator.get("/api/health").status_code == 429
        assert door.get("/api/health").status_code == 200


def test_authenticate_token_lockout_expires_and_is_per_address():
    def get_role(token, address):
        return asyncio.run(authenticator.authenticate_token(token, address)).role

    tokens, now_s = generate_tokens(), 0
    with Gallery.temporary() as gallery:
        authenticator = TokenAuthenticator(ClientDirectory(gallery, tokens, "a"), lambda: now_s)
        for token in ["invalid"] * MAX_INVALID_TOKEN_COUNT + [tokens.kiosk]:
            with pytest.raises(HTTPException):
                get_role(token, "first-address")
        assert get_role(tokens.kiosk, "second-address") == "kiosk"
        now_s = 61
        assert get_role(tokens.kiosk, "first-address") == "kiosk"
