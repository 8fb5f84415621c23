"""The time that a camera needs to read out and transfer a frame, from the features that it has."""

from ridgelight_acquisition.device_settings import CameraSettings
from ridgelight_acquisition.drivers.genicam import feature_names
from ridgelight_acquisition.drivers.genicam.node_map import NodeMap

_MIN_LINK_BYTES_PER_S = 100_000  # A smaller value is in other units, such as Mbit/s.
_PACKET_OVERHEAD_FACTOR = 1.1
_READOUT_MARGIN_FACTOR = 1.05  # Basler documents its readout time as an estimate.
_MAX_FRAME_RATE_HZ = 2000  # A greater maximum is the range of the register, not of the sensor.


def read_link_speed(node_map: NodeMap) -> float | None:
    """Return the lowest reported link speed or throughput limit, in bytes per second."""
    speeds = [
        (node_map.read_value(name) or 0) * scale
        for name, scale in feature_names.LINK_SPEED_TO_BYTES_PER_S.items()
    ]
    if node_map.read_value("DeviceLinkThroughputLimitMode") != "Off":
        speeds.append(node_map.read_value(*feature_names.THROUGHPUT_LIMIT) or 0)
    return min((speed for speed in speeds if speed >= _MIN_LINK_BYTES_PER_S), default=None)


def read_transfer_us(node_map: NodeMap, link_bytes_per_s: float | None) -> float:
    """Return the time that one frame occupies the link, or 0 if `link_bytes_per_s` is None."""
    if not link_bytes_per_s:
        return 0.0
    payload_size = node_map.read_value("PayloadSize") or 0
    return _PACKET_OVERHEAD_FACTOR * 1e6 * payload_size / link_bytes_per_s


def negotiate_readout_us(
    node_map: NodeMap, settings: CameraSettings, exposure_us: float
) -> float | None:
    """Select the fastest readout, and return an upper bound of its time, or None if unreported.

    The trigger must be off, because some cameras hide their frame rate while it is on.
    """
    frame_rates_hz = map(node_map.read_value, feature_names.RESULTING_FRAME_RATE)
    frame_rate_hz = next(filter(None, frame_rates_hz), None)
    if readout_us := node_map.read_value(*feature_names.READOUT_TIME):
        period_us = 1e6 / frame_rate_hz if frame_rate_hz else 0.0
        return max(_READOUT_MARGIN_FACTOR * readout_us, period_us - exposure_us)
    # A free-running camera may expose during readout, so all of its period can be readout.
    frame_rate_hz = frame_rate_hz or _maximize_frame_rate(node_map, settings)
    return 1e6 / frame_rate_hz if frame_rate_hz else None


def _maximize_frame_rate(node_map: NodeMap, settings: CameraSettings) -> float | None:
    """Return the frame rate in Hz, raised if possible: it can set the clock of the sensor."""
    name = node_map.find_feature(*feature_names.FRAME_RATE)
    if name is None:
        return None
    if name in settings.features:
        return node_map.read_value(name)
    max_rate_hz = node_map.get_node(name).max
    if max_rate_hz > _MAX_FRAME_RATE_HZ:
        return None
    if not node_map.is_writable(name):
        return max_rate_hz
    node_map.write_if_accepted(name, max_rate_hz)
    return node_map.read_value(name)
