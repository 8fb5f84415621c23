"""Paths, snapshot comparison and a runner for the frozen documentation programs."""

import json
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")
SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
GALLERY_ID = "55487c9b18f9298643cc4a5e3c74340b"
RECORDING = "recordings/20270108T100833257149Z-55487c9b-c0b6"
PASSPHRASE = "release test passphrase"


def load_snapshot(name):
    return json.loads((SNAPSHOT_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def assert_names_retained(snapshot_name, actual):
    """Assert that ``actual``, a mapping of groups to names, is a superset of the snapshot."""
    missing = {
        group: sorted(set(names) - set(actual[group])) if group in actual else "entire group"
        for group, names in load_snapshot(snapshot_name).items()
    }
    assert {group: names for group, names in missing.items() if names} == {}


def collect_key_paths(value, prefix=""):
    """Return the dotted path of every key in a JSON value. Arrays add no path component."""
    paths = set()
    if isinstance(value, dict):
        for key, child in value.items():
            paths |= {prefix + key} | collect_key_paths(child, f"{prefix}{key}.")
    elif isinstance(value, list):
        for child in value:
            paths |= collect_key_paths(child, prefix)
    return paths


def read_program(name):
    return (FIXTURE_DIRECTORY / "programs" / f"{name}.txt").read_text(encoding="utf-8")


def run_program(name, replacements=None, **variables):
    """Execute a frozen program with ``variables`` as globals, and return its globals."""
    source = read_program(name)
    for old, new in (replacements or {}).items():
        assert old in source
        source = source.replace(old, new)
    exec(compile(source, f"{name}.txt", "exec"), variables)
    return variables
