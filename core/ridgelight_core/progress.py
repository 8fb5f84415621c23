"""Progress reporting for long jobs, independent of the user interface."""

from collections.abc import Iterable
from typing import Protocol


class Progress(Protocol):
    """A wrapper around an iterable that reports each item as it is consumed."""

    def __call__[T](self, items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
        """Yield `items` under `label`. `total` is their count, if they have no length."""


def ignore_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Return `items` without reporting progress."""
    return items
