"""Prometheus metrics of one station. They contain no names or IDs, and need no I/O."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector

from ridgelight import __version__
from ridgelight.live.controller import LiveController
from ridgelight.live.models import Component
from ridgelight_recognition.decision.result import Outcome

_DURATION_BUCKETS_S = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10)
# By the key in `LiveController.counters`.
_DESCRIPTION_BY_COUNTER = {
    "scans": "Scans, including retakes and enrollment samples.",
    "faults": "Outages of the rig, the gallery or the station.",
    "suspected_fakes": "Presentations that failed presentation attack detection.",
    "pauses": "Lockouts after failed attempts.",
    "turned_away": "Hands that were not scanned, during a lockout or for lack of a claim.",
}


class StationMetrics(Collector):
    """Collects the state of `controller` into `registry`, which no other station shares."""

    def __init__(self, controller: LiveController) -> None:
        self._controller = controller
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.decision_duration = Histogram(
            "ridgelight_decision_duration_seconds",
            "Time from the start of a scan to its decision.",
            buckets=_DURATION_BUCKETS_S,
            registry=self.registry,
        )

    def collect(self) -> Iterator[Metric]:
        """Yield the current values."""
        controller = self._controller
        station, status, fault = controller.station, controller.status, controller.fault
        labels = {"station": controller.station_name, "mode": controller.mode}
        yield InfoMetricFamily(
            "ridgelight_station", "Configuration.", labels | {"version": __version__}
        )
        for name, description in _DESCRIPTION_BY_COUNTER.items():
            yield CounterMetricFamily(f"ridgelight_{name}", description, controller.counters[name])
        for name, description, label, values in (
            ("decisions", "Decisions at the rig.", "outcome", get_args(Outcome)),
            ("door_results", "Fates of matches.", "result", ("granted", "denied", "undelivered")),
        ):
            counter = CounterMetricFamily(f"ridgelight_{name}", description, labels=[label])
            for value in values:
                counter.add_metric([value], controller.counters[value])
            yield counter
        failed_component = controller.stalled_component or (fault.part if fault else None)
        gauge = GaugeMetricFamily("ridgelight_failed", "1 during a fault.", labels=["component"])
        for component in get_args(Component):
            gauge.add_metric([component], component == failed_component)
        yield gauge
        for name, description, gauge_value in (
            ("healthy", "1 unless starting, faulty or stalled.", status.is_healthy),
            ("deciding", "1 if a presentation would get a decision.", status.is_deciding),
            ("recording_failed", "1 if the last recording failed.", bool(station.recording_error)),
            ("quarantined_samples", "Corrupt gallery samples.", len(station.quarantined_samples)),
            ("door_online", "1 while the OSDP controller polls.", controller.is_door_online),
        ):
            if gauge_value is not None:
                yield GaugeMetricFamily(f"ridgelight_{name}", description, gauge_value)
