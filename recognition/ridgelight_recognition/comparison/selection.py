"""Selection of the comparator for a method name."""

import re
from typing import Any, get_args, get_protocol_members

from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.block_snd.comparator import BlockSndComparator
from ridgelight_recognition.comparison.single_stage import SingleStageComparator
from ridgelight_recognition.parameters import MethodName
from ridgelight_recognition.protocols import Comparator, StagedComparator

METHOD_NAMES: tuple[MethodName, ...] = get_args(MethodName)
DEFAULT_COMPARATOR: Comparator[Any] = BlockSndComparator()
"""The station's `Comparator`, for use in your own. Its scores are from 0 to 0.5."""


def validate_comparator(comparator: object) -> None:
    """Raise `InputError` unless `comparator` implements `Comparator` under a valid name."""
    if isinstance(comparator, type):
        raise InputError(f"{comparator.__name__} is a class, not a Comparator instance")
    if not isinstance(comparator, Comparator):
        missing_names = (
            name
            for name in get_protocol_members(Comparator)
            if getattr(comparator, name, None) is None
        )
        raise InputError(
            f"{type(comparator).__name__} is not a Comparator instance",
            hint=f"implement {', '.join(sorted(missing_names))}",
        )
    validate_comparator_name(name := comparator.name)
    # Under a built-in name, the built-in thresholds and stored templates would apply to it.
    if name in METHOD_NAMES and not isinstance(comparator, BlockSndComparator):
        raise InputError(f"the comparator name {name!r} is reserved for a built-in method")


def validate_comparator_name(name: object) -> None:
    """Raise `InputError` unless `name` can be a key in a gallery and the name of a directory."""
    if not isinstance(name, str) or not re.fullmatch(r"(?!\.+$)[\w.-]+", name):
        raise InputError(f"a comparator name must be letters, digits, _, . and -, not {name!r}")


def select_comparator(comparator: Comparator[Any], method: str) -> StagedComparator[Any]:
    """Return the variant of `comparator` that implements `method`, on the same templates.

    The method ``default`` selects `comparator` itself. The others need the default comparator.
    """
    if method not in METHOD_NAMES:
        raise InputError(f"unknown method {method!r}: choose {', '.join(METHOD_NAMES)}")
    if isinstance(comparator, BlockSndComparator):
        return BlockSndComparator(method, comparator.parameters)
    if method != "default":
        raise InputError(
            f"comparator {comparator.name!r} does not implement the method {method!r}",
            hint="set {parameter} to 'default'",
            parameter="method",
        )
    if isinstance(comparator, StagedComparator):
        return comparator
    return SingleStageComparator(comparator)


def get_score_name(comparator: Comparator[Any], method: str = "default") -> str:
    """Return the name of the score that `method` reports, which is the key of its thresholds."""
    return resolve_score_name(select_comparator(comparator, method).name)


def resolve_score_name(name: str) -> str:
    """Return the score name of a method or comparator: built-in ones share a score."""
    return "default" if name in METHOD_NAMES else name
