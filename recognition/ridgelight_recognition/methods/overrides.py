"""Changes to the parameters of a built-in method."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ridgelight_core.errors import InputError
from ridgelight_core.models import convert_validation_error

Overrides = Mapping[str, Any]


def apply_overrides[T](defaults: T, overrides: Overrides) -> T:
    """Return a validated copy of the dataclass or model `defaults`, with `overrides` applied.

    A mapping as the value of a nested model changes only the fields that it names.
    """
    if not overrides:
        return defaults
    adapter = TypeAdapter(type(defaults))
    try:
        return adapter.validate_python(_merge_values(adapter.dump_python(defaults), overrides))
    except ValidationError as error:
        raise convert_validation_error(error, "invalid parameter") from None


def _merge_values(values: dict[str, Any], overrides: Overrides, prefix: str = "") -> dict[str, Any]:
    for key, value in overrides.items():
        if key not in values:
            raise InputError(f"unknown parameter '{prefix}{key}': choose {', '.join(values)}")
        is_nested = isinstance(values[key], dict) and isinstance(value, Mapping)
        values[key] = _merge_values(values[key], value, f"{prefix}{key}.") if is_nested else value
    return values
