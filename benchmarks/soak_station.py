"""Soak test of a served station, with device faults, database outages and concurrent API clients.

    python -m benchmarks.soak_station [PRESENTATION_COUNT]

Everything is simulated and uses the loopback interface only. To limit the run time, frames are
binned 2 x 2, scenes are rendered once, and the preview interval is minimal. PostgreSQL's server
programs are required.
"""

import gc
import io
import itertools
import logging
import random
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from statistics import median
from typing import get_args

import numpy as np
import psutil

import ridgelight
from benchmarks.galleries import create_scratch_directory
from benchmarks.measurement import freeze_heap
from ridgelight_acquisition.scan import DARK
from ridgelight_sim.devices import Fault, SimulatedRig
from ridgelight_sim.presentation import Presentation
from ridgelight_sim.staging import stage
from ridgelight_sim.synthetic_roi import cut_depth
from tests.support.live_station import (
    FAST_POLICY,
    TIMEOUT_S,
    create_client,
    subscribe_to_events,
    wait_until,
)
from tests.support.postgres import PostgresServer

ENROLLED_COUNT, IMPOSTOR_COUNT, POSE_COUNT = 12, 12, 3
TRANSIENT_FAULTS = [fault for fault in get_args(Fault) if not fault.endswith("unplugged")]
OUTAGE_INTERVAL = 400  # presentations
MAX_MEMORY_GROWTH_MB = 20
CLIENT_INTERVAL_S = 0.5
FAILURE_COUNTERS = (
    "false matches",
    "duplicate decisions",
    "decisions without a database",
    "client errors",
    "hung clients",
)


class StaticScene:
    """A scene that is rendered once. It has no tremor, so any light order is valid."""

    def __init__(self, rig, **fields):
        scene = stage(rig, Presentation(tremor_px=0, flicker=0, **fields))
        self._frames = {
            index: scene.render_frame(index, 0) for index in (DARK, *range(len(rig.lights)))
        }

    def render_frame(self, light_index, step_index):
        return self._frames[light_index].copy()


class EmptyScene:
    """The station without a hand, rendered once."""

    def __init__(self, rig):
        self._frame = stage(rig, None).render_frame(0, 0)

    def render_frame(self, light_index, step_index):
        return self._frame


class LoadGenerator:
    """Five API clients, each on its own thread."""

    def __init__(self, server, counts):
        self.server, self.counts, self.stop_event = server, counts, threading.Event()
        self.outage_transition_count = 0  # Odd during a database outage.
        jobs = [
            ("kiosk", self.poll_kiosk),
            ("door", self.poll_health),
            ("operator", self.browse_console),
            ("operator", self.identify_upload),
            ("operator", self.modify_gallery),
        ]
        self.threads = [
            threading.Thread(target=self._run_client, args=job, daemon=True) for job in jobs
        ]

    def _run_client(self, role, run_iteration):
        with create_client(self.server, role) as api:

            def send_request(method, path, allowed_statuses=(), **options):
                initial_count = self.outage_transition_count
                response = api.request(method, f"/api/{path}", **options)
                self.counts["requests"] += 1
                if response.is_success:
                    return response
                if initial_count % 2 or initial_count != self.outage_transition_count:
                    allowed_statuses = (*allowed_statuses, 503)
                if response.status_code not in allowed_statuses:
                    raise RuntimeError(f"{method} {path}: {response.status_code} {response.text}")
                return None

            for iteration in itertools.count():
                if self.stop_event.wait(CLIENT_INTERVAL_S):
                    return
                try:
                    run_iteration(send_request, iteration)
                except Exception as error:
                    self.counts["client errors"] += 1
                    print(f"{run_iteration.__name__}: {error!r}", file=sys.stderr)

    def poll_kiosk(self, send_request, iteration):
        send_request("GET", "status")
        send_request("GET", "preview.jpg")
        if iteration % 10 == 0:  # A display that connects and disconnects.
            with subscribe_to_events(self.server, "kiosk", "/api/status/stream", "status"):
                pass

    def poll_health(self, send_request, iteration):
        send_request("GET", "health", allowed_statuses=[503])

    def browse_console(self, send_request, iteration):
        send_request("GET", ("people", "history", "health/details", "enrolment")[iteration % 4])
        if iteration % 4 == 0 and (response := send_request("GET", "scans")) and response.json():
            scan_path = f"scans/{response.json()[0]['id']}"
            send_request("GET", f"{scan_path}/region/relit.png", allowed_statuses=[404])
            send_request("GET", f"{scan_path}/agreement.png", allowed_statuses=[404])
        if iteration % 100 == 0:
            send_request("GET", "history.csv")

    def identify_upload(self, send_request, iteration):
        files = [encode_roi_upload(10**6 + iteration, 0)]
        if response := send_request("POST", "uploads/identify", files=files):
            self.counts["uploads"] += 1
            self.counts["false matches"] += response.json()["decision"] == "match"

    def modify_gallery(self, send_request, iteration):
        if iteration % 8:
            return
        name = f"guest-{iteration}"
        files = [encode_roi_upload(10**5 + iteration, pose_seed) for pose_seed in range(3)]
        if response := send_request("POST", "uploads/enroll", files=files, data={"name": name}):
            self.counts["concurrent enrollments"] += 1
            send_request(
                "PATCH", f"people/{response.json()['person']}", json={"name": f"{name} <é>"}
            )
        response = send_request("GET", "people?search=guest")
        if response and response.json()["total"] >= 10:
            for person in response.json()["people"]:
                self.counts["deletions"] += bool(send_request("DELETE", f"people/{person['id']}"))


