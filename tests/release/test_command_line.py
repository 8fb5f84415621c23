"""The commands, flags, JSON keys and exit statuses of 0.1.0 remain."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.release.helpers import (
    RECORDING,
    assert_names_retained,
    collect_key_paths,
    load_snapshot,
)
from tests.support.commands import run_command

pytestmark = pytest.mark.usefixtures("workspace")

# In execution order: later commands read the output of earlier ones.
JSON_COMMANDS = {
    "simulate": "simulate ears --trait ear --people 3 --samples 1",
    "evaluate": "evaluate ears --trait ear --method default,snd",
    "enroll": "enroll person-5 palm-4.npy",
    "verify": "verify Zoë palm-2.npy",
    "identify": "identify palm-2.npy",
    "capture": "capture scan --rig sim --person 1 --visit 0",
    "reconstruct": "reconstruct session --out result --no-mesh",
    "roi": "roi session --trait knuckle",
    "gates": "gates recordings",
    "thresholds": "thresholds --trait ear",
    "replay": "replay recordings",
    "collect": "collect study --rig sim --visits 2 --samples 1",
    "collect --missing": "collect study --missing",
    "calibrate --board": "calibrate --board board.pdf",
    "gallery list": "gallery list",
    "gallery info": "gallery info",
    "gallery history": "gallery history",
    "gallery rename": "gallery rename person-5 person-6",
    "gallery delete": "gallery delete person-6 --yes",
    "gallery backup": "gallery backup new.backup",
    "gallery restore": "gallery restore new.backup --gallery restored.db",
    "gallery import": "gallery import ears --trait ear --gallery imported.db",
}


def parse_help_flags(command):
    """Return the flags in the option column of ``--help``, excluding those in descriptions."""
    result = run_command(*command.split()[1:], "--help")
    assert result.status == 0, result
    text = re.sub(r"\x1b\[[0-9;]*m", "", result.stdout)
    assert f"Usage: {command} " in text
    rows = re.findall(r"^[│| *]{1,6}((?:--?[a-z][a-z-]*[ ,/]+)+)", text, re.MULTILINE)
    return set(re.findall(r"--?[a-z][a-z-]*", " ".join(rows)))


def test_help_release_commands_retain_flags():
    flags = {command: parse_help_flags(command) for command in load_snapshot("flags")}
    assert_names_retained("flags", flags)


def test_json_option_release_commands_retain_keys():
    keys = {}
    for name, command in JSON_COMMANDS.items():
        result = run_command(*command.split(), "--json")
        assert result.status == 0, (command, result)
        keys[name] = collect_key_paths(result.records)
    assert_names_retained("command_keys", keys)


def test_serve_json_option_retains_keys():
    # `serve` runs until it receives a signal, so it needs its own process.
    command = [sys.executable, "-m", "ridgelight", "serve", "--rig", "sim", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            record = json.loads(process.stdout.readline())
        finally:
            process.kill()
    assert_names_retained("serve_keys", {"serve": collect_key_paths(record)})


@pytest.mark.parametrize(("command", "expected"), load_snapshot("exit_statuses").items())
def test_main_documented_outcome_retains_exit_status(command, expected):
    np.save("flat.npy", np.zeros((128, 128), np.float32))
    rig = Path("rigs/palm.toml").read_text(encoding="utf-8")
    rig = rig.replace("[devices]\n", "[devices]\nreconnect_s = 0\n")
    rig = rig.replace("[devices.ring]\n", '[devices.ring]\nport = "absent-port"\n')
    rig = rig.replace("[devices.camera]\n", '[devices.camera]\ncti = "absent.cti"\n')
    Path("disconnected.toml").write_text(rig, encoding="utf-8")
    result = run_command(*command.split())
    assert result.status == expected, result


def test_main_documented_command_lines_return_documented_statuses():
    assert (
        run_command("simulate", "study", "--people", 2, "--samples", 1, "--binning", 4).status == 0
    )
    shutil.copytree(RECORDING, "FOLDER_OF_IMAGES", ignore=shutil.ignore_patterns("session.json"))
    for line in Path("programs/commands.txt").read_text(encoding="utf-8").splitlines():
        if arguments := shlex.split(line, comments=True):
            result = run_command(*arguments[1:])
            assert result.status == (1 if "exit status 1" in line else 0), (line, result)
    for output in ("result/mesh.ply", "report.html", "scores/summary.json", "board.pdf"):
        assert Path(output).stat().st_size > 0
