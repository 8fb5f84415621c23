"""The text form of a method: a name or ``module:attribute``, and optional parameters."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any

from ridgelight_core.errors import InputError

# Percent-encoded, a name of this length still fits the 255 bytes of a directory name.
_MAX_NAME_BYTES = 85
_SPECIFICATION_PATTERN = re.compile(r"(?P<target>[^()]*)(?:\((?P<parameters>.*)\))?", re.DOTALL)


def split_specifications(text: str) -> list[str]:
    """Split `text` at the commas outside parentheses."""
    specifications, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            specifications.append("")
        else:
            specifications[-1] += character
    return specifications


def parse_specification(text: str) -> tuple[str, dict[str, Any]]:
    """Return the target and the parameters of ``target(key=value, ...)``, whose values are TOML.

    The name of a built-in method is normalized to lower case and underscores.
    """
    try:
        if not (match := _SPECIFICATION_PATTERN.fullmatch(text.strip())):
            raise ValueError(text)
        (parameters,) = tomllib.loads(f"parameters = {{{match['parameters'] or ''}}}").values()
    except ValueError, RecursionError:
        raise InputError(
            f"cannot parse the method {text!r}",
            hint='write parameters as in TOML: snd(shift=[3, 3], label="narrow")',
        ) from None
    target = match["target"].strip()
    return target if ":" in target else target.lower().replace("-", "_"), parameters


def format_method_name(name: str, parameters: Mapping[str, Any], label: str | None) -> str:
    """Return `label`, or else `name` followed by any `parameters` in parentheses."""
    if label is not None and not (isinstance(label, str) and re.fullmatch(r"[^\W_][\w.-]*", label)):
        raise InputError(
            f"label must be a letter or digit, then letters, digits, _, . and -, not {label!r}"
        )
    if parameters:
        name = f"{name}({', '.join(_format_assignments(parameters))})"
    if len((label or name).encode()) > _MAX_NAME_BYTES:
        raise InputError(
            f"the method name {label or name!r} exceeds {_MAX_NAME_BYTES} bytes",
            hint='add a short label="..." to its parameters',
        )
    return label or name


def _format_assignments(parameters: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in parameters.items():
        if isinstance(value, Mapping):
            yield from _format_assignments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={json.dumps(value, default=_convert_to_builtin)}"


def _convert_to_builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
