"""A GenICam camera that integrates the light of the firmware's pins, timed in CPU cycles."""

from dataclasses import dataclass

import numpy as np

from ridgelight_acquisition.scan import DARK
from tests.support.emulator.board import CYCLES_PER_US
from tests.support.emulator.node_map import EmulatedNodeMap, Feature
from tests.support.emulator.stream import (
    DataStream,
    apply_bayer_filter,
    encode_pixels,
    get_bit_depth,
)

_FORMAT_PREFIXES = ("Mono", "BayerRG", "BayerGR", "BayerGB", "BayerBG")
_FORMAT_SUFFIXES = ("8", "10", "12", "16", "10p", "12p", "10Packed", "12Packed")
PIXEL_FORMATS = tuple(prefix + suffix for prefix in _FORMAT_PREFIXES for suffix in _FORMAT_SUFFIXES)
_AUTO_FEATURES = ("ExposureAuto", "GainAuto", "BalanceWhiteAuto")

# GenTL's BUFFER_INFO_CMD values.
_TIMESTAMP, _IS_INCOMPLETE, _SIZE_FILLED, _WIDTH, _HEIGHT = 3, 7, 9, 10, 11
_X_PADDING, _FRAME_ID, _PAYLOAD_TYPE, _TIMESTAMP_NS = 14, 16, 19, 28


@dataclass
class Exposure:
    start_cycle: int
    end_cycle: int  # Of the last row.
    cycles_by_channel_mask: dict


