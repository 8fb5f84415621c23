"""Exit statuses of the ``ridgelight`` command."""

from enum import IntEnum

from ridgelight_core.errors import DeviceError, Retake, RidgelightError


class ExitStatus(IntEnum):
    """The statuses that ``docs/commands.md`` lists. Of several results, the highest is returned."""

    SUCCESS = 0
    NO_MATCH = 1
    BAD_INPUT = 2
    RETAKE = 3
    DEVICE_FAULT = 4
    INTERNAL_ERROR = 70  # EX_SOFTWARE in sysexits.h.
    INTERRUPTED = 130  # 128 + SIGINT, as a shell reports it.
    BROKEN_PIPE = 141  # 128 + SIGPIPE.


def get_exit_status(error: RidgelightError) -> ExitStatus:
    """Return the status that reports `error`."""
    match error:
        case Retake():
            return ExitStatus.RETAKE
        case DeviceError():
            return ExitStatus.DEVICE_FAULT
    return ExitStatus.BAD_INPUT
