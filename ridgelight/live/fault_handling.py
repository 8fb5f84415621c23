"""Attribution of exceptions to a component, so that the live loop can report them and continue."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from ridgelight.live.models import Component, Fault
from ridgelight_core.errors import RidgelightError


class ComponentError(Exception):
    """An exception that has been attributed to a component. The original is its cause."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.cause)
        self.fault = fault


@contextmanager
def attribute_errors_to(component: Component) -> Iterator[None]:
    """Convert any exception in the block to a `ComponentError`; the innermost block wins.

    Exceptions other than `RidgelightError` and `OSError` are software defects. They are attributed
    to ``"station"``, whatever `component` is.
    """
    try:
        yield
    except ComponentError:
        raise
    except Exception as error:
        cause = str(error)
        if not isinstance(error, RidgelightError | OSError):
            component, cause = "station", f"unexpected {type(error).__name__}: see the log"
        raise ComponentError(Fault(part=component, cause=cause, time=datetime.now(UTC))) from error
