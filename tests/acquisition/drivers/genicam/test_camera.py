"""Frame delivery by the GenICam driver, including known faults of cameras and harvesters."""

import numpy as np
import pytest

from ridgelight_acquisition.protocols import FrameSyncError
from ridgelight_acquisition.scan import DARK
from ridgelight_acquisition.session_io import load_session, save_session
from ridgelight_core.errors import DeviceError
from tests.support.commands import run_command
from tests.support.emulator.board import CYCLES_PER_S
from tests.support.emulator.camera import EmulatedCamera
from tests.support.emulator.node_map import Feature
from tests.support.emulator.scenes import LightCodedScene, create_small_rig, has_expected_frames

pytest_plugins = ["tests.support.emulator.fixtures"]


def test_read_frames_buffers_requeued_keeps_pixels(emulator, create_scanner):
    scanner = create_scanner(emulator.create_rig())
    frames = scanner.capture_frames([0, 1, 2])
    scanner.scan()  # The producer overwrites each buffer that is queued.
    for light_index, frame in enumerate(frames):
        assert np.array_equal(frame.pixels, LightCodedScene().render_frame(light_index))


@pytest.mark.parametrize("trigger_offset", [0, 2, 4])
def test_read_frames_incomplete_frame_is_not_replaced_by_next(
    emulator, create_scanner, trigger_offset
):
    emulator.inject_fault("incomplete_frame", trigger_offset)
    scanner = create_scanner(emulator.create_rig())
    assert has_expected_frames(scanner.scan())
    assert "incomplete" in scanner.last_error.message


def test_read_frames_truncated_frame_causes_retry(emulator, create_scanner):
    emulator.inject_fault("truncated_frame")
    scanner = create_scanner(emulator.create_rig())
    assert has_expected_frames(scanner.scan())
    assert "truncated: 384 of 768 bytes" in scanner.last_error.message


def test_read_frames_without_trigger_times_out(emulator, create_scanner):
    camera = create_scanner(emulator.create_rig(timeout_s=0.05)).camera
    camera.open()
    camera.start_acquisition(1)
    with pytest.raises(FrameSyncError, match=r"no frame within timeout_s = 0\.05"):
        next(camera.read_frames(1))


def test_capture_command_only_incomplete_frames_reports_device_fault(emulator, tmp_path):
    for trigger_offset in range(100):
        emulator.inject_fault("incomplete_frame", trigger_offset)
    result = run_command("capture", tmp_path / "scan", "--rig", emulator.write_rig_file())
    assert (result.status, len(result.stderr.splitlines())) == (4, 1)
    assert "incomplete" in result.stderr
    assert not (tmp_path / "scan").exists()


def test_start_acquisition_long_sequence_buffers_every_frame(emulator, create_scanner):
    scanner = create_scanner(emulator.create_rig(create_small_rig(8)))
    scanner.open()
    light_indices = [*range(8), DARK] * 2
    scanner.camera.start_acquisition(len(light_indices))
    scanner.ring.start_sequence(light_indices)
    scanner.ring.finish_sequence()
    frames = scanner.camera.read_frames(len(light_indices))
    for light_index, frame in zip(light_indices, frames, strict=True):
        assert np.array_equal(frame.pixels, LightCodedScene().render_frame(light_index))


def test_start_acquisition_stale_frames_are_discarded(emulator, create_scanner):
    scanner = create_scanner(emulator.create_rig())
    scanner.scan()
    for _ in range(2):
        emulator.inject_fault("stale_frame")
        emulator.advance_time(5)
    assert len(emulator.camera.stream.output_queue) == 2
    assert has_expected_frames(scanner.scan())
    assert scanner.spoiled == 0


@pytest.mark.parametrize(
    "format_name",
    ["Mono8", "Mono10", "Mono16", "Mono10p", "Mono12p", "Mono10Packed", "Mono12Packed"],
)
def test_read_frames_mono_format_is_bit_exact(emulator, create_scanner, format_name):
    bit_depth = int(format_name[4:6])
    base_rig = create_small_rig(white_level=2**bit_depth - 1)
    rig = emulator.create_rig(base_rig, camera={"pixel_format": format_name})
    (frame,) = create_scanner(rig).capture_frames([3])
    assert np.array_equal(frame.pixels, LightCodedScene().render_frame(3) << 4 >> 16 - bit_depth)


@pytest.mark.parametrize("format_name", ["Mono12", "Mono12p"])
def test_read_frames_row_padding_is_stripped(create_emulator, create_scanner, format_name):
    emulator = create_emulator(EmulatedCamera(row_padding=5))
    rig = emulator.create_rig(camera={"pixel_format": format_name})
    assert has_expected_frames(create_scanner(rig).scan())


class UniformColorScene:
    def render_frame(self, light_index, step_index):
        return np.full((16, 24, 3), [3200, 1600, 480])


