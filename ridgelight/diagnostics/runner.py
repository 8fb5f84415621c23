"""The sequence of diagnostic checks."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ridgelight.devices.factory import is_simulated_rig
from ridgelight.devices.selection import DeviceSelection
from ridgelight.diagnostics.device_checks import (
    check_cameras,
    check_ring,
    check_scan_time,
    check_usb_memory,
    report_configuration,
)
from ridgelight.diagnostics.diagnostic_frames import DiagnosticFrames, create_diagnostic_sequence
from ridgelight.diagnostics.exposure_checks import check_frames
from ridgelight.diagnostics.finding import Finding
from ridgelight.diagnostics.wiring_check import check_bands, check_wiring
from ridgelight_acquisition.drivers.factory import get_device_settings, get_white_level
from ridgelight_acquisition.drivers.genicam.camera import GenICamCamera
from ridgelight_acquisition.protocols import MAX_SEQUENCE_LENGTH
from ridgelight_acquisition.scan import DARK
from ridgelight_acquisition.scanner import Scanner
from ridgelight_core.errors import DeviceError


def diagnose(
    rig: str | Path | Scanner | None = None,
    cti: str | Path | None = None,
    port: str | None = None,
    lights: int = 8,
    serial: str | None = None,
) -> Iterator[Finding]:
    """Check the cameras, the ring, and test frames of a matte card at the working distance.

    Parameters
    ----------
    rig : str, Path or Scanner, optional
        As for `open_rig`, or a scanner on any devices, which is closed afterwards. By default the
        connected devices are checked.
    cti : str or Path, optional
        The only GenTL producer to load. Overrides the rig file.
    port : str, optional
        Serial port of the ring. Overrides the rig file.
    lights : int
        Number of evenly spaced lights to assume without `rig`.
    serial : str, optional
        Serial number of the camera. Overrides the rig file.

    Yields
    ------
    Finding
        The result of each check. A device failure is yielded as a fault, not raised.

    Raises
    ------
    InputError
        If `rig`, `cti` or `lights` is invalid.
    """
    if isinstance(rig, Scanner):
        try:
            with rig:
                yield from diagnose_scanner(rig)
        except DeviceError as error:
            yield Finding.from_error("scan", error, "check the camera and the ring")
        return
    selection = DeviceSelection(rig, cti, port, lights, serial)
    if not is_simulated_rig(rig):
        devices = get_device_settings(selection.resolve_rig())
        camera_findings = list(check_cameras(devices.camera.cti))
        has_usable_camera = any(
            finding.check == "camera" and finding.status != "fault" for finding in camera_findings
        )
        for finding in camera_findings:
            is_other_camera = devices.camera.serial not in (None, finding.metadata.get("serial"))
            yield finding.downgrade_fault() if has_usable_camera and is_other_camera else finding
        yield (ring_finding := check_ring(devices))
        if not has_usable_camera or ring_finding.status == "fault":
            return
    try:
        with selection.open_scanner() as scanner:
            yield from diagnose_scanner(scanner)
    except DeviceError as error:
        yield Finding.from_error("scan", error, "adjust the rig's [devices] to the camera")


def diagnose_scanner(scanner: Scanner) -> Iterator[Finding]:
    """Capture the diagnostic sequence with a real or simulated `scanner`, and yield findings."""
    rig, camera = scanner.rig, scanner.camera
    white_level = get_white_level(rig)
    scanner.open()
    configuration = camera.configuration if isinstance(camera, GenICamCamera) else None
    if configuration:
        yield report_configuration(configuration)
    light_sequence = create_diagnostic_sequence(len(rig.lights))
    if isinstance(camera, GenICamCamera):
        frame_count = min(len(light_sequence), MAX_SEQUENCE_LENGTH)
        yield from check_usb_memory(camera.compute_usb_buffer_size(frame_count))

    initial_failure_count = scanner.spoiled
    frames = scanner.capture_frames(light_sequence)
    normalized = DiagnosticFrames.from_images([frame.pixels for frame in frames], white_level)
    findings = list(check_frames(normalized, rig))
    yield from findings
    if not any(finding.status == "fault" for finding in findings):
        yield check_wiring(normalized, rig)
    yield check_bands(rig, has_color=bool(frames[0].channels))

    if configuration and rig.devices:
        light_indices = [DARK, *range(len(rig.lights))]
        start_time = time.perf_counter()
        scanner.capture_frames(light_indices)
        measured_ms = 1000 * (time.perf_counter() - start_time)
        yield check_scan_time(configuration, rig.devices, len(light_indices), measured_ms)
        has_trigger_feedback = frames[0].timestamp_s is not None or rig.devices.camera.ready_line
        if camera.hardware_triggered and not has_trigger_feedback:
            text = "without timestamps, a spurious trigger that replaces a real one is undetectable"
            yield Finding("link", "warning", text, "wire the ready line, and set ready_line")

    if (retry_count := scanner.spoiled - initial_failure_count) and scanner.last_error:
        finding = Finding.from_error("link", scanner.last_error, "check both cables")
        text = f"{retry_count} of the test sequences had to be retried: {finding.text}"
        yield replace(finding, status="warning", text=text)
