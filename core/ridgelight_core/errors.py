"""The three public error types. Each package derives its specific errors from them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PARAMETER_PATTERN = re.compile(r"\{parameter(?::(\w+))?\}")


class RidgelightError(Exception):
    """Base class of every error that Ridgelight raises deliberately.

    Parameters
    ----------
    message : str
        The cause, in one line.
    hint : str, optional
        The remedy. ``{parameter}`` in it stands for the name of `parameter`, and
        ``{parameter:name}`` for that of another one.
    parameter : str, optional
        Python name of the argument or setting that the remedy concerns.
    """

    def __init__(
        self, message: str, *, hint: str | None = None, parameter: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.parameter = parameter

    def __str__(self) -> str:
        return self.format_message()

    def format_message(self, format_parameter: Callable[[str], str] = str) -> str:
        """Return the cause and the remedy, with `parameter` as an interface spells it."""
        if self.hint is None:
            return self.message

        def format_placeholder(match: re.Match[str]) -> str:
            name = match[1] or self.parameter
            return format_parameter(name) if name else ""

        return f"{self.message}; {_PARAMETER_PATTERN.sub(format_placeholder, self.hint)}"

    def add_context(self, context: object) -> None:
        """Prefix the message with `context`, such as the path of the file at fault."""
        self.message = f"{context}: {self.message}"


class InputError(RidgelightError):
    """A file, name or setting is invalid. No stored data has changed."""


class Retake(RidgelightError):
    """A sample failed a quality check.

    Parameters
    ----------
    gate : str
        Name of the failed check.
    advice : str
        Instruction for the person at the rig.
    """

    def __init__(self, gate: str, advice: str) -> None:
        super().__init__(advice)
        self.args = (gate, advice)  # Pickle passes these to __init__.
        self.gate = gate

    @property
    def advice(self) -> str:
        """Instruction for the person at the rig."""
        return self.message


class DeviceError(RidgelightError):
    """The camera, the LED ring or the database failed or is unreachable."""


@contextmanager
def add_input_context(path: object) -> Iterator[None]:
    """Prefix an `InputError` with `path`, and convert an `OSError` into such an error."""
    try:
        yield
    except InputError as error:
        error.add_context(path)
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
