"""Configuration of a camera for photometric stereo: linear, fixed response and triggered."""

import math
from dataclasses import dataclass, replace

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_acquisition.device_settings import CameraSettings
from ridgelight_acquisition.drivers.frame_timing import FrameTiming
from ridgelight_acquisition.drivers.genicam import feature_names
from ridgelight_acquisition.drivers.genicam.node_map import NodeMap
from ridgelight_acquisition.drivers.genicam.pixel_formats import PixelFormat
from ridgelight_acquisition.drivers.genicam.readout_time import (
    negotiate_readout_us,
    read_link_speed,
    read_transfer_us,
)
from ridgelight_core.errors import DeviceError

_DEFAULT_READOUT_US = 50_000.0
# Cameras round these two settings to their own increments.
_EXPOSURE_TOLERANCE = 0.05
_GAIN_TOLERANCE = 0.1


@dataclass(frozen=True)
class CameraConfiguration:
    """The settings as read back from the camera.

    `gain_db` and `link_bytes_per_s` are None if the camera does not report them. If
    `is_readout_known` is false, `timing` holds a conservative default readout time.
    """

    pixel_format: PixelFormat
    height: int
    width: int
    gain_db: float | None
    timing: FrameTiming
    is_readout_known: bool
    link_bytes_per_s: float | None


def configure_camera(
    node_map: NodeMap, settings: CameraSettings, model: CameraModel | None
) -> CameraConfiguration:
    """Apply `settings` to a camera, and disable its automatic controls and image processing.

    Parameters
    ----------
    node_map : NodeMap
        Features of the camera, which must not be acquiring.
    settings : CameraSettings
        The ``[devices.camera]`` table.
    model : CameraModel or None
        Gives the frame size and the white level. None selects the full sensor and the greatest
        bit depth up to 12.

    Raises
    ------
    DeviceError
        If the camera cannot be triggered, or rejects or ignores a setting.
    """
    _disable_triggers(node_map)
    _disable_processing(node_map, settings)
    for name, value in settings.features.items():
        node_map.write_value(name, value)

    white_level, width, height = (
        (model.white_level, model.width, model.height) if model else (None, None, None)
    )
    pixel_format = _set_pixel_format(node_map, settings.pixel_format, white_level)
    _disable_processing(node_map, settings)  # The pixel format can expose further features.
    width = _set_crop(node_map, "Width", "OffsetX", width, settings.offset_x)
    height = _set_crop(node_map, "Height", "OffsetY", height, settings.offset_y)
    exposure_us = _set_exposure(node_map, settings.exposure_us)
    gain_db = _set_gain(node_map, settings)

    # The shutter mode affects the readout time, but some cameras apply it only while triggered.
    _set_shutter_mode(node_map, settings)
    link_bytes_per_s = read_link_speed(node_map)
    sensor_us = negotiate_readout_us(node_map, settings, exposure_us)
    readout_us = settings.readout_us or max(
        sensor_us or _DEFAULT_READOUT_US, read_transfer_us(node_map, link_bytes_per_s)
    )
    trigger_delay_us = settings.trigger_delay_us + _enable_trigger(node_map, settings)
    _set_shutter_mode(node_map, settings)
    rolling_shutter = _has_rolling_shutter(node_map, settings)
    timing = FrameTiming(exposure_us, trigger_delay_us, readout_us, rolling_shutter)
    is_readout_known = bool(settings.readout_us or sensor_us)
    return CameraConfiguration(
        pixel_format, height, width, gain_db, timing, is_readout_known, link_bytes_per_s
    )


def list_trigger_sources(node_map: NodeMap) -> list[str]:
    """Return the input lines that can trigger a frame, and "Software" if that can."""
    selectors = node_map.list_entries("TriggerSelector")
    if not node_map.find_feature("TriggerMode"):
        return []
    if selectors and set(selectors).isdisjoint(feature_names.TRIGGER_SELECTORS):
        return []
    sources = node_map.list_entries("TriggerSource")
    return sorted(name for name in sources if name.startswith("Line") or name == "Software")


def set_trigger_source(node_map: NodeMap, source: str) -> None:
    """Change the source of the enabled trigger. The camera must not be acquiring."""
    node_map.write_value("TriggerMode", "Off")  # Some cameras lock the source while On.
    node_map.write_value("TriggerSource", source)
    node_map.write_value("TriggerMode", "On")


def _disable_processing(node_map: NodeMap, settings: CameraSettings) -> None:
    for write_value, values_by_name in (
        (node_map.write_if_supported, feature_names.RAW_OUTPUT_VALUES),
        (node_map.write_if_accepted, feature_names.OPTIONAL_RAW_OUTPUT_VALUES),
    ):
        for name, values in values_by_name.items():
            if name not in settings.features:
                write_value(name, *values)
    has_gamma_switch = node_map.read_value(*feature_names.GAMMA_ENABLE) is not None
    if not has_gamma_switch and "Gamma" not in settings.features:
        node_map.write_if_supported("Gamma", 1.0)


