"""Readers for small text files, bounded in size and nesting depth."""

import json
import tomllib
from pathlib import Path
from typing import Any

from ridgelight_core.errors import InputError, add_input_context
from ridgelight_core.limits import MAX_NESTING_DEPTH, MAX_TEXT_FILE_BYTES, validate_byte_count

_MAX_INTEGER_BITS = 128
_NESTING_MESSAGE = f"nesting exceeds the limit of {MAX_NESTING_DEPTH} levels"


def read_text(path: Path, errors: str = "strict") -> str:
    """Read UTF-8 text with an optional byte-order mark. `errors` is as in `bytes.decode`."""
    with add_input_context(path):
        try:
            return _read_bytes(path).decode("utf-8-sig", errors)
        except UnicodeDecodeError:
            raise InputError("not UTF-8 text", hint="save it as UTF-8") from None


def read_json(path: Path) -> Any:
    """Parse a JSON file, or raise an `InputError` that names `path`."""
    with add_input_context(path):
        try:
            return _validate_document(json.loads(_read_bytes(path)))
        except RecursionError:
            raise InputError(_NESTING_MESSAGE) from None
        except ValueError as error:
            raise InputError(f"not valid JSON: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file, or raise an `InputError` that names `path`."""
    text = read_text(path)
    with add_input_context(path):
        try:
            return _validate_document(tomllib.loads(text))
        except RecursionError:
            raise InputError(_NESTING_MESSAGE) from None
        except ValueError as error:
            raise InputError(f"not valid TOML: {error}") from None


def _read_bytes(path: Path) -> bytes:
    """Read with a bound instead of checking the size first, because a pipe has no size."""
    with path.open("rb") as file:
        content = file.read(MAX_TEXT_FILE_BYTES + 1)
    validate_byte_count(len(content), MAX_TEXT_FILE_BYTES)
    return content


def _validate_document[T](value: T, depth: int = 0) -> T:
    """Reject values that later validation could not traverse or print."""
    if depth > MAX_NESTING_DEPTH:
        raise InputError(_NESTING_MESSAGE)
    if isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
        raise InputError(f"an integer exceeds {_MAX_INTEGER_BITS} bits")
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _validate_document(child, depth + 1)
    return value
