"""The Typer application and its table of commands."""

import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ridgelight import __version__
from ridgelight.cli.exit_status import ExitStatus

_CONTEXT_SETTINGS: dict[str, Any] = {"help_option_names": ["--help", "-h"]}
# In the order of --help. The name of a module consists of the names of its commands.
_COMMAND_MODULES = (
    "demo",
    "simulate",
    "enroll",
    "verify_identify",
    "capture",
    "reconstruct",
    "roi",
    "design",
    "firmware",
    "doctor",
    "calibrate",
    "gates",
    "thresholds",
    "collect",
    "evaluate",
    "replay",
    "serve",
    "gallery",
    "token",
)


class _RootGroup(TyperGroup):
    """Intercepts the exceptions that Typer would report with status 1, which means no match."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.Abort:
            raise typer.Exit(ExitStatus.INTERRUPTED) from None
        except BrokenPipeError:
            raise typer.Exit(ExitStatus.BROKEN_PIPE) from None
        except EOFError as error:
            raise RuntimeError("unexpected end of file") from error


def build_command(command_name: str = "") -> Any:
    """Return the root command with the subcommand `command_name` or, if it is unknown, with all."""
    module_names = [name for name in _COMMAND_MODULES if command_name in name.split("_")]
    app = typer.Typer(
        cls=_RootGroup,
        callback=_declare_root_options,
        no_args_is_help=True,
        add_completion=False,
        context_settings=_CONTEXT_SETTINGS,
    )
    for module_name in module_names or _COMMAND_MODULES:
        import_module(f"ridgelight.cli.commands.{module_name}").register_commands(app)
    command = typer.main.get_command(app)
    _clear_flag_metavars(command)
    return command


def run_app() -> None:
    """Run the command in ``sys.argv``. Ends with `SystemExit` unless the command raises."""
    build_command(*sys.argv[1:2])(prog_name="ridgelight")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


def _declare_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Recognize people by the 3D relief of their hands.

    Exit status: 0 success or match, 1 no match, 2 bad input, 3 retake,
    4 device fault, 70 internal error.
    """


def _clear_flag_metavars(command: Any) -> None:
    """Prevent ``--json <bool>`` in the help, which suggests that the flag takes a value."""
    for parameter in command.get_params(typer.Context(command, **_CONTEXT_SETTINGS)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _clear_flag_metavars(subcommand)