@pytest.mark.parametrize("format_name", ["BayerRG12", "BayerGR12p", "BayerGB12Packed", "BayerBG12"])
def test_read_frames_bayer_format_returns_requested_channel(emulator, create_scanner, format_name):
    emulator.set_scene(UniformColorScene())
    for color, expected_count in {"red": 3200, "green": 1600, "blue": 480}.items():
        rig = emulator.create_rig(camera={"pixel_format": format_name, "colour": color})
        with create_scanner(rig) as scanner:
            assert np.unique(scanner.capture_frames([0])[0].pixels).tolist() == [expected_count]


@pytest.mark.parametrize("unit", ["ns", "ticks", None])
def test_read_frames_timestamp_is_exposure_start_or_none(create_emulator, create_scanner, unit):
    emulator = create_emulator(EmulatedCamera(timestamp_unit=unit))
    frames = create_scanner(emulator.create_rig()).capture_frames([0, 1])
    expected = [
        exposure.start_cycle / CYCLES_PER_S if unit else None
        for exposure in emulator.camera.exposures
    ]
    assert [frame.timestamp_s for frame in frames] == pytest.approx(expected)


@pytest.mark.parametrize("first_id", [0, 1])
def test_read_frames_frame_id_wraparound_needs_no_retry(emulator, create_scanner, first_id):
    emulator.camera.frame_id = 65533
    emulator.camera.get_next_frame_id = lambda frame_id: (
        first_id if frame_id == 65535 else frame_id + 1
    )
    scanner = create_scanner(emulator.create_rig())
    assert has_expected_frames(scanner.scan())
    assert scanner.spoiled == 0
    assert emulator.camera.frame_id < 5


def test_read_frames_frame_lost_at_wraparound_causes_retry(emulator, create_scanner):
    emulator.camera.frame_id = 65533
    emulator.camera.get_next_frame_id = lambda frame_id: frame_id % 65535 + 1
    emulator.inject_fault("lost_frame", 1)
    scanner = create_scanner(emulator.create_rig())
    assert has_expected_frames(scanner.scan())
    assert "lost" in scanner.last_error.message


def test_close_unplugged_camera_unloads_producer_and_reopens(emulator, create_scanner, capfd):
    scanner = create_scanner(emulator.create_rig(reconnect_s=0))
    emulator.replug_delay_ms = None
    emulator.inject_fault("camera_unplugged")
    with pytest.raises(DeviceError, match=r"was disconnected.*failed: the camera is not connected"):
        scanner.scan()
    assert not emulator.producer.is_loaded
    emulator.camera.is_connected = True  # Its features have been reset to their defaults.
    assert has_expected_frames(scanner.scan())
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("link_mtu", "trigger_line", "expected_hint"),
    [(1500, "Line3", "trigger wire"), (0, "Line1", "packet size")],
)
def test_read_frames_timeout_distinguishes_link_from_trigger_wire(
    create_emulator, create_scanner, link_mtu, trigger_line, expected_hint
):
    camera = EmulatedCamera(extra_features=[Feature("GevSCPSPacketSize", 1500)])
    camera.link_mtu = link_mtu
    rig = create_emulator(camera).create_rig(camera={"trigger_line": trigger_line})
    with pytest.raises(FrameSyncError) as error_info:
        create_scanner(rig, frame_timeout_s=0.1).scan()
    causes = [cause for cause in ("trigger wire", "packet size") if cause in error_info.value.hint]
    assert causes == [expected_hint]
    assert camera.get_value("TriggerSource") == trigger_line


@pytest.mark.parametrize(("link_mtu", "expected_size"), [(9000, 8192), (1500, 1496)])
def test_open_packet_size_fits_link(create_emulator, create_scanner, link_mtu, expected_size):
    camera = EmulatedCamera(extra_features=[Feature("GevSCPSPacketSize", 8192, increment=8)])
    camera.link_mtu = link_mtu
    scanner = create_scanner(create_emulator(camera).create_rig(), frame_timeout_s=0.2)
    assert has_expected_frames(scanner.scan())
    assert (camera.get_value("GevSCPSPacketSize"), scanner.spoiled) == (expected_size, 0)


def test_read_frames_left_aligned_16_bit_format_names_white_level(emulator, create_scanner):
    with pytest.raises(DeviceError, match="set white_level = 65535"):
        create_scanner(emulator.create_rig(camera={"pixel_format": "Mono16"})).scan()


def test_scan_bayer_format_keeps_color_channels_in_session(emulator, create_scanner, tmp_path):
    emulator.set_scene(UniformColorScene())
    scan = create_scanner(emulator.create_rig(camera={"pixel_format": "BayerRG12"})).scan()
    save_session(scan, tmp_path / "session")
    channels = load_session(tmp_path / "session").channels
    counts = {name: np.unique(channel.frames).tolist() for name, channel in channels.items()}
    assert counts == {"red": [3200], "blue": [480]}
