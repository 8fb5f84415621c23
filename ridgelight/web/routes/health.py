"""Routes for monitoring. They perform no I/O, so they respond even if a component hangs."""

from datetime import datetime
from typing import Literal

from fastapi import Response

from ridgelight.diagnostics.wiring_check import format_light_faults
from ridgelight.gallery.client_tokens import ROLES
from ridgelight.live.controller import LiveController
from ridgelight.live.models import ApiModel, Component, Fault, Phase
from ridgelight.web.authorization import create_router
from ridgelight.web.dependencies import ContextDependency, ControllerDependency

router = create_router(*ROLES, tags=["Station"])
details_router = create_router("operator", tags=["Station"])

HealthWarning = Literal[
    "recording_failed",
    "expiry_suspended",
    "samples_quarantined",
    "controller_offline",
    "window_needs_cleaning",
    "light_failed",
]

_COUNTER_NAMES = ("scans", "match", "no_match", "retake", "faults", "spoiled")


class Health(ApiModel):
    """A summary that contains no paths or names."""

    healthy: bool
    """False during start-up, during a fault, and while the live loop is stalled."""
    deciding: bool
    """Also false during an enrollment, and during the lockout after failed attempts."""
    phase: Phase
    failed: Component | None
    warnings: list[HealthWarning]
    """Conditions that need an operator but do not stop decisions. See `/health/details`."""


class HealthDetails(ApiModel, title="Diagnosis"):
    """The state of each component, with the causes of faults and warnings."""

    health: Health
    fault: Fault | None
    last_fault: Fault | None
    recording: str | None
    """The recording directory, if recording is enabled."""
    recording_error: str | None
    """Why the last recording failed. Decisions are not affected."""
    recording_warning: str | None
    """Why recordings do not expire at present."""
    quarantined_samples: list[int]
    """Numbers of the corrupt gallery samples that are excluded from matching."""
    gallery: str
    lights: int
    failed_lights: list[str]
    """Each LED that was dead or weak in the last usable scan, with its channel and pin."""
    frame: tuple[int, int] | None
    """Width and height of the last preview."""
    door_online: bool | None
    """Whether the OSDP controller is polling; null without OSDP."""
    method: str
    started: datetime
    counts: dict[str, int]
    """Since the start: `scans`, each outcome, `faults`, and `spoiled` (retries that succeeded)."""


@router.get(
    "/health",
    operation_id="health",
    responses={503: {"model": Health, "description": "Not healthy"}},
)
async def get_health(controller: ControllerDependency, response: Response) -> Health:
    """Return whether the station is operational."""
    health = assess_health(controller)
    response.status_code = 200 if health.healthy else 503
    return health


@details_router.get("/health/details", operation_id="diagnosis")
async def get_health_details(context: ContextDependency) -> HealthDetails:
    """Return the state of the devices, the gallery and the recordings."""
    controller = context.controller
    station, scanner = controller.station, controller.capture_source.scanner
    frame, recording_error = controller.preview_frame, station.recording_error
    return HealthDetails(
        health=assess_health(controller),
        fault=controller.fault,
        last_fault=controller.last_fault,
        recording=str(context.recording_directory) if context.recording_directory else None,
        recording_error=str(recording_error) if recording_error else None,
        recording_warning=station.recording_warning,
        quarantined_samples=list(station.quarantined_samples),
        gallery=station.gallery.location,
        lights=len(scanner.rig.lights),
        failed_lights=format_light_faults(station.light_faults, scanner.rig),
        frame=None if frame is None else (frame.shape[1], frame.shape[0]),
        door_online=controller.is_door_online,
        method=station.settings.method,
        started=context.start_time,
        counts={name: controller.counters[name] for name in _COUNTER_NAMES},
    )


def assess_health(controller: LiveController) -> Health:
    """Summarize the state of `controller` and its station."""
    status, fault, station = controller.status, controller.fault, controller.station
    conditions: dict[HealthWarning, object] = {
        "recording_failed": station.recording_error,
        "expiry_suspended": station.recording_warning,
        "samples_quarantined": station.quarantined_samples,
        "controller_offline": controller.is_door_online is False,
        "window_needs_cleaning": station.has_fixed_pattern,
        "light_failed": station.light_faults.dead or station.light_faults.weak,
    }
    return Health(
        healthy=status.is_healthy,
        deciding=status.is_deciding,
        phase=status.phase,
        failed=controller.stalled_component or (fault.part if fault else None),
        warnings=[warning for warning, condition in conditions.items() if condition],
    )
