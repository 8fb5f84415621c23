import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ridgelight.cli.app import build_command
from ridgelight.cli.output import format_flag
from tests.support.commands import run_command

PROJECT_ROOT = Path(__file__).parents[3]
# Only errors about a user-defined comparator name these, and no command can select one.
PYTHON_ONLY_PARAMETERS = {"thresholds"}


def collect_flags(command):
    flags = {flag for parameter in command.params for flag in parameter.opts}
    return flags.union(*map(collect_flags, getattr(command, "commands", {}).values()))


def collect_error_parameters():
    """Return each string literal that the source passes as ``parameter=``."""
    paths = [*PROJECT_ROOT.glob("ridgelight/**/*.py"), *PROJECT_ROOT.glob("*/ridgelight_*/**/*.py")]
    return {
        node.value.value
        for path in paths
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.keyword)
        and node.arg == "parameter"
        and isinstance(node.value, ast.Constant)
    }


def test_format_flag_each_error_parameter_returns_existing_flag():
    parameters, flags = collect_error_parameters(), collect_flags(build_command())
    assert "scheduler" in parameters
    unmapped = {parameter for parameter in parameters if format_flag(parameter) not in flags}
    assert unmapped <= PYTHON_ONLY_PARAMETERS


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "ridgelight", "--help"]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = set(re.findall(r"\| +(\w+)$", import_log, re.MULTILINE))
    assert "typer" in modules
    assert not modules & {"numpy", "numba", "cv2", "pydantic", "sqlalchemy", "fastapi"}


@pytest.mark.parametrize("command", [[], ["identify"], ["gallery", "delete"]])
def test_help_boolean_flag_shows_no_metavar(command):
    result = run_command(*command, "-h")
    assert result.status == 0 and "Show this message" in result.stdout
    assert "bool" not in result.stdout.lower()
