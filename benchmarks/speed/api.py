"""Latency of each API route at two gallery sizes, and the CPU usage of an idle station.

The target is at most linear scaling: 10 times the latency for 10 times the subjects.
"""

import io
import itertools
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import httpx
import numpy as np

import ridgelight
from benchmarks.galleries import FIRST_GALLERY_SUBJECT, create_gallery, create_scratch_directory
from benchmarks.measurement import Row, freeze_heap, measure_time
from ridgelight.gallery.audit_log import insert_event
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import render_scan
from ridgelight_sim.synthetic_roi import cut_depth
from tests.support.live_station import create_client, wait_until

SUBJECT_COUNT = 200
EVENTS_PER_SUBJECT = 10
IDLE_DURATION_S = 4


def measure_rows() -> Iterator[Row]:
    with create_scratch_directory() as directory:
        scan = render_scan(ridgelight.Rig.reference(), Presentation(person=7))
        ridgelight.save_session(scan, directory / "session")
        archive_path = shutil.make_archive(str(directory / "scan"), "zip", directory / "session")
        small_durations_s, large_durations_s = (
            measure_server(directory, subject_count, Path(archive_path).read_bytes())
            for subject_count in (SUBJECT_COUNT, 10 * SUBJECT_COUNT)
        )
    workload = "Idle station: CPU time per second, simulated camera included"
    yield Row(workload, large_durations_s.pop("idle"), "one core", 1)
    for name, duration_s in large_durations_s.items():
        yield Row(
            f"API {name}, {10 * SUBJECT_COUNT:,} people",
            duration_s,
            f"10 x the time for {SUBJECT_COUNT}",
            10 * small_durations_s[name],
            target_speedup=1,
        )


def measure_server(directory: Path, subject_count: int, archive: bytes) -> dict[str, float]:
    """Return the duration of each operation in seconds, by name."""
    path = directory / f"{subject_count}.db"
    with (
        create_gallery(path, subject_count, 1) as gallery,
        gallery.database.begin_write() as connection,
    ):
        for person in gallery.people() * EVENTS_PER_SUBJECT:
            insert_event(connection, "identify", person.id, {"decision": "match", "score": 0.3})
    start_s, address = time.perf_counter(), ridgelight.Address(port=0)
    with (
        ridgelight.serve("sim", path, address=address, after_warm_up=freeze_heap) as server,
        create_client(server) as api,
    ):
        wait_until(lambda: server.controller.status.phase == "ready")
        durations_s = {"start until ready": time.perf_counter() - start_s}
        start_cpu_s = time.process_time()
        time.sleep(IDLE_DURATION_S)
        durations_s["idle"] = (time.process_time() - start_cpu_s) / IDLE_DURATION_S
        for name, operation in iter_operations(api, archive):
            durations_s[name] = measure_time(operation, 5)
    return durations_s


def iter_operations(
    api: httpx.Client, archive: bytes
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield named operations. Each must run before the next is requested."""
    counter = itertools.count(100)
    person_ids: list[str] = []

    def send_request(method, path, **options):
        return api.request(method, f"/api/{path}", **options).raise_for_status()

    def read_first_event(path):
        with api.stream("GET", f"/api/{path}") as response:
            next(response.raise_for_status().iter_lines())

    def encode_roi_upload(subject, pose_seed=0):
        np.save(buffer := io.BytesIO(), cut_depth("palm", subject, pose_seed))
        return {"file": ("palm.npy", buffer.getvalue())}

    def enroll_person():
        subject = next(counter)
        files, form = encode_roi_upload(subject), {"name": f"new-{subject}"}
        person_ids.append(send_post("uploads/enroll", files=files, data=form).json()["person"])

    def rename_person():
        send_request("PATCH", f"people/{person_ids[0]}", json={"name": f"renamed-{next(counter)}"})

    def rename_and_list_people():
        rename_person()
        send_get("people")

    def start_and_cancel_enrollment():
        send_post("enrolment", json={"name": "guided"})
        send_request("DELETE", "enrolment")

    send_get, send_post = partial(send_request, "GET"), partial(send_request, "POST")
    roi_files = encode_roi_upload(FIRST_GALLERY_SUBJECT, 1)
    session_files = {"file": ("scan.zip", archive)}
    claim = {"name": f"person-{FIRST_GALLERY_SUBJECT}"}
    send_post("uploads/enroll", files=session_files, data={"name": "whole hand"})
    yield "identify an ROI", partial(send_post, "uploads/identify", files=roi_files)
    yield "verify an ROI", partial(send_post, "uploads/verify", files=roi_files, data=claim)
    yield "identify a zipped session", partial(send_post, "uploads/identify", files=session_files)
    scan_id = send_get("scans").json()[0]["id"]
    for image_name in ("hand/relit", "region/depth", "enrolled/normals", "agreement"):
        yield f"{image_name}.png", partial(send_get, f"scans/{scan_id}/{image_name}.png")
    paths = ["session", "health", "health/details", "status", "preview.jpg", "openapi.json"]
    paths += ["people", "people?search=son-11", "enrolment", "scans", "history", "history.csv"]
    for path in paths:
        yield path, partial(send_get, path)
    for path in ("status/stream", "decisions"):
        yield f"{path} until its first event", partial(read_first_event, path)
    yield "console page", lambda: api.get("/").raise_for_status()
    yield "enroll an ROI", enroll_person
    yield "rename", rename_person
    yield "rename, then list people", rename_and_list_people
    yield "delete", lambda: send_request("DELETE", f"people/{person_ids.pop()}")
    yield "start and cancel an enrollment", start_and_cancel_enrollment
    for method, path, body in (
        ("POST", "simulator/present", {"subject": "nobody"}),
        ("PUT", "simulator/cables", {"unplugged": None}),
    ):
        yield path, partial(send_request, method, path, json=body)
