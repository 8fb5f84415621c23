"""Fault injection: child processes enroll, record and delete until they crash.

It runs as a separate program, because forking the multithreaded pytest process is unsafe.
"""

import itertools
import os
import random
import resource
import signal
import sqlite3
import sys
import traceback
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
import sqlalchemy

from ridgelight import DeviceError, Gallery, Rig, Scan, Settings, Station, load_session
from ridgelight.recording.decision_record import DecisionRecord
from ridgelight.recording.session_store import SessionStore
from ridgelight_acquisition.session_io import read_manifest
from tests.support.palms import create_palm_roi, create_palm_rois

SCAN = Scan(
    np.random.default_rng(0).integers(0, 4096, (10, 128, 160), np.uint16), Rig.reference().binned(8)
)
FILE_SYSTEM_AUDIT_EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir"}
WRITE_FAILURE_EXIT_CODE = 4
# More than one iteration of the workload performs, so that every write is a crash point.
MAX_WRITES_BEFORE_KILL = 50
MAX_KILL_DELAY_S = 0.002


def run_workload(directory, first_seed, acknowledge):
    """Run until the process is killed or a write fails."""
    with Station(Gallery.open(directory / "gallery.db", create=True)) as station:
        gallery = station.gallery
        store = SessionStore(directory / "recordings", gallery)
        store.maintain()
        for seed in itertools.count(first_seed):
            name = f"person-{seed}"
            person_id = station.enroll(name, create_palm_rois(seed, 2)).person
            acknowledge(name, "enrolled")
            fields = {"version": "0", "settings": Settings(), "gallery": gallery.id, "revision": 0}
            record = DecisionRecord(action="enroll", claim=person_id, **fields)
            store.save(SCAN, record, datetime.now(UTC))
            acknowledge(name, "recorded")
            for person in gallery.people()[:-3]:
                acknowledge(person.name, "deleting")
                gallery.delete(person.name)
                acknowledge(person.name, "deleted")


def assert_consistent(directory, state_by_name):
    """Check the stored data against the last acknowledged state of each name."""
    recording_directory = directory / "recordings"
    with Station(Gallery.open(directory / "gallery.db", create=True)) as station:
        people = {person.name: person for person in station.gallery.people()}
        sessions = list(recording_directory.glob("2*"))
        recorded_ids = {read_manifest(session).decision["claim"] for session in sessions}
        for name, state in state_by_name.items():
            assert (name in people) == (state != "deleted") or state == "deleting", (name, state)
            assert state != "recorded" or people[name].id in recorded_ids, name
        for name, person in people.items():
            rois = [station.gallery.load_roi(sample.number) for sample in person.samples]
            assert len(rois) == 2, name
            assert station.identify(rois[1]).identity == name
        assert all(load_session(session).digest == SCAN.digest for session in sessions)
        SessionStore(recording_directory, station.gallery).maintain()
        remaining_sessions = [path for path in recording_directory.iterdir() if path.is_dir()]
        remaining_ids = {read_manifest(path).decision["claim"] for path in remaining_sessions}
        assert remaining_ids <= {person.id for person in people.values()}
    with closing(sqlite3.connect(directory / "gallery.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def run_child(directory, first_seed, inject_fault):
    """Fork a workload after `inject_fault()`. Return its exit code and acknowledged states."""
    read_descriptor, write_descriptor = os.pipe()

    def acknowledge(name, state):
        os.write(write_descriptor, f"{name} {state}\n".encode())

    if (pid := os.fork()) == 0:
        try:
            inject_fault()
            run_workload(directory, first_seed, acknowledge)
        except DeviceError, OSError:
            os._exit(WRITE_FAILURE_EXIT_CODE)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as pipe:
        state_by_name = dict(line.split() for line in pipe)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), state_by_name


def schedule_kill(write_index, delay_s):
    """Terminate this process `delay_s` after it starts the write `write_index`.

    The default action of SIGALRM runs no cleanup, and can interrupt SQLite inside a commit.
    """
    write_counter = itertools.count()

    def count_write(*_):
        if next(write_counter) == write_index:
            signal.setitimer(signal.ITIMER_REAL, delay_s)

    def count_statement(connection, cursor, statement, *_):
        if statement.startswith(("INSERT", "UPDATE", "DELETE", "\nCREATE")):
            count_write()

    def count_audit_event(event, _):
        if event in FILE_SYSTEM_AUDIT_EVENTS:
            count_write()

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", count_statement)
    sys.addaudithook(count_audit_event)


def run_kill_trials(directory, trial_count):
    """Return the number of acknowledgments that were checked."""
    rng, state_by_name, acknowledgment_count = random.Random(0), {}, 0
    for trial_index in range(trial_count):
        write_index = rng.randrange(MAX_WRITES_BEFORE_KILL)
        inject_fault = partial(schedule_kill, write_index, rng.uniform(1e-6, MAX_KILL_DELAY_S))
        exit_code, new_states = run_child(directory, 1000 * trial_index, inject_fault)
        assert exit_code == -signal.SIGALRM
        state_by_name |= new_states
        assert_consistent(directory, state_by_name)
        acknowledgment_count += len(new_states)
    return acknowledgment_count


def run_full_disk_trials(directory, trial_count):
    """Limit the file size, so that writes fail partway as on a full disk."""
    names = set()
    for trial_index, max_size in enumerate(np.geomspace(5e3, 6e5, trial_count, dtype=int).tolist()):
        trial_directory = directory / str(trial_index)
        inject_fault = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_size, max_size))
        exit_code, state_by_name = run_child(trial_directory, 0, inject_fault)
        assert exit_code == WRITE_FAILURE_EXIT_CODE
        assert_consistent(trial_directory, state_by_name)
        names |= state_by_name.keys()
    return len(names)


def main():
    fault, directory, trial_count = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    with Station(directory / "warmup.db") as station:  # Children inherit the compiled kernels.
        station.enroll("person-0", create_palm_rois(0))
        station.enroll("person-1", create_palm_roi(1))
    run_trials = {"kill": run_kill_trials, "full_disk": run_full_disk_trials}[fault]
    print(run_trials(directory, trial_count))


if __name__ == "__main__":
    main()
