"""Validation of credential numbers, by which a door controller knows people."""

import re

from ridgelight_core.errors import InputError

_MAX_BIT_COUNT = 64


def parse_credential(credential: int | str) -> int:
    """Return `credential` as an integer, or raise an `InputError` that does not quote it."""
    digits = str(credential).strip()
    if not re.fullmatch(r"[0-9]{1,32}", digits) or int(digits).bit_length() > _MAX_BIT_COUNT:
        raise InputError(f"a credential is a decimal number of at most {_MAX_BIT_COUNT} bits")
    return int(digits)
