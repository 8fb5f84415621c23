"""Runs the ``ridgelight`` command in this process and captures its output."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from ridgelight.cli.main import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run_command(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    status = 0
    with (
        mock.patch("sys.argv", ["ridgelight", *map(str, arguments)]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as system_exit:
            status = system_exit.code or 0
    return CommandResult(status, stdout.getvalue(), stderr.getvalue())


def assert_bad_input(result, *expected_phrases):
    """Assert exit status 2 and a one-line error that contains each of `expected_phrases`."""
    assert result.status == 2, result
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    for phrase in expected_phrases:
        assert phrase in result.stderr