def _disable_triggers(node_map: NodeMap) -> None:
    """Disable every trigger: one left enabled for another selector would block all frames."""
    if not list_trigger_sources(node_map):
        raise DeviceError("the camera has no trigger, so its frames cannot be matched to lights")
    node_map.write_if_supported("TriggerMode", "Off")  # Some cameras lock the selector while On.
    for selector in node_map.list_entries("TriggerSelector"):
        node_map.write_value("TriggerSelector", selector)
        node_map.write_if_supported("TriggerMode", "Off")


def _enable_trigger(node_map: NodeMap, settings: CameraSettings) -> float:
    """Enable the frame trigger, and return the reported trigger delay in microseconds."""
    delay_us = node_map.read_value(*feature_names.EXPOSURE_START_DELAY) or 0.0
    selector = _select_frame_trigger(node_map)
    if selector in feature_names.BURST_TRIGGER_SELECTORS:
        for name in feature_names.BURST_LENGTH_FEATURES:
            node_map.write_if_supported(name, 1)
    if settings.trigger == "software":
        node_map.write_value("TriggerSource", "Software")
    else:
        delay_us += _configure_trigger_line(node_map, settings)
        if settings.ready_line:
            _configure_ready_line(node_map, settings.ready_line, selector or "FrameStart")
    if enable_feature := node_map.find_feature(*feature_names.TRIGGER_DELAY_ENABLE):
        node_map.write_if_supported(enable_feature, False)
    delay_feature = node_map.find_feature(*feature_names.TRIGGER_DELAY)
    if delay_feature and node_map.read_value(delay_feature):
        delay_us += node_map.write_value(delay_feature, node_map.get_node(delay_feature).min)
    node_map.write_value("TriggerMode", "On")
    return float(delay_us)


def _select_frame_trigger(node_map: NodeMap) -> str | None:
    """Select and return the preferred trigger among those that the camera can enable."""
    for name in feature_names.TRIGGER_SELECTORS:
        is_selected = node_map.write_if_supported("TriggerSelector", name)
        if is_selected and node_map.find_feature("TriggerMode"):
            return name
    return None


def _configure_trigger_line(node_map: NodeMap, settings: CameraSettings) -> float:
    """Select the trigger input, and return its debounce time in microseconds."""
    lines = [source for source in list_trigger_sources(node_map) if source != "Software"]
    if not lines:
        raise DeviceError(
            "the camera has no trigger line", hint='set trigger = "software" in [devices.camera]'
        )
    line = settings.trigger_line or lines[0]
    if line == settings.ready_line:
        raise DeviceError(f"{line} cannot be both the trigger_line and the ready_line")
    if node_map.write_if_supported("LineSelector", line):
        node_map.write_if_supported("LineMode", "Input")
        node_map.write_if_supported("LineInverter", False)
    debounce_us = node_map.read_value(*feature_names.LINE_DEBOUNCE_TIME) or 0.0
    node_map.write_value("TriggerSource", line)
    node_map.write_if_supported("TriggerActivation", "RisingEdge")
    return debounce_us


def _configure_ready_line(node_map: NodeMap, line: str, trigger_selector: str) -> None:
    signal_name = trigger_selector.removesuffix("Start") + "TriggerWait"
    message = f"the camera cannot output {signal_name} on {line}"
    selector_feature = node_map.find_feature(*feature_names.OUTPUT_SELECTOR)
    if selector_feature is None:
        raise DeviceError(message, hint="remove ready_line")
    if not node_map.write_if_supported(selector_feature, line):
        lines = ", ".join(node_map.list_entries(selector_feature))
        raise DeviceError(message, hint=f"set ready_line to one of {lines}, or remove it")
    node_map.write_if_supported("LineMode", *feature_names.OUTPUT_LINE_MODES)
    source_feature = node_map.find_feature(*feature_names.OUTPUT_SOURCE)
    sources = signal_name, *feature_names.READY_LINE_SOURCES
    if not (source_feature and node_map.write_if_supported(source_feature, *sources)):
        raise DeviceError(message, hint="remove ready_line")
    for name, values in feature_names.READY_LINE_VALUES.items():
        node_map.write_if_supported(name, *values)


