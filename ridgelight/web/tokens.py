"""A station's first tokens, stored beside the gallery's key so that they survive a restart."""

import secrets
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ridgelight.gallery.client_tokens import FILE_ROLES
from ridgelight.gallery.key_files import get_key_path
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.models import FrozenModel
from ridgelight_core.text_io import read_json

_Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{32,200}$", repr=False)]


class Tokens(FrozenModel):
    """The content of a tokens file."""

    format: Literal[1] = 1
    operator: _Token
    kiosk: _Token
    door: _Token

    @model_validator(mode="after")
    def _validate_uniqueness(self) -> Self:
        if len({getattr(self, role) for role in FILE_ROLES}) < len(FILE_ROLES):
            raise ValueError("each role requires a distinct token")
        return self


def get_tokens_path(gallery_id: str) -> Path:
    """Return the path of the tokens file of a gallery."""
    return get_key_path(gallery_id).with_suffix(".tokens")


def generate_tokens() -> Tokens:
    """Return a random 256-bit token for each role."""
    return Tokens.model_validate({role: secrets.token_urlsafe(32) for role in FILE_ROLES})


def load_or_create_tokens(path: Path) -> Tokens:
    """Read the tokens file `path`, which is created if it is missing but never replaced."""
    if not path.exists():
        write_bytes_atomically(path, f"{generate_tokens().model_dump_json(indent=1)}\n".encode())
    try:
        return Tokens.parse(read_json(path), path)
    except InputError as error:
        error.hint = "delete the file to generate new tokens"
        raise
