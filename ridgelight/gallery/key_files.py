"""The files that contain gallery keys, and their replacement after a rotation.

A rotation writes the new key to ``NAME.next``, commits, and then replaces ``NAME.key``. The key
check value in the database selects between them, so a crash at any point loses nothing.
"""

import os
import secrets
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from platformdirs import user_config_path

from ridgelight.gallery.encryption import EncryptionKey
from ridgelight_core.atomic_write import write_bytes_atomically
from ridgelight_core.errors import InputError
from ridgelight_core.path_validation import validate_writable_directory

HANDOVER_ASSOCIATED_DATA = "next key"

_LOCK_TIMEOUT_S = 30


def get_key_path(key_name: str) -> Path:
    """Return the path of a key file. `key_name` is the gallery's ID, except in a restored copy."""
    directory = os.environ.get("RIDGELIGHT_KEYS") or user_config_path("ridgelight") / "keys"
    return Path(directory).expanduser().absolute() / f"{key_name}.key"


def create_key_file(gallery_id: str, key: EncryptionKey) -> str:
    """Write `key` to a new file and return its key name.

    A restored copy never shares the original's file, which a rotation of either would replace.
    """
    key_name = gallery_id
    while get_key_path(key_name).exists():
        key_name = f"{gallery_id}-{secrets.token_hex(4)}"
    path = get_key_path(key_name)
    validate_writable_directory(path.parent)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _write_key(path, key)
    return key_name


def stage_next_key(key_name: str, current_key: EncryptionKey, next_key: EncryptionKey) -> None:
    """Store `next_key` durably, before the transaction that makes it the gallery's key commits."""
    path = get_key_path(key_name)
    with _lock_key_file(path):
        if _read_key(path) != current_key:  # After a crash, it may exist only as the staged key.
            _write_key(path, current_key)
        _write_key(path.with_suffix(".next"), next_key)


def load_key(
    gallery_id: str, key_name: str, check_value: bytes, handovers: Mapping[bytes, bytes]
) -> EncryptionKey:
    """Return the key that has `check_value`, and make its file overwrite any predecessor.

    Parameters
    ----------
    gallery_id, key_name : str
        The names of the files to try.
    check_value : bytes
        The key check value that the gallery stores.
    handovers : mapping of bytes to bytes
        Each key encrypted with its predecessor, by the predecessor's check value.

    Raises
    ------
    InputError
        If no file contains the key or a predecessor of it.
    """
    path = get_key_path(key_name)
    staged_path = path.with_suffix(".next")
    # The staged key is read first: a concurrent process may rename it to `path`.
    candidate_paths = (staged_path, path, get_key_path(gallery_id))
    stored_keys = {candidate: _read_key(candidate) for candidate in candidate_paths}
    for source_path, stored_key in stored_keys.items():
        if stored_key and (key := _follow_handovers(stored_key, check_value, handovers)):
            if source_path == staged_path or key is not stored_key:
                # With a read-only directory, each process derives the key again.
                with suppress(OSError), _lock_key_file(path):
                    # A later rotation may have changed the files since they were read.
                    if all(_read_key(item) == stored_keys[item] for item in (staged_path, path)):
                        if source_path == staged_path:
                            staged_path.replace(path)
                        if key is not stored_key:
                            _write_key(path, key)
            return key
    source = f"to {path} from the machine that created the gallery or last rotated its key"
    if any(stored_keys.values()):
        raise InputError(f"{path} is the wrong key for this gallery", hint=f"copy the key {source}")
    raise InputError(
        "the gallery's key is missing",
        hint=f"copy it {source}, set RIDGELIGHT_KEYS to its directory, or restore a backup",
    )


def list_other_key_files(gallery_id: str, key_name: str) -> list[Path]:
    """Return the key files of the gallery's other copies on this machine."""
    path = get_key_path(key_name)
    return sorted(set(path.parent.glob(f"{gallery_id}*.key")) - {path})


def _follow_handovers(
    key: EncryptionKey, check_value: bytes, handovers: Mapping[bytes, bytes]
) -> EncryptionKey | None:
    while key.check_value != check_value:
        if key.check_value not in handovers:
            return None
        key = EncryptionKey(key.decrypt(handovers[key.check_value], HANDOVER_ASSOCIATED_DATA))
    return key


def _lock_key_file(path: Path) -> AbstractContextManager[object]:
    from filelock import FileLock  # Deferred: only a change of the key needs it.

    return FileLock(path.with_suffix(".lock"), timeout=_LOCK_TIMEOUT_S, mode=0o600)


def _read_key(path: Path) -> EncryptionKey | None:
    try:
        return EncryptionKey(bytes.fromhex(path.read_text(encoding="ascii")))
    except FileNotFoundError:
        return None
    except ValueError:
        raise InputError(f"{path} is corrupt: expected a hexadecimal key") from None


def _write_key(path: Path, key: EncryptionKey) -> None:
    write_bytes_atomically(path, f"{key.secret.hex()}\n".encode())