def _set_pixel_format(
    node_map: NodeMap, requested_name: str | None, white_level: float | None
) -> PixelFormat:
    available_names = node_map.list_entries("PixelFormat")
    supported = [
        pixel_format
        for pixel_format in map(PixelFormat.from_name, available_names)
        if pixel_format and requested_name in (None, pixel_format.name)
    ]
    if not supported:
        raise DeviceError(
            f"pixel_format {requested_name or 'Mono or Bayer'} is unsupported or unavailable: "
            f"the camera has {', '.join(available_names)}"
        )
    # A bit depth other than the rig's would hide saturation or scale every frame down. The
    # exception is an explicitly requested 16-bit format, which may hold fewer significant bits.
    bit_depth = white_level and math.ceil(math.log2(white_level + 1))
    compatible = [
        pixel_format
        for pixel_format in supported
        if not bit_depth
        or pixel_format.bit_depth == bit_depth
        or (requested_name and pixel_format.bit_depth == 16 > bit_depth > 8)
    ]
    if not compatible:
        levels = ", ".join(f"{item.white_level} for {item.name}" for item in supported)
        raise DeviceError(
            f"white_level = {white_level:g} in [camera] does not fit the camera: {levels}"
        )
    selected = min(compatible, key=_rank_pixel_format)
    node_map.write_value("PixelFormat", selected.name)
    if white_level and bit_depth:
        return replace(selected, bit_depth=int(bit_depth), white_level=round(white_level))
    return selected


def _rank_pixel_format(pixel_format: PixelFormat) -> tuple[int, ...]:
    """Return a sort key that prefers the greatest depth up to 12 bits, then mono, then unpacked."""
    bit_depth = pixel_format.bit_depth
    return bit_depth > 12, -bit_depth, bool(pixel_format.bayer_pattern), bool(pixel_format.packing)


def _set_crop(
    node_map: NodeMap, size_feature: str, offset_feature: str, size: int | None, offset: int | None
) -> int:
    """Crop one axis, by default centered and at full size, and return the size in pixels."""
    node_map.write_if_supported(offset_feature, 0)
    size_node = node_map.get_node(size_feature)
    sensor_size = size_node.max
    max_size = sensor_size - (sensor_size - size_node.min) % size_node.inc
    actual_size = int(node_map.write_value(size_feature, size or max_size))
    if offset is None and node_map.find_feature(offset_feature):
        increment = math.lcm(2, node_map.get_node(offset_feature).inc)
        offset = (sensor_size - actual_size) // 2 // increment * increment
    if offset:
        if offset % 2 and node_map.read_value("PixelFormat").startswith("Bayer"):
            raise DeviceError(f"{offset_feature} must be even on a Bayer sensor, not {offset}")
        node_map.write_value(offset_feature, offset)
    return actual_size


def _set_exposure(node_map: NodeMap, exposure_us: float) -> float:
    name = node_map.find_feature(*feature_names.EXPOSURE_TIME)
    if name is None:
        raise DeviceError("the camera has no ExposureTime feature")
    return node_map.write_value(name, exposure_us, _EXPOSURE_TOLERANCE)


def _set_gain(node_map: NodeMap, settings: CameraSettings) -> float | None:
    """Set the gain, and return it in dB, or None if the camera has only raw units."""
    node_map.write_if_supported("GainSelector", *feature_names.GAIN_SELECTORS)
    if name := node_map.find_feature(*feature_names.GAIN):
        node = node_map.get_node(name)
        if node.min == 1 and "db" not in node.unit.lower():  # A linear factor, as on IDS cameras.
            factor = node_map.write_value(name, 10 ** (settings.gain_db / 20), _GAIN_TOLERANCE)
            return 20 * math.log10(factor)
        gain_db = settings.gain_db or max(0.0, node.min)
        return float(node_map.write_value(name, gain_db, _GAIN_TOLERANCE))
    if settings.gain_db:
        raise DeviceError(
            f"the camera has no gain in dB, but gain_db = {settings.gain_db:g}",
            hint="remove gain_db, and set GainRaw in [devices.camera.features] if it exists",
        )
    name = node_map.find_feature(*feature_names.RAW_GAIN)
    if name and name not in settings.features:
        node_map.write_value(name, node_map.get_node(name).min)
    return None


def _set_shutter_mode(node_map: NodeMap, settings: CameraSettings) -> None:
    name = node_map.find_feature(*feature_names.SHUTTER_MODE)
    if name and name not in settings.features:
        # Global reset is excluded, because it exposes lower rows for longer than upper rows.
        modes = *feature_names.GLOBAL_SHUTTER_MODES, *feature_names.ROLLING_SHUTTER_MODES
        node_map.write_if_accepted(name, *modes)


def _has_rolling_shutter(node_map: NodeMap, settings: CameraSettings) -> bool:
    """Return False only if the camera or `settings` states a global shutter and neither denies."""
    modes = {settings.shutter, node_map.read_value(*feature_names.SHUTTER_MODE)} - {None}
    return not modes or not modes <= {"global", *feature_names.GLOBAL_SHUTTER_MODES}
