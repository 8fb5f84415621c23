"""The `Camera` implementation for GenICam devices, using harvesters and a GenTL producer."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_acquisition.camera_model import CameraModel
from ridgelight_acquisition.device_settings import Devices
from ridgelight_acquisition.drivers.genicam import feature_names, gentl
from ridgelight_acquisition.drivers.genicam.configuration import (
    CameraConfiguration,
    configure_camera,
    list_trigger_sources,
    set_trigger_source,
)
from ridgelight_acquisition.drivers.genicam.node_map import NodeMap
from ridgelight_acquisition.protocols import Frame, FrameSyncError
from ridgelight_acquisition.scan import COLOR_CHANNELS
from ridgelight_core.errors import DeviceError

_POLL_TIMEOUT_S = 0.0005  # Not 0, which harvesters treats as infinite.
_EXTRA_BUFFER_COUNT = 2
_PENDING_FRAME_WAIT_PERIODS = 1.25
_MAX_16_BIT_FRAME_ID = 0xFFFF
_STANDARD_PACKET_SIZE = 1500  # The MTU of Ethernet without jumbo frames, in bytes.
_DISCONNECTED_MESSAGE = "the camera was disconnected or has failed"
_LINK_HINT = "check the cable, and on GigE the packet size and receive buffers"
_TRIGGER_HINT = "check the trigger wire and trigger_line"
_STREAM_HINT = "check the cable, and on Linux with USB that usbfs_memory_mb holds a scan"


class GenICamCamera:
    """A GenICam camera. `ridgelight_acquisition.protocols.Camera` specifies the methods.

    Parameters
    ----------
    devices : Devices
        The ``[devices]`` table of the rig.
    model : CameraModel, optional
        Gives the frame size and the white level. By default the full sensor is used.
    """

    def __init__(self, devices: Devices, model: CameraModel | None = None) -> None:
        self._settings = devices.camera
        self._timeout_s = devices.timeout_s
        self._model = model
        self._exit_stack = ExitStack()
        self._acquirer: Any = None
        self._configuration: CameraConfiguration | None = None
        self._buffer_pool: list[bytes] = []
        self._is_synchronized = False
        self._incomplete_frame_count = 0
        self._frame_number = 0
        self._last_frame_id: int | None = None

    @property
    def hardware_triggered(self) -> bool:
        """Whether the ring starts each exposure."""
        return self._settings.trigger == "hardware"

    @property
    def configuration(self) -> CameraConfiguration:
        """The settings as read back from the open camera."""
        if self._configuration is None:
            raise DeviceError("the camera is not connected")
        return self._configuration

    def compute_usb_buffer_size(self, frame_count: int) -> int:
        """Return the bytes that an acquisition of `frame_count` frames queues; 0 unless on USB."""
        configuration = self.configuration
        if _read_optional_field(self._acquirer.device, "tl_type") != "U3V":
            return 0
        frame_shape = configuration.height, configuration.width
        frame_size = configuration.pixel_format.compute_byte_count(*frame_shape)
        return (frame_count + _EXTRA_BUFFER_COUNT) * frame_size

    def open(self) -> None:
        """Connect to the camera and configure it."""
        if self._configuration:
            return
        settings = self._settings
        with ExitStack() as stack, gentl.translate_errors("the camera cannot be configured"):
            camera = stack.enter_context(gentl.select_camera(settings.cti, settings.serial))
            acquirer = stack.enter_context(gentl.open_camera(camera))
            node_map = NodeMap(acquirer.remote_device.node_map)
            configuration = configure_camera(node_map, settings, self._model)
            configuration.pixel_format.load_kernels()
            # harvesters drops an incomplete frame and reports it only through this callback.
            callback = gentl.import_harvesters().Callback()
            callback.emit = self._count_incomplete_frame
            acquirer.add_callback(acquirer.Events.INCOMPLETE_BUFFER, callback)
            acquirer._create_raw_buffers = self._allocate_buffers
            self._acquirer, self._configuration = acquirer, configuration
            stack.callback(self._clear_connection)
            self._negotiate_packet_size(node_map)
            self._exit_stack = stack.pop_all()

    def close(self) -> None:
        """Release the camera and its producer."""
        self._exit_stack.close()

    def start_acquisition(self, frame_count: int) -> None:
        """Discard stale frames and queue buffers for `frame_count` new ones."""
        acquirer = self._get_acquirer()
        buffer_count = max(frame_count + _EXTRA_BUFFER_COUNT, acquirer.num_buffers)
        is_reusable = self._is_synchronized and buffer_count == acquirer.num_buffers
        if is_reusable and not self.discard_pending_frames():
            return
        # Restarting the stream also discards frames that are in transit.
        with gentl.translate_errors(_DISCONNECTED_MESSAGE):
            acquirer.stop()
        with gentl.translate_errors("the camera's stream cannot be started", _STREAM_HINT):
            acquirer.num_buffers = buffer_count
            acquirer.start()
        self._last_frame_id = None
        self.discard_pending_frames()
        self._is_synchronized = True

    def send_software_trigger(self) -> None:
        """Start one exposure."""
        with gentl.translate_errors(_DISCONNECTED_MESSAGE):
            self._get_acquirer().remote_device.node_map.TriggerSoftware.execute()

    def read_frames(self, frame_count: int) -> Iterator[Frame]:
        """Yield the next `frame_count` frames as they arrive."""
        # If the iteration does not complete, the next acquisition restarts the stream.
        was_synchronized, self._is_synchronized = self._is_synchronized, False
        for frame_index in range(frame_count):
            with gentl.translate_errors(_DISCONNECTED_MESSAGE):
                buffer = self._wait_for_buffer()
                if buffer is None:
                    raise FrameSyncError(
                        f"the camera sent no frame within timeout_s = {self._timeout_s:g}",
                        hint=self._diagnose_timeout(frame_index),
                    )
                try:
                    frame_number = self._update_frame_number(buffer)
                    timestamp_s = self._read_timestamp_s(buffer)
                    counts = self._copy_pixels(buffer)
                finally:
                    buffer.parent.queue_buffer(buffer)
            pixel_format, color = self.configuration.pixel_format, self._settings.colour
            # Another `colour` implies LEDs of that color, which leave the other channels dark.
            names = COLOR_CHANNELS if pixel_format.bayer_pattern and color == "green" else ()
            channels = {name: pixel_format.extract_channel(counts, name) for name in names}
            pixels = pixel_format.extract_channel(counts, color)
            yield Frame(frame_number, pixels, timestamp_s, channels)
        self._is_synchronized = was_synchronized

    def discard_pending_frames(self, trigger_interval_s: float = 0.0) -> int:
        """Discard the frames that have not been read, and return their count."""
        acquirer = self._get_acquirer()
        if trigger_interval_s:
            # Whatever the latency of the link, consecutive frames arrive one period apart.
            period_s = max(trigger_interval_s, self.configuration.timing.period_us / 1e6)
            time.sleep(_PENDING_FRAME_WAIT_PERIODS * period_s)
        discarded_count = empty_poll_count = 0
        with gentl.translate_errors(_DISCONNECTED_MESSAGE):
            # Two empty polls, because try_fetch times out without polling if it is preempted.
            while empty_poll_count < 2 and discarded_count <= acquirer.num_buffers:
                if buffer := self._poll_buffer():
                    buffer.parent.queue_buffer(buffer)
                if buffer or self._incomplete_frame_count:
                    discarded_count += 1
                else:
                    empty_poll_count += 1
        if discarded_count:
            self._is_synchronized = False
        return discarded_count

    def _get_acquirer(self) -> Any:
        if self._acquirer is None:
            raise DeviceError("the camera is not connected")
        return self._acquirer

    def _clear_connection(self) -> None:
        self._acquirer = self._configuration = None
        self._is_synchronized = False

    def _negotiate_packet_size(self, node_map: NodeMap) -> None:
        """Fall back to standard GigE packets if the link does not carry jumbo frames."""
        name = node_map.find_feature(*feature_names.PACKET_SIZE)
        if name is None or name in self._settings.features:
            return
        packet_size = node_map.read_value(name) or 0
        if packet_size > _STANDARD_PACKET_SIZE and self._probe_link(node_map) is False:
            node = node_map.get_node(name)
            remainder = (_STANDARD_PACKET_SIZE - node.min) % node.inc
            node_map.write_value(name, _STANDARD_PACKET_SIZE - remainder)

    def _probe_link(self, node_map: NodeMap) -> bool | None:
        """Return whether a software-triggered frame arrives; None without a software trigger."""
        if "Software" not in list_trigger_sources(node_map):
            return None
        acquirer, source = self._get_acquirer(), node_map.read_value("TriggerSource")
        acquirer.stop()
        try:
            set_trigger_source(node_map, "Software")
            self.start_acquisition(1)
            self.send_software_trigger()
            return self._wait_for_buffer() is not None
        except FrameSyncError:
            return False
        finally:
            self._is_synchronized = False
            acquirer.stop()
            set_trigger_source(node_map, source)

    def _diagnose_timeout(self, received_frame_count: int) -> str:
        """Return the hint for a frame timeout. A producer may drop incomplete frames silently."""
        if not self.hardware_triggered:
            return _LINK_HINT
        if received_frame_count:
            return f"increase readout_us, or {_LINK_HINT}"
        match self._probe_link(NodeMap(self._get_acquirer().remote_device.node_map)):
            case True:
                return f"a software trigger works, so {_TRIGGER_HINT}"
            case False:
                return f"a software trigger fails too, so {_LINK_HINT}"
        return f"{_TRIGGER_HINT}; {_LINK_HINT}"

    def _allocate_buffers(self, buffer_count: int, byte_count: int) -> list[bytes]:
        """Return pooled buffers, because genicam leaks those of an unplugged camera."""
        pool = [buffer for buffer in self._buffer_pool if len(buffer) == byte_count]
        self._buffer_pool = pool + [bytes(byte_count) for _ in range(buffer_count - len(pool))]
        return self._buffer_pool[:buffer_count]

    def _count_incomplete_frame(self, context: object = None) -> None:
        self._incomplete_frame_count += 1

    def _poll_buffer(self) -> Any:
        self._incomplete_frame_count = 0
        return self._get_acquirer().try_fetch(timeout=_POLL_TIMEOUT_S, is_raw=True)

    def _wait_for_buffer(self) -> Any:
        """Return the next buffer, or None after the timeout."""
        deadline = time.monotonic() + self.configuration.timing.period_us / 1e6 + self._timeout_s
        while True:
            is_last_poll = time.monotonic() > deadline
            if buffer := self._poll_buffer():
                return buffer
            if self._incomplete_frame_count:
                raise FrameSyncError("a frame arrived incomplete", hint=_LINK_HINT)
            if is_last_poll:
                return None

    def _copy_pixels(self, buffer: Any) -> NDArray[Any]:
        """Return a copy of the sensor counts, because a queued buffer is overwritten."""
        configuration = self.configuration
        height = _read_optional_field(buffer, "height") or configuration.height
        width = _read_optional_field(buffer, "width") or configuration.width
        if (height, width) != (configuration.height, configuration.width):
            raise DeviceError(f"the camera changed its frame size to {width} x {height}")
        row_padding = _read_optional_field(buffer, "padding_x") or 0
        offset = _read_optional_field(buffer, "image_offset") or 0
        data = np.frombuffer(buffer.raw_buffer, np.uint8)
        data = data[: _read_optional_field(buffer, "size_filled")]
        pixel_format = configuration.pixel_format
        expected_size = offset + pixel_format.compute_byte_count(height, width, row_padding)
        if len(data) < expected_size:
            raise FrameSyncError(
                f"a frame arrived truncated: {len(data)} of {expected_size} bytes", hint=_LINK_HINT
            )
        counts = pixel_format.unpack_pixels(data[offset:], height, width, row_padding)
        # Vendors align fewer significant bits in a 16-bit pixel to either end.
        if pixel_format.bit_depth < 16 == pixel_format.storage_bit_count and (
            (max_count := int(counts.max())) >> pixel_format.bit_depth
        ):
            raise DeviceError(
                f"a {pixel_format.name} frame holds the count {max_count}, "
                f"but white_level = {pixel_format.white_level}",
                hint="set white_level = 65535 in [camera], or choose another pixel_format",
            )
        return counts

    def _update_frame_number(self, buffer: Any) -> int:
        """Return the frame number, unwrapping GigE frame IDs that wrap from 65535 to 1 or 0."""
        previous_id, frame_id = self._last_frame_id, _read_optional_field(buffer, "frame_id")
        self._last_frame_id = frame_id
        if previous_id is None or frame_id is None or previous_id == frame_id == 0:
            self._frame_number += 1
        elif frame_id < previous_id <= _MAX_16_BIT_FRAME_ID:
            self._frame_number += _MAX_16_BIT_FRAME_ID - previous_id + max(frame_id, 1)
        else:
            self._frame_number += frame_id - previous_id
        return self._frame_number

    def _read_timestamp_s(self, buffer: Any) -> float | None:
        if not self._settings.timestamps:
            return None
        if timestamp_ns := _read_optional_field(buffer, "timestamp_ns"):
            return timestamp_ns / 1e9
        ticks = _read_optional_field(buffer, "timestamp")
        frequency_hz = ticks and _read_optional_field(self._acquirer.device, "timestamp_frequency")
        return ticks / frequency_hz if frequency_hz else None


def _read_optional_field(gentl_module: Any, name: str) -> Any:
    """Return a GenTL info field, or None if the producer does not implement it."""
    try:
        return getattr(gentl_module, name, None)
    except gentl.get_error_types():
        return None