class EmulatedCamera:
    """A camera with typical factory defaults: automatic controls, gamma and no trigger.

    ``scene.render_frame(light_index, step_index)`` returns 12-bit gray or RGB counts, of the size
    of the sensor or of the crop.
    """

    def __init__(
        self,
        serial="1001",
        *,
        sensor_shape=(48, 64),
        readout_us=1000.0,
        start_delay_us=40,
        link_latency_us=0,
        rolling_shutter=False,
        row_padding=0,
        timestamp_unit="ns",
        trigger_selectors=("FrameBurstStart", "FrameStart"),
        trigger_sources=("Software", "Line1", "Line3"),
        pixel_formats=PIXEL_FORMATS,
        omitted_features=(),
        extra_features=(),
    ):
        self.serial, self.sensor_shape, self.readout_us = serial, sensor_shape, readout_us
        self.start_delay_us, self.link_latency_us = start_delay_us, link_latency_us
        self.rolling_shutter, self.row_padding = rolling_shutter, row_padding
        self.timestamp_unit = timestamp_unit
        self.is_connected, self.is_open, self.is_acquiring = True, False, False
        self.board = self.scene = None
        self.stream = DataStream()
        self.light_by_channel_mask = {1 << channel: channel for channel in range(16)}
        self.frame_id = self.step_index = 0
        self.ignored_trigger_count = self.software_trigger_count = 0
        self.get_next_frame_id = lambda frame_id: frame_id + 1
        self.exposures = []
        self.next_frame_fault = None
        self.link_mtu = 9000  # Larger packets are dropped silently.
        self._is_busy = False
        self._acquisition_id = 0
        features = self._create_features(trigger_selectors, trigger_sources, pixel_formats)
        features = [feature for feature in features if feature.name not in omitted_features]
        self.node_map = EmulatedNodeMap([*features, *extra_features])

    def get_value(self, name, selector_value=None):
        return self.node_map.get_value(name, selector_value)

    def close(self):
        self.is_open = self.is_acquiring = False
        self.stream.close()

    def unplug_cable(self):
        self.is_connected = False
        self.close()
        self.node_map.values.clear()
        self.frame_id = 0

    def drive_ready_line(self):
        """Emulate an open-collector output that is low while the camera waits for a trigger."""
        is_enabled = self.get_value("LineSource", "Line2") == "FrameTriggerWait"
        is_ready = is_enabled and self.is_acquiring and not self._is_busy
        self.board.send_harness_command(f"ready {int(not is_ready)}")

    def receive_trigger(self, source="Line1"):
        get_value = self.get_value
        enabled_sources = [
            get_value("TriggerSource", selector)
            for selector in self.node_map.features["TriggerSelector"].entries
            if get_value("TriggerMode", selector) == "On"
        ]
        if not self.is_acquiring or enabled_sources != [source]:
            return
        if self._is_busy:
            self.ignored_trigger_count += 1
            return
        self._is_busy = True
        self.drive_ready_line()
        self.frame_id = self.get_next_frame_id(self.frame_id)
        exposure_us = get_value("ExposureTime") or get_value("ExposureTimeAbs")
        delay_us = self.start_delay_us + (get_value("TriggerDelay") or 0)
        start_cycle = self.board.cycle + round(delay_us * CYCLES_PER_US)
        end_cycle = start_cycle + round(exposure_us * CYCLES_PER_US)
        fault, self.next_frame_fault = self.next_frame_fault, None
        arguments = start_cycle, end_cycle, self.frame_id, fault, self._acquisition_id
        self.board.schedule_callback(
            end_cycle - self.board.cycle + self.readout_us * CYCLES_PER_US,
            lambda: self._finish_readout(*arguments),
        )

    def _create_features(self, selectors, sources, pixel_formats):
        get_value = self.get_value

        def compute_payload_size():
            image = np.zeros((get_value("Height"), get_value("Width")), np.uint16)
            return len(encode_pixels(image, get_value("PixelFormat"), self.row_padding))

        row_count, column_count = self.sensor_shape
        shutter_mode = "Rolling" if self.rolling_shutter else "Global"
        return [
            Feature("Width", column_count, minimum=2, maximum="WidthLimit", increment=2),
            Feature("Height", row_count, minimum=2, maximum="HeightLimit", increment=2),
            Feature("WidthLimit", 0, getter=lambda: column_count - get_value("OffsetX")),
            Feature("HeightLimit", 0, getter=lambda: row_count - get_value("OffsetY")),
            Feature("OffsetX", 0, maximum=column_count),
            Feature("OffsetY", 0, maximum=row_count),
            Feature("PayloadSize", 0, getter=compute_payload_size),
            Feature("PixelFormat", pixel_formats[0], (*pixel_formats, "RGB8")),
            Feature("ExposureTime", 3000.0, minimum=20, maximum=1e6),
            Feature("Gain", 6.0, maximum=24),
            *(Feature(name, "Continuous", ("Off", "Continuous")) for name in _AUTO_FEATURES),
            Feature("Gamma", 0.45, maximum=4),
            Feature("SensorShutterMode", shutter_mode, (shutter_mode, "GlobalReset")),
            Feature("SensorReadoutTime", 0.0, getter=lambda: self.readout_us),
            Feature("DeviceLinkSpeed", 0, getter=lambda: 380_000_000),
            Feature("TriggerSelector", selectors[0], selectors),
            Feature("TriggerMode", "Off", ("Off", "On"), selector="TriggerSelector"),
            Feature("TriggerSource", sources[-1], sources, selector="TriggerSelector"),
            Feature("TriggerSoftware", on_write=self._count_software_trigger),
            Feature("LineSelector", "Line1", ("Line1", "Line2")),
            Feature("LineSource", "Off", ("Off", "FrameTriggerWait"), selector="LineSelector"),
            Feature("AcquisitionMode", "SingleFrame", ("SingleFrame", "Continuous")),
            Feature("AcquisitionStart", on_write=lambda _: self._set_acquiring(True)),
            Feature("AcquisitionStop", on_write=lambda _: self._set_acquiring(False)),
        ]

    def _set_acquiring(self, is_acquiring):
        self.is_acquiring, self.step_index = is_acquiring, 0
        self._acquisition_id += 1

    def _count_software_trigger(self, _):
        self.software_trigger_count += 1

    def _finish_readout(self, start_cycle, end_cycle, frame_id, fault, acquisition_id):
        self._is_busy = False
        self.drive_ready_line()
        if not self.is_acquiring or acquisition_id != self._acquisition_id:
            return
        if self.rolling_shutter:
            end_cycle += round(self.readout_us * CYCLES_PER_US)
        cycles_by_mask = self.board.measure_illumination(start_cycle, end_cycle)
        self.exposures.append(Exposure(start_cycle, end_cycle, cycles_by_mask))
        counts = self._render_counts(cycles_by_mask)
        data = encode_pixels(counts, self.get_value("PixelFormat"), self.row_padding)
        if fault in ("truncated_frame", "incomplete_frame"):
            data = data[: len(data) // 2]
        info = {
            _IS_INCOMPLETE: ("?", fault == "incomplete_frame"),
            _SIZE_FILLED: ("N", len(data)),
            _FRAME_ID: ("Q", frame_id),
            _WIDTH: ("N", counts.shape[1]),
            _HEIGHT: ("N", counts.shape[0]),
            _X_PADDING: ("N", self.row_padding),
            _PAYLOAD_TYPE: ("N", 1),
        }
        if self.timestamp_unit == "ns":
            info[_TIMESTAMP_NS] = "Q", start_cycle * 1000 // CYCLES_PER_US
        elif self.timestamp_unit == "ticks":
            info[_TIMESTAMP] = "Q", start_cycle

        packet_size = self.get_value("GevSCPSPacketSize") or 0

        def deliver_frame():
            is_lost = fault == "lost_frame" or packet_size > self.link_mtu
            if not is_lost and acquisition_id == self._acquisition_id:
                self.stream.fill_buffer(data, info)

        if self.link_latency_us:
            self.board.schedule_callback(self.link_latency_us * CYCLES_PER_US, deliver_frame)
        else:
            deliver_frame()

    def _render_counts(self, cycles_by_mask):
        get_value, total_cycles = self.get_value, sum(cycles_by_mask.values())
        image = 0
        for mask, cycle_count in cycles_by_mask.items():
            frame = self.scene.render_frame(
                self.light_by_channel_mask.get(mask, DARK), self.step_index
            )
            image = image + cycle_count / total_cycles * frame
        self.step_index += 1
        if image.shape[:2] == self.sensor_shape:
            image = image[get_value("OffsetY") :, get_value("OffsetX") :]
            image = image[: get_value("Height"), : get_value("Width")]
        if any(get_value(name) == "Continuous" for name in _AUTO_FEATURES):
            image = image * 2000 / image.mean()
        if get_value("Gamma") not in (None, 1.0) and get_value("GammaEnable") in (None, True):
            image = 4095 * (image / 4095) ** get_value("Gamma")
        image = image * 10 ** ((get_value("Gain") or 0) / 20)
        pixel_format = get_value("PixelFormat")
        counts = np.minimum(image, 4095).astype(np.uint16) << 4 >> 16 - get_bit_depth(pixel_format)
        return apply_bayer_filter(counts, pixel_format) if counts.ndim == 3 else counts
