"""The base class of validated settings and file schemas."""

import re
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from ridgelight_core.errors import InputError

_MAX_REPORTED_ERRORS = 3
_MESSAGE_BY_ERROR_TYPE = {
    "extra_forbidden": "unknown key; check its spelling and table",
    "missing": "missing",
    "model_type": "should be a table",
    "dict_type": "should be a table",
    "tuple_type": "should be a list",
    "too_short": "should have at least {min_length} items, not {actual_length}",
    "too_long": "should have at most {max_length} items, not {actual_length}",
}
# Pydantic adds the alternative of a union type to the location, as in ``constrained-float``.
_TYPE_NAME_PATTERN = re.compile(r"(constrained-\w+|[\w-]+\[.*\]|str|int|float|bool)")


class FrozenModel(BaseModel):
    """An immutable model that rejects unknown keys, so that a misspelled key is not ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, content: Any, origin: object) -> Self:
        """Validate `content`, or raise an `InputError` that names `origin` and the invalid keys."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise convert_validation_error(error, origin) from None


def convert_validation_error(error: ValidationError, origin: object) -> InputError:
    """Return a one-line `InputError` that names `origin` and the invalid keys of `error`."""
    causes = "; ".join(map(_format_error, error.errors()[:_MAX_REPORTED_ERRORS]))
    return InputError(f"{origin}: {causes}")


def _format_error(error: ErrorDetails) -> str:
    location = [str(part) for part in error["loc"]]
    if error["type"] != "extra_forbidden":
        location = [part for part in location if not _TYPE_NAME_PATTERN.fullmatch(part)]
    key = ".".join(location)
    key = key if key.isprintable() else repr(key)
    text = _MESSAGE_BY_ERROR_TYPE.get(error["type"], "").format_map(error.get("ctx", {}))
    text = text or error["msg"].removeprefix("Value error, ")
    if error["type"].startswith(("literal_error", "greater_than", "less_than")):
        text = f"{text.removeprefix('Input ')}, not {error['input']!r:.40}"
    return f"{key}: {text}" if key else text
