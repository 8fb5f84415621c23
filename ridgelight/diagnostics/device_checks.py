"""Checks of the connected cameras, the ring, and the scan time that they allow."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ridgelight.diagnostics.finding import Finding
from ridgelight_acquisition.device_settings import Devices
from ridgelight_acquisition.drivers.genicam import gentl
from ridgelight_acquisition.drivers.genicam.configuration import (
    CameraConfiguration,
    list_trigger_sources,
)
from ridgelight_acquisition.drivers.genicam.node_map import NodeMap
from ridgelight_acquisition.drivers.genicam.pixel_formats import PixelFormat
from ridgelight_acquisition.drivers.led_ring.controller import read_firmware_info
from ridgelight_acquisition.drivers.led_ring.port_discovery import find_port, format_port_setting
from ridgelight_core.errors import DeviceError

_USBFS_LIMIT_PATH = Path("/sys/module/usbcore/parameters/usbfs_memory_mb")


def check_cameras(cti: str | Path | None) -> Iterator[Finding]:
    """Yield one finding per camera of the producer `cti`, or of all installed producers."""
    try:
        gentl.import_harvesters()
        producer_paths = gentl.find_producers(cti)
    except DeviceError as error:
        yield Finding.from_error("camera", error, "set cti to the GenTL producer")
        return
    findings = []
    for producer_path in producer_paths:
        try:
            with gentl.enumerate_cameras(producer_path) as cameras:
                findings += [_check_camera(camera) for camera in cameras]
        except DeviceError as error:
            finding = Finding.from_error("producer", error, "reinstall the vendor's SDK")
            findings.append(finding.downgrade_fault())
    yield from findings
    if not any(finding.check == "camera" for finding in findings):
        text = f"none found by {', '.join(map(str, producer_paths))}"
        advice = "check its cable and power, the vendor's udev rules (USB) or its subnet (GigE)"
        if len(findings) == len(producer_paths):
            advice = "no producer works: see the warnings above"
        yield Finding("camera", "fault", text, advice)


def _check_camera(camera: gentl.DiscoveredCamera) -> Finding:
    metadata: dict[str, Any] = {
        "vendor": camera.vendor,
        "model": camera.model,
        "serial": camera.serial,
        "cti": str(camera.producer_path),
    }
    try:
        with (
            gentl.open_camera(camera) as acquirer,
            gentl.translate_errors(f"{camera} does not respond"),
        ):
            node_map = NodeMap(acquirer.remote_device.node_map)
            format_names = node_map.list_entries("PixelFormat")
            sources = list_trigger_sources(node_map)
    except DeviceError as error:
        advice = "close the vendor's viewer and any running station, then reconnect the camera"
        return Finding("camera", "fault", error.message, advice, metadata)
    has_trigger_line = any(source != "Software" for source in sources)
    metadata |= {
        "pixel_formats": format_names,
        "trigger_sources": sources,
        "hardware_trigger": has_trigger_line,
        "software_trigger": "Software" in sources,
    }
    trigger_text = f"triggered by {', '.join(sources)}" if sources else "no trigger"
    text = f"{camera}: pixel formats {', '.join(format_names)}; {trigger_text}"
    if not sources:
        advice = "use a camera with a trigger: free-running frames cannot be matched to lights"
        return Finding("camera", "fault", text, advice, metadata)
    if not any(map(PixelFormat.from_name, format_names)):
        return Finding("camera", "fault", text, "use a camera with mono or Bayer formats", metadata)
    if not has_trigger_line:
        advice = 'it has no trigger line, so set trigger = "software" in [devices.camera]'
        return Finding("camera", "warning", text, advice, metadata)
    return Finding("camera", "ok", text, None, metadata)


def check_ring(devices: Devices) -> Finding:
    """Perform the handshake with the ring, and report its port and limits."""
    try:
        port = find_port(devices.ring)
        firmware = read_firmware_info(port, devices.timeout_s)
    except DeviceError as error:
        advice = "set port, in [devices.ring] or as an option of doctor"
        return Finding.from_error("ring", error, advice)
    port_setting = format_port_setting(port)
    metadata = {"port": port, "selector": port_setting, **firmware.to_dict()}
    text = (
        f"{port_setting}: protocol {firmware.version}, {firmware.channel_count} channels, "
        f"at most {firmware.max_on_time_ms} ms per light and {firmware.max_duty_percent}% duty"
    )
    return Finding("ring", "ok", text, None, metadata)


def check_usb_memory(buffer_size: int) -> Iterator[Finding]:
    """Yield a warning if Linux limits USB transfers to less than `buffer_size` bytes."""
    try:
        limit_mb = int(_USBFS_LIMIT_PATH.read_text())
    except OSError:
        return
    required_mb = math.ceil(buffer_size / 2**20)
    if 0 < limit_mb < required_mb:  # 0 means no limit.
        text = f"usbfs_memory_mb is {limit_mb}, but the stream queues {required_mb} MB"
        advice = (
            f"write {max(1000, required_mb)} to {_USBFS_LIMIT_PATH}, "
            "and set usbcore.usbfs_memory_mb on the kernel command line"
        )
        yield Finding("usb memory", "warning", text, advice)


def report_configuration(configuration: CameraConfiguration) -> Finding:
    """Report the settings as read back from the camera."""
    timing, gain_db = configuration.timing, configuration.gain_db
    gain_text = "" if gain_db is None else f", gain {gain_db:g} dB"
    shutter = "rolling" if timing.rolling_shutter else "global"
    text = (
        f"{configuration.width} x {configuration.height} {configuration.pixel_format.name}, "
        f"exposure {timing.exposure_us:g} us{gain_text}, light timed for a {shutter} shutter"
    )
    metadata = {
        "width": configuration.width,
        "height": configuration.height,
        "gain_db": gain_db,
        "exposure_us": timing.exposure_us,
        "rolling": timing.rolling_shutter,
        "pixel_format": configuration.pixel_format.name,
    }
    return Finding("settings", "ok", text, None, metadata)


def check_scan_time(
    configuration: CameraConfiguration,
    devices: Devices,
    frame_count: int,
    measured_ms: float,
    *,
    max_scan_ms: float = 400.0,
) -> Finding:
    """Check the minimum time that the camera and its link need for `frame_count` frames.

    `measured_ms` is only reported. In a scan longer than `max_scan_ms`, an unsupported hand moves
    by several pixels per frame.
    """
    timing, link_bytes_per_s = configuration.timing, configuration.link_bytes_per_s
    period_us = max(timing.period_us, timing.illumination_us + devices.ring.settle_us)
    if grid_us := devices.compute_flicker_grid_us(timing.exposure_us):
        period_us = math.ceil(period_us / grid_us) * grid_us
    min_scan_ms = frame_count * period_us / 1000
    frame_shape = configuration.height, configuration.width
    scan_size_mb = frame_count * configuration.pixel_format.compute_byte_count(*frame_shape) / 1e6
    link_ms = link_bytes_per_s and 1e9 * scan_size_mb / link_bytes_per_s
    link_text = f"the link needs {link_ms:.0f} ms" if link_ms else "the link speed is unknown"
    text = (
        f"{measured_ms:.0f} ms measured; camera and link allow {min_scan_ms:.0f} ms; "
        f"{link_text} for {scan_size_mb:.1f} MB"
    )
    metadata = {"measured_ms": measured_ms, "allowed_ms": min_scan_ms, "link_ms": link_ms}
    if not configuration.is_readout_known:
        advice = "the camera does not report its readout time; set readout_us from its data sheet"
    elif min_scan_ms <= max_scan_ms:
        return Finding("scan time", "ok", text, None, metadata)
    elif link_ms and link_ms > min_scan_ms / 2:
        advice = "the link limits the rate: use a USB 3 or gigabit port, or a packed pixel_format"
    else:
        advice = "a hand will move during the scan: reduce exposure_us, or crop the frame"
    return Finding("scan time", "warning", text, advice, metadata)
