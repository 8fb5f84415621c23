"""The file of the OSDP secure channel base key (SCBK)."""

import re
from pathlib import Path

from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError, add_input_context

KEY_SIZE = 16
# SCBK-D, which the standard publishes.
_DEFAULT_KEY = bytes(range(0x30, 0x40))


def load_osdp_key(path: Path) -> bytes | None:
    """Return the key in `path`, or None if the file does not exist."""
    if not path.exists():
        return None
    with add_input_context(path):
        digits = path.read_text(encoding="ascii", errors="replace").strip()
        if not re.fullmatch(f"[0-9a-fA-F]{{{2 * KEY_SIZE}}}", digits):
            raise InputError(f"expected an OSDP key of {2 * KEY_SIZE} hexadecimal digits")
        return _validate_key(bytes.fromhex(digits))


def save_osdp_key(path: Path, key: bytes) -> None:
    """Create or replace `path`, which only its owner can read."""
    with add_input_context(path):
        write_bytes_atomically(path, f"{_validate_key(key).hex()}\n".encode())


def _validate_key(key: bytes) -> bytes:
    if len(key) != KEY_SIZE or key == _DEFAULT_KEY:
        raise InputError(f"an OSDP key has {KEY_SIZE} bytes, and is not the public default key")
    return key
