import re
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ridgelight import DeviceError, Gallery, InputError, Station, back_up, restore
from ridgelight.gallery import backup
from ridgelight.gallery.client_tokens import issue_token, list_clients, revoke_token
from tests.support.commands import assert_bad_input, run_command
from tests.support.palms import create_palm_roi, create_palm_rois, read_directory_tree

PASSPHRASE = "correct horse"
# The process kills itself at its last step before the commit, the write of the key.
KILLED_RESTORE_PROGRAM = """
import os, signal, sys
import ridgelight

def kill_on_key_access(event, args):
    if event == "os.rename" and str(args[1]).endswith(".key"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_on_key_access)
ridgelight.restore(*sys.argv[1:])
"""


@pytest.fixture
def gallery(tmp_path):
    with Station(tmp_path / "gallery.db") as station:
        for seed in (1, 2):
            station.enroll(f"person-{seed}", create_palm_rois(seed, 1))
        yield station.gallery


def execute_sql(tmp_path, statement):
    with closing(sqlite3.connect(tmp_path / "gallery.db", autocommit=True)) as connection:
        connection.execute(statement)


def test_back_up_success_adds_audit_event(gallery, tmp_path):
    back_up(gallery, tmp_path / "backup", PASSPHRASE)
    assert gallery.list_events()[0].kind == "backup"


@pytest.mark.parametrize("keep_tokens", [False, True])
def test_restore_token_revoked_after_backup_is_valid_only_if_kept(
    gallery, tmp_path, monkeypatch, keep_tokens
):
    issue_token(gallery, "reader", "door")
    back_up(gallery, tmp_path / "backup", PASSPHRASE)
    revoke_token(gallery, "reader")
    monkeypatch.setenv("RIDGELIGHT_PASSPHRASE", PASSPHRASE)
    options = ["--gallery", tmp_path / "restored.db", *["--keep-tokens"] * keep_tokens]
    result = run_command("gallery", "restore", tmp_path / "backup", *options)
    with Gallery.open(tmp_path / "restored.db") as restored:
        valid_names = [client.name for client in list_clients(restored) if not client.revoked]
    assert valid_names == ["operator", "kiosk", "door", *["reader"] * keep_tokens]
    assert ("revoked" in result.stderr) != keep_tokens


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [
        ("UPDATE regions SET content = zeroblob(99) WHERE sample = 2", "region of sample 2"),
        ("UPDATE templates SET content = 'text' WHERE sample = 1", "template of sample 1"),
        ("UPDATE samples SET trait = 'pall' WHERE id = 2", "trait of sample 2"),
        ("UPDATE templates SET content = x'00' WHERE sample = 1", "template of sample 1"),
        ("DELETE FROM regions WHERE sample = 1", "region of sample 1"),
        ("UPDATE people SET name = zeroblob(40)", "name of subject"),
        ("DELETE FROM people", "table samples"),
        ("INSERT INTO thresholds VALUES ('palm default', zeroblob(40))", "thresholds of palm"),
        ("UPDATE events SET detail = '{'", "table events"),
    ],
)
def test_back_up_corrupt_gallery_raises_and_writes_nothing(
    gallery, tmp_path, statement, expected_message
):
    execute_sql(tmp_path, statement)
    with pytest.raises(InputError, match=f"corrupt.*{expected_message}"):
        back_up(gallery, tmp_path / "backup", PASSPHRASE)
    assert [path.name for path in tmp_path.iterdir()] == ["gallery.db"]


def test_restore_corrupt_gallery_requires_allow_corrupt(gallery, tmp_path, monkeypatch):
    monkeypatch.setenv("RIDGELIGHT_PASSPHRASE", PASSPHRASE)
    execute_sql(tmp_path, "UPDATE regions SET content = zeroblob(99) WHERE sample = 2")
    for command, name in (("backup", "gallery.db"), ("restore", "new.db")):
        arguments = ("gallery", command, tmp_path / "backup", "--gallery", tmp_path / name)
        assert_bad_input(run_command(*arguments), "region of sample 2", "--allow-corrupt")
        assert not (tmp_path / "new.db").exists()
        assert run_command(*arguments, "--allow-corrupt").status == 0
    with Station(tmp_path / "new.db") as station:
        assert station.gallery.list_events()[0].detail == {"corrupt_records": 1}
        assert station.identify(create_palm_roi(1, 5)).identity == "person-1"


def test_back_up_concurrent_change_copies_new_revision(gallery, tmp_path, monkeypatch):
    copy_table, pending_names = backup._copy_table, ["person-2"]

    def copy_table_then_delete(source, target, table):
        copy_table(source, target, table)
        if table.name == "people" and pending_names:
            gallery.delete(pending_names.pop())

    monkeypatch.setattr(backup, "_copy_table", copy_table_then_delete)
    monkeypatch.setattr(backup, "_PAGE_ROW_COUNT", 1)
    back_up(gallery, tmp_path / "backup", PASSPHRASE)
    with restore(tmp_path / "backup", tmp_path / "new.db", PASSPHRASE) as restored:
        assert restored.people() == gallery.people()
        assert restored.list_events()[1:] == gallery.list_events()[1:]


def test_back_up_write_failure_names_backup_and_leaves_no_file(gallery, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(DeviceError, match=re.escape(str(tmp_path / "backup"))):
            back_up(gallery, tmp_path / "backup", PASSPHRASE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["gallery.db"]


def test_restore_truncated_backup_changes_nothing(gallery, tmp_path):
    back_up(gallery, tmp_path / "backup", PASSPHRASE)
    (tmp_path / "backup").write_bytes((tmp_path / "backup").read_bytes()[:-999])
    expected_files = read_directory_tree(tmp_path)
    with pytest.raises(InputError, match="corrupt"):
        restore(tmp_path / "backup", tmp_path / "new.db", PASSPHRASE)
    assert read_directory_tree(tmp_path) == expected_files


def test_restore_killed_leaves_no_snapshot_and_can_be_repeated(gallery, tmp_path):
    back_up(gallery, tmp_path / "backup", PASSPHRASE)
    arguments = (tmp_path / "backup", tmp_path / "new.db", PASSPHRASE)
    process = subprocess.run([sys.executable, "-c", KILLED_RESTORE_PROGRAM, *arguments])
    assert process.returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".partial-*")) == []
    assert not Gallery.exists(tmp_path / "new.db")
    with restore(*arguments) as restored:
        assert restored.people() == gallery.people()
