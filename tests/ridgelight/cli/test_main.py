import io
import sys
from unittest import mock

import pytest
import typer

from ridgelight import DeviceError, Gallery, InputError, Retake
from ridgelight.cli.main import main
from ridgelight.cli.output import print_result
from tests.support.commands import run_command


@pytest.mark.parametrize(
    ("error", "expected_status"),
    [
        (InputError("cause"), 2),
        (PermissionError(13, "Permission denied"), 2),
        (Retake("blur", "hold still"), 3),
        (DeviceError("cause"), 4),
        (IndexError("cause"), 70),
        (MemoryError(), 70),
        (EOFError(), 70),
        (KeyboardInterrupt(), 130),
        (typer.Abort(), 130),
        (BrokenPipeError(32, "Broken pipe"), 141),
    ],
    ids=repr,
)
def test_main_exception_exits_with_status_of_its_type(error, expected_status):
    with mock.patch.object(Gallery, "open", side_effect=error):
        result = run_command("gallery", "list", "--gallery", "unused.db")
    assert result.status == expected_status
    assert ("Traceback" in result.stderr) == (expected_status == 70)


def test_main_import_failure_exits_with_internal_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "ridgelight.cli.app", None)
    result = run_command("--version")
    assert result.status == 70
    assert result.stderr.splitlines()[-1].startswith("error: internal error: ModuleNotFoundError")


def test_main_legacy_code_page_prints_utf_8(monkeypatch):
    stdout = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr("ridgelight.cli.app.run_app", lambda: print_result(False, {}, "Łukasz"))
    main()
    assert stdout.buffer.getvalue().decode().strip() == "Łukasz"
