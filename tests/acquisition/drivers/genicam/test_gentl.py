"""Camera discovery, and containment of the side effects of harvesters."""

import signal
import subprocess
import sys

import pytest

from ridgelight.diagnostics.device_checks import check_cameras
from ridgelight_acquisition.drivers.genicam import gentl
from ridgelight_acquisition.rig import Rig
from ridgelight_core.errors import DeviceError
from tests.support.commands import run_command
from tests.support.emulator import producer
from tests.support.emulator.camera import EmulatedCamera
from tests.support.emulator.scenes import has_expected_frames

pytest_plugins = ["tests.support.emulator.fixtures"]


def test_open_camera_restores_sigint_handler(emulator, create_scanner):
    original_handler = signal.getsignal(signal.SIGINT)
    create_scanner(emulator.create_rig()).open()
    assert signal.getsignal(signal.SIGINT) is original_handler


def test_enumerate_cameras_while_one_is_open_keeps_it_valid(create_emulator, create_scanner):
    emulator = create_emulator(EmulatedCamera("1001"), EmulatedCamera("1002"))
    scanner = create_scanner(emulator.create_rig(camera={"serial": "1001"}))
    scanner.scan()
    findings = check_cameras(emulator.producer.path)
    statuses = {finding.metadata["serial"]: finding.status for finding in findings}
    assert statuses == {"1001": "fault", "1002": "ok"}  # The first is in use.
    assert has_expected_frames(scanner.scan())
    assert (scanner.spoiled, emulator.producer.enumeration_count) == (0, 1)


def test_enumerate_cameras_invalid_library_raises(viky_path, tmp_path):
    (path := tmp_path / "invalid.cti").write_text("not a library")
    with (
        pytest.raises(DeviceError, match=r"invalid\.cti cannot be loaded"),
        gentl.enumerate_cameras(path),
    ):
        pass


def test_select_camera_among_several_requires_serial(create_emulator, create_scanner):
    emulator = create_emulator(EmulatedCamera("2002"), EmulatedCamera("1001"))
    with pytest.raises(DeviceError, match=r"2002.*1001.*set serial"):
        create_scanner(emulator.create_rig()).scan()
    assert has_expected_frames(create_scanner(emulator.create_rig(camera={"serial": 2002})).scan())


def test_doctor_library_without_gentl_functions_names_cause(avr_toolchain, viky_path, tmp_path):
    path = tmp_path / "empty.cti"
    subprocess.run(["gcc", "-shared", "-x", "c", "-o", path, "-"], input=b"int x;", check=True)
    result = run_command("doctor", "--cti", path, "--port", tmp_path / "no-ring")
    assert result.status == 4
    assert "GCInitLib" in result.stdout


@pytest.mark.parametrize("function_name", ["GCInitLib", "TLOpen", "TLOpenInterface"])
def test_select_camera_producer_fails_to_open_reports_cause(
    emulator, create_scanner, monkeypatch, function_name
):
    def deny_access(self):
        raise producer.GenTLError(producer.ERR_DENIED)

    monkeypatch.setattr(producer.EmulatedProducer, function_name, deny_access)
    with pytest.raises(DeviceError, match=r"failed to enumerate cameras: .*ID: -\d+"):
        create_scanner(emulator.create_rig()).open()


def replace_port_url(monkeypatch, url, is_remote):
    """Make the remote port, or else all local ports, report `url`; None means no URL."""
    write_url_info = producer.EmulatedProducer.GCGetPortURLInfo

    def is_affected(port):
        return is_remote == (port >= 10 and port % 10 == producer.REMOTE)

    def write_url_count(self, port, count):
        producer._write_struct(count, "I", int(url is not None or not is_affected(port)))

    def write_replaced_info(self, port, index, info_id, type_address, address, size):
        if is_affected(port) and info_id & 0xFFFF_FFFF == 0:
            producer._write_info({0: url}, 0, type_address, address, size)
        else:
            write_url_info(self, port, index, info_id, type_address, address, size)

    monkeypatch.setattr(producer.EmulatedProducer, "GCGetNumPortURLs", write_url_count)
    monkeypatch.setattr(producer.EmulatedProducer, "GCGetPortURLInfo", write_replaced_info)


INVALID_URLS = [None, "local:\udcff\udcfe.xml"]


@pytest.mark.parametrize("url", INVALID_URLS, ids=["missing", "not-utf-8"])
def test_open_camera_invalid_local_port_url_is_ignored(emulator, create_scanner, monkeypatch, url):
    replace_port_url(monkeypatch, url, is_remote=False)
    assert has_expected_frames(create_scanner(emulator.create_rig()).scan())


@pytest.mark.parametrize("url", INVALID_URLS, ids=["missing", "not-utf-8"])
def test_open_camera_invalid_remote_port_url_raises(emulator, create_scanner, monkeypatch, url):
    replace_port_url(monkeypatch, url, is_remote=True)
    with pytest.raises(DeviceError, match="cannot be opened"):
        create_scanner(emulator.create_rig()).open()
    assert not emulator.producer.is_loaded


def test_capture_python_without_genicam_build_names_cause(tmp_path, monkeypatch):
    (rig_path := tmp_path / "rig.toml").write_text(Rig.reference().to_toml())
    gentl.import_harvesters.cache_clear()
    monkeypatch.setitem(sys.modules, "harvesters", None)
    monkeypatch.setattr(gentl, "_LAST_GENICAM_PYTHON", (3, 0))
    result = run_command("capture", tmp_path / "scan", "--rig", rig_path)
    assert result.status == 4
    assert "genicam, which has no build for Python 3." in result.stderr