def encode_roi_upload(subject, pose_seed):
    np.save(buffer := io.BytesIO(), cut_depth("palm", subject, pose_seed))
    return "file", ("palm.npy", buffer.getvalue())


class SoakDriver:
    """Presents scenes to a served station, injects faults and counts the outcomes."""

    def __init__(self, simulator, server, api, database, decision_queue):
        self.simulator, self.controller, self.api = simulator, server.controller, api
        self.database, self.decision_queue = database, decision_queue
        self.counts: Counter[str] = Counter()
        self.rng = random.Random(0)
        self.load_generator = LoadGenerator(server, self.counts)
        self.empty_scene = EmptyScene(simulator.rig)
        self.max_latency_s = 0.0

    def withdraw_hand(self):
        self.simulator.present(self.empty_scene)
        wait_until(lambda: not self.controller.status.hand)

    def enroll_subject(self, subject):
        controller = self.controller
        self.api.post("/api/enrolment", json={"name": f"person-{subject}"}).raise_for_status()
        for pose_seed in range(100, 120):
            if not controller.enrollment.is_active:
                break
            self.simulator.present(StaticScene(self.simulator.rig, person=subject, visit=pose_seed))
            wait_until(
                lambda: controller.status.hand and controller.status.phase in ("withdraw", "result")
            )
            self.withdraw_hand()
        assert controller.enrollment.progress.state == "done", controller.enrollment.progress
        self.counts["guided enrollments"] += 1

    def run_presentation(self, kind, expected_identity, scene, *, with_outage):
        random_value, start_s = self.rng.random(), time.monotonic()
        if with_outage:
            self.present_during_outage(scene)
        elif random_value < 0.02:
            self.present_while_unplugged(scene)
        else:
            self.simulator.present(scene)
            if random_value < 0.2:
                time.sleep(self.rng.uniform(0, 0.05))
                self.simulator.inject(self.rng.choice(TRANSIENT_FAULTS), self.rng.randint(1, 4))
                self.counts["transient faults"] += 1
        decision = self.decision_queue.get(timeout=TIMEOUT_S)
        self.max_latency_s = max(self.max_latency_s, time.monotonic() - start_s)
        self.counts[f"{kind}: {decision['decision']}"] += 1
        self.counts["false matches"] += decision["identity"] not in (None, expected_identity)
        self.withdraw_hand()
        while not self.decision_queue.empty():
            self.counts["duplicate decisions"] += bool(self.decision_queue.get())

    def present_while_unplugged(self, scene):
        self.simulator.inject(self.rng.choice(["camera_unplugged", "ring_unplugged"]), 10**9)
        wait_until(lambda: self.api.get("/api/health").json()["failed"] == "rig")
        self.simulator.present(scene)
        self.simulator.repair()
        self.counts["devices unplugged"] += 1

    def present_during_outage(self, scene):
        self.load_generator.outage_transition_count += 1
        self.database.stop()
        self.simulator.present(scene)
        wait_until(lambda: self.api.get("/api/health").json()["failed"] == "gallery")
        time.sleep(2)
        self.counts["decisions without a database"] += self.decision_queue.qsize()
        assert self.api.get("/api/status").json()["phase"] == "fault"
        self.database.start()
        self.load_generator.outage_transition_count += 1
        self.counts["database outages"] += 1


