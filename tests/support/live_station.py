"""A scripted capture source, a loop harness and HTTP clients, for tests and benchmarks."""

import json
import queue
import secrets
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import httpx

from ridgelight import Address, Policy, Rig, issue_token, serve
from ridgelight.live.controller import LiveController
from ridgelight.pipeline.capture_feedback import CaptureFeedback
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight_core.limit_check import LimitCheck
from ridgelight_sim.devices import SimulatedRig
from tests.support.palms import create_palm_roi

# It expires only in a failing test, so it can be long enough for any machine.
TIMEOUT_S = 120
FAST_POLICY = Policy(
    idle_preview_interval_s=0.01,
    preview_interval_s=0.01,
    preview_duty_cycle=1,
    refresh_interval_s=0.2,
    retry_interval_s=0.02,
    positioning_timeout_s=0.2,
    decision_timeout_s=TIMEOUT_S,
    stall_timeout_s=TIMEOUT_S,
    decision_ttl_s=TIMEOUT_S,
    failures=10**6,
)
SPECIAL_CHARACTER_NAMES = (
    "Zoë Ñandú 李",
    'O\'Neil "quoted", and; more',
    "<img src=x onerror=alert(1)>&amp;",
    "../a/b\\c?d#e%2F",
    "=1+1",
    "@SUM(A1)",
)
BLURRED_SAMPLE = ProcessedSample(failed_check=LimitCheck("blurred", False, "Hold your hand still."))


def make_sample(person, pose_seed=9, hand=None):
    return ProcessedSample(replace(create_palm_roi(person, pose_seed), hand=hand))


class ScriptedCaptureSource:
    """A `CaptureSource` whose results the test specifies, so that no hand is rendered.

    It still exposes frames on the simulated devices, so injected device faults take effect.
    """

    def __init__(self, rig=None):
        self.rig = rig or SimulatedRig(Rig.reference().binned(16))
        self.scan_count = 0
        self.on_scan = lambda: None
        self._samples = []
        self.withdraw_hand()

    def bind_station(self, station):
        self.scanner = station.scanner
        return self

    def hold_hand(self, *samples, advice=None, center=(40, 32)):
        """Put a hand in view. Scans return `samples` in order, and then repeat the last."""
        self._samples = list(samples) or self._samples
        self._feedback = CaptureFeedback(True, advice, center)

    def withdraw_hand(self):
        self._feedback = CaptureFeedback(False)

    def warm_up(self):
        pass

    def capture_preview(self, settings):
        return self.scanner.capture_frames([0])[0].pixels, self._feedback

    def capture_sample(self, settings):
        self.scanner.capture_frames([0])
        self.scan_count += 1
        self.on_scan()
        return self._samples.pop(0) if len(self._samples) > 1 else self._samples[0]


class LoopHarness:
    """Steps a `LiveController` on a fake clock, which advances by the delay that a step returns."""

    def __init__(self, capture_source, station, policy=None, **options):
        self.capture_source, self.station = capture_source, station
        self.now_s, self.decisions = 0.0, []
        self.controller = LiveController(
            station,
            capture_source.bind_station(station),
            policy,
            clock=lambda: self.now_s,
            **options,
        )

    @property
    def outcomes(self):
        return [(decision.decision, decision.identity) for decision in self.decisions]

    def advance_time(self, duration_s):
        end_s = self.now_s + duration_s
        with self.controller.decisions.register_subscriber(self.decisions.append):
            while self.now_s < end_s:
                delay_s = self.controller.run_step()  # The step itself may advance the clock.
                self.now_s += delay_s
        return self.controller.status

    def present_hand(self, *samples, duration_s=1):
        self.capture_source.hold_hand(*samples)
        self.advance_time(duration_s)
        self.capture_source.withdraw_hand()
        return self.advance_time(1)


@contextmanager
def serve_scripted_station(capture_source, gallery_path, **options):
    """Serve on a free loopback port, and yield the server once the live loop has started."""
    options = {"address": Address(port=0), "policy": FAST_POLICY} | options
    with serve(
        capture_source.rig,
        gallery_path,
        capture_source_factory=capture_source.bind_station,
        **options,
    ) as server:
        wait_until(lambda: server.controller.status.phase != "starting")
        yield server


def present_hand(api, capture_source, sample):
    """Hold `sample` at a served station until the presentation is complete, then withdraw it."""

    def is_complete():
        status = api.get("/api/status").json()
        return status["hand"] and status["phase"] in ("result", "withdraw")

    capture_source.hold_hand(sample)
    wait_until(is_complete)
    capture_source.withdraw_hand()
    wait_until(lambda: not api.get("/api/status").json()["hand"])


def create_client(server, role="operator", token=None, **options):
    """Return a client with `token`, or else with a token of `role`."""
    if role == "monitor":  # The tokens file has none.
        token = issue_token(server.controller.station.gallery, secrets.token_hex(4), role)
    token = token or (role and getattr(server.tokens, role))
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    defaults = {"headers": headers, "timeout": TIMEOUT_S, "trust_env": False, "verify": False}
    return httpx.Client(base_url=server.url, **defaults | options)


def wait_until(predicate):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (result := predicate()):
        assert time.monotonic() < deadline_s, f"predicate is still false after {TIMEOUT_S} s"
        time.sleep(0.005)
    return result


@contextmanager
def subscribe_to_events(
    server, role="door", path="/api/decisions", event_name="decision", **headers
):
    """Connect to an event stream, and yield a queue of the data of its `event_name` events."""
    events, connected, closed = queue.SimpleQueue(), threading.Event(), threading.Event()

    def read_stream():
        with (
            create_client(server, role) as api,
            api.stream("GET", path, headers=headers) as response,
        ):
            for line in response.raise_for_status().iter_lines():
                connected.set()
                if closed.is_set():
                    return
                if line.startswith("event: "):
                    current_event_name = line.removeprefix("event: ")
                elif line.startswith("data: ") and current_event_name == event_name:
                    events.put(json.loads(line.removeprefix("data: ")))

    threading.Thread(target=read_stream, daemon=True).start()
    assert connected.wait(TIMEOUT_S)
    try:
        yield events
    finally:
        closed.set()
