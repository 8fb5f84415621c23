"""The station and the actor to which audit events are attributed."""

import getpass
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ridgelight_core.errors import InputError

RIG_ACTOR = "rig"
"""The actor of a presentation that no client requested."""

# The first character excludes flags and spreadsheet formulas; no colon excludes local actors.
_IDENTIFIER = re.compile(r"\w(?:[\w.@ -]{0,62}[\w.])?")


class Attribution(NamedTuple):
    """The names of a station and of the client or local user who acts at it."""

    station: str
    actor: str


_current_attribution: ContextVar[Attribution] = ContextVar("attribution")


def validate_identifier(name: str, label: str) -> str:
    """Return the station or client name `name`, or raise an `InputError` that contains `label`."""
    if not _IDENTIFIER.fullmatch(name):
        raise InputError(
            f"invalid {label} {name!r:.80}",
            hint="use 1 to 64 letters, digits, spaces and '_.@-', with a letter or digit first",
        )
    return name


def resolve_station_name(name: str | None = None) -> str:
    """Return `name`, or else ``RIDGELIGHT_STATION``, or else the host name."""
    if name is None:
        name = os.environ.get("RIDGELIGHT_STATION") or None
    return socket.gethostname() if name is None else validate_identifier(name, "station name")


def get_attribution() -> Attribution:
    """Return the attribution of this thread or task; by default, this machine and its user."""
    return _current_attribution.get(None) or Attribution(resolve_station_name(), _get_local_actor())


@contextmanager
def attribute_events_to(station: str, actor: str) -> Iterator[None]:
    """Attribute the events that this thread or task logs in the block."""
    reset_token = _current_attribution.set(Attribution(station, actor))
    try:
        yield
    finally:
        _current_attribution.reset(reset_token)


def _get_local_actor() -> str:
    try:
        return f"local:{getpass.getuser()}"
    except OSError:  # A container's user ID may have no name.
        return "local:"
