"""Entry point of the ``ridgelight`` command: maps exceptions to exit statuses."""

import atexit
import gc
import io
import sys
import traceback

from ridgelight.cli.exit_status import ExitStatus, get_exit_status
from ridgelight.cli.output import print_error
from ridgelight_core.errors import RidgelightError


def main() -> None:
    """Run the command in ``sys.argv`` and exit. No exception gives the status of a non-match."""
    # Collecting Numba's objects at exit would take a third of a short command's run time.
    atexit.register(gc.freeze)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # On Windows, a pipe has a legacy code page.
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        from ridgelight.cli.app import run_app  # Inside the block: an import can fail too.

        run_app()
    except RidgelightError as error:
        print_error(error)
        sys.exit(get_exit_status(error))
    except OSError as error:
        cause = error.strerror or error
        print_error(f"{error.filename}: {cause}" if error.filename else cause)
        sys.exit(ExitStatus.BAD_INPUT)
    except Exception as error:
        traceback.print_exc()
        print_error(f"internal error: {error!r}")
        sys.exit(ExitStatus.INTERNAL_ERROR)