def generate_cases(rig):
    """Yield (kind, expected identity, scene). Each enrolled hand is yielded twice."""
    subjects = range(ENROLLED_COUNT + IMPOSTOR_COUNT)
    for subject, pose_seed in itertools.product(subjects, range(POSE_COUNT)):
        scene = StaticScene(rig, person=subject, visit=pose_seed)
        if subject < ENROLLED_COUNT:
            yield from 2 * [("enrolled", f"person-{subject}", scene)]
        else:
            yield "impostor", None, scene
    for subject, kind in itertools.product(range(4), ("print", "curved_print", "screen")):
        yield "attack", None, StaticScene(rig, person=subject, kind=kind)


def run_soak_test(presentation_count):
    """Return the driver, and periodic samples of (RSS in MB, thread count, open file count)."""
    simulator, process = SimulatedRig(ridgelight.Rig.reference().binned(2)), psutil.Process()
    cases, database, resource_usage = list(generate_cases(simulator.rig)), PostgresServer(), []
    try:
        with (
            create_scratch_directory() as directory,
            ridgelight.serve(
                simulator,
                database.create_database(),
                record=directory / "recordings",
                retention=ridgelight.Retention(count=10),
                address=ridgelight.Address(port=0),
                policy=replace(FAST_POLICY, retry_interval_s=0.1, refresh_interval_s=2),
                after_warm_up=freeze_heap,
            ) as server,
            subscribe_to_events(server) as decision_queue,
            create_client(server) as api,
        ):
            driver = SoakDriver(simulator, server, api, database, decision_queue)
            wait_until(lambda: server.controller.status.phase == "ready")
            for thread in driver.load_generator.threads:
                thread.start()
            for subject in range(ENROLLED_COUNT):
                driver.enroll_subject(subject)
            for number in range(1, presentation_count + 1):
                with_outage = number % OUTAGE_INTERVAL == OUTAGE_INTERVAL // 2
                case = cases[0] if with_outage else driver.rng.choice(cases)
                driver.run_presentation(*case, with_outage=with_outage)
                if number % max(1, presentation_count // 40) == 0:
                    gc.collect()
                    rss_mb = process.memory_info().rss / 1e6
                    resource_usage.append((rss_mb, process.num_threads(), process.num_fds()))
                    print(f"{number}: {rss_mb:.0f} MB", file=sys.stderr, flush=True)
            driver.load_generator.stop_event.set()
            for thread in driver.load_generator.threads:
                thread.join(TIMEOUT_S)
                driver.counts["hung clients"] += thread.is_alive()
    finally:
        database.remove()
    return driver, resource_usage


def main():
    logging.getLogger("ridgelight").setLevel(logging.ERROR)
    presentation_count = int(sys.argv[1]) if sys.argv[1:] else 2000
    driver, resource_usage = run_soak_test(presentation_count)
    quarter_size = len(resource_usage) // 4
    early_usage, late_usage = (
        [median(column) for column in zip(*rows, strict=True)]
        for rows in (
            resource_usage[quarter_size : 2 * quarter_size],
            resource_usage[-quarter_size:],
        )
    )
    print(f"{presentation_count} presentations, maximum latency {driver.max_latency_s:.1f} s")
    for name in sorted({*driver.counts, *FAILURE_COUNTERS}):
        print(f"{name}: {driver.counts[name]}")
    resource_names = ("memory in MB", "threads", "open files")
    for name, early, late in zip(resource_names, early_usage, late_usage, strict=True):
        print(f"{name}, second and last quarter: {early:.0f}, {late:.0f}")
    has_leak = late_usage[0] - early_usage[0] > MAX_MEMORY_GROWTH_MB
    sys.exit(has_leak or any(driver.counts[name] for name in FAILURE_COUNTERS))


if __name__ == "__main__":
    main()
