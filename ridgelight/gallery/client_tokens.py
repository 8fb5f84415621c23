"""Tokens of named API clients. The gallery stores their digests, so all its stations share them."""

import hashlib
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, get_args

from sqlalchemy import delete, insert, select

from ridgelight.gallery import audit_log
from ridgelight.gallery.attribution import RIG_ACTOR, validate_identifier
from ridgelight.gallery.encrypted_database import GalleryTransaction
from ridgelight.gallery.errors import GalleryCorruptError
from ridgelight.gallery.repository import Gallery
from ridgelight.gallery.schema import tokens
from ridgelight_core.errors import InputError
from ridgelight_core.models import FrozenModel

Role = Literal["operator", "kiosk", "door", "monitor"]
ROLES: tuple[Role, ...] = get_args(Role)
FILE_ROLES: tuple[Role, ...] = ("operator", "kiosk", "door")
"""The roles in a station's tokens file. The client name of each of these tokens is its role."""


class Client(FrozenModel):
    """The holder of one token.

    Attributes
    ----------
    name : str
        The actor of the client's audit events.
    role : {"operator", "kiosk", "door", "monitor"}
        Selects the routes that the client may call.
    station : str or None
        The only station that accepts the token, or None for all.
    digest : str or None
        SHA-256 of the token. None for a token in a station's tokens file.
    issued, revoked : datetime or None
        The times of issue and of revocation.
    """

    name: str
    role: Role
    station: str | None = None
    digest: str | None = None
    issued: datetime | None = None
    revoked: datetime | None = None


def compute_token_digest(token: str) -> str:
    """Return the digest of `token`. It has 256 random bits, so it needs no key stretching."""
    return hashlib.sha256(token.encode()).hexdigest()


def issue_token(gallery: Gallery, name: str, role: Role, *, station: str | None = None) -> str:
    """Return a new token for the client `name`. It cannot be read back later.

    Parameters
    ----------
    gallery : Gallery
        Every station of this gallery accepts the token from its next request.
    name : str
        A new name, or that of a revoked client.
    role : {"operator", "kiosk", "door", "monitor"}
        The routes that the client may call.
    station : str, optional
        Limits the token to the station with this name.

    Raises
    ------
    InputError
        If an argument is invalid, or `name` has a valid token.
    """
    if validate_identifier(name, "client name") in (*FILE_ROLES, RIG_ACTOR):
        raise InputError(f"the client name {name!r} is reserved")
    if station is not None:
        validate_identifier(station, "station name")
    token = secrets.token_urlsafe(32)
    fields = {"digest": compute_token_digest(token), "issued": datetime.now(UTC)}
    client = Client.parse({"name": name, "role": role, "station": station, **fields}, "token")
    with gallery.begin_write() as transaction:
        if (existing := _select_clients(transaction).get(name)) and not existing.revoked:
            raise InputError(f"the client {name!r} has a token", hint="revoke it first")
        _store_client(transaction, client, "token_issued")
    return token


def revoke_token(gallery: Gallery, name: str) -> None:
    """Revoke the token of the client `name` at every station, and end its event streams.

    ``operator``, ``kiosk`` and ``door`` revoke that token of every tokens file, permanently.
    """
    with gallery.begin_write() as transaction:
        if (client := _select_clients(transaction).get(name)) is None:
            raise InputError(f"unknown client: no token was issued to {name!r}")
        if not client.revoked:
            revoked_client = client.model_copy(update={"revoked": datetime.now(UTC)})
            _store_client(transaction, revoked_client, "token_revoked")


def list_clients(gallery: Gallery) -> list[Client]:
    """Return the clients of the tokens file, and then the named ones, including the revoked."""
    with gallery.begin_read() as transaction:
        return list(_select_clients(transaction).values())


def _select_clients(transaction: GalleryTransaction) -> dict[str, Client]:
    clients: dict[str, Client] = {role: Client(name=role, role=role) for role in FILE_ROLES}
    for name, ciphertext in transaction.connection.execute(select(tokens).order_by("name")).all():
        clients.pop(name, None)  # A corrupt revocation must not validate a token again.
        with suppress(GalleryCorruptError):
            content = transaction.key.decrypt(ciphertext, f"token {name}")
            clients[name] = Client.model_validate_json(content)
    return clients


def _store_client(transaction: GalleryTransaction, client: Client, event_kind: str) -> None:
    # Encrypted, so that write access to the database alone cannot create an operator.
    content = transaction.key.encrypt(client.model_dump_json().encode(), f"token {client.name}")
    connection = transaction.connection
    connection.execute(delete(tokens).filter_by(name=client.name))
    connection.execute(insert(tokens), {"name": client.name, "content": content})
    detail = {"client": client.name, "role": client.role}
    audit_log.insert_event(connection, event_kind, detail=detail)
