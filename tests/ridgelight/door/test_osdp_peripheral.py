"""The peripheral against libosdp's control panel. The live loop is stepped by each test."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from osdp import LEDColor, commands

from ridgelight import DeviceError, EventFilter, Gallery, InputError, OsdpSettings, Station
from ridgelight.door import osdp_peripheral
from ridgelight.door.osdp_peripheral import run_osdp_peripheral
from tests.support.control_panel import KEY, ControlPanel, open_terminal
from tests.support.live_station import (
    FAST_POLICY,
    TIMEOUT_S,
    LoopHarness,
    ScriptedCaptureSource,
    make_sample,
    wait_until,
)
from tests.support.palms import create_palm_roi

CREDENTIAL = 0xCAFE1234
POLICY = replace(FAST_POLICY, preview_interval_s=0.1, idle_preview_interval_s=0.4)


class Door:
    def __init__(self, stack, key_path):
        self.stack, self.key_path = stack, key_path
        self.terminal = stack.enter_context(open_terminal())
        self.gallery, source = stack.enter_context(Gallery.temporary()), ScriptedCaptureSource()
        station = Station(self.gallery, source.rig.scanner())
        self.person_id = station.enroll("person-1", create_palm_roi(1)).person
        self.gallery.set_credential(self.person_id, CREDENTIAL)
        self.harness = LoopHarness(source, station, replace(POLICY, result_display_s=1e9))
        self.controller = self.harness.controller
        key_path.write_text(KEY.hex())

    def start_peripheral(self, **options):
        settings = OsdpSettings(self.terminal.port, **options)
        self.stack.enter_context(run_osdp_peripheral(self.controller, settings, self.key_path))

    def connect_panel(self, *arguments):
        panel = self.stack.enter_context(ControlPanel(self.terminal, *arguments))
        wait_until(lambda: self.controller.is_door_online)
        return panel

    def present_hand(self):
        self.harness.present_hand(make_sample(1))

    def wait_for_access(self, access):
        wait_until(lambda: self.harness.advance_time(0.01).access == access)

    def list_answers(self):
        event_filter = EventFilter(kinds=("granted", "denied", "undelivered"))
        events = self.gallery.list_events(event_filter=event_filter)
        return [event.detail.get("reason", event.kind) for event in reversed(events)]


@pytest.fixture
def door(tmp_path, monkeypatch):
    monkeypatch.setattr(osdp_peripheral, "_ANSWER_TIMEOUT_S", TIMEOUT_S)
    with ExitStack() as stack:
        yield Door(stack, tmp_path / "osdp.key")


def test_peripheral_match_is_encrypted_and_relock_is_no_denial(door):
    door.start_peripheral()
    panel = door.connect_panel()
    door.present_hand()
    assert wait_until(lambda: panel.card_numbers) == [CREDENTIAL]
    assert CREDENTIAL.to_bytes(4) not in door.terminal.received_bytes
    door.wait_for_access("pending")
    panel.flash_led(LEDColor.Green)
    door.wait_for_access("granted")
    assert door.controller.status.identity == "person-1"
    idle_state = commands.PermanentLEDParams(on_color=LEDColor.Red, on_count=1)
    panel.library.submit_command(0, commands.LED(permanent=idle_state))
    panel.library.submit_command(0, commands.Keyset(data=KEY[::-1]))  # Marks the end of the queue.
    wait_until(lambda: door.key_path.read_text().strip() == KEY[::-1].hex())
    assert door.harness.advance_time(0.01).access == "granted"
    assert door.list_answers() == ["granted"]


def test_peripheral_unreportable_matches_send_no_card(door):
    door.start_peripheral(card_format="wiegand26")
    door.gallery.set_credential(door.person_id, 1)
    door.present_hand()
    door.wait_for_access("undelivered")
    panel = door.connect_panel()
    for credential, is_simulated in ((2, True), (None, False), (2**24, False), (3, False)):
        door.gallery.set_credential(door.person_id, credential)
        door.controller.is_simulated = is_simulated
        door.present_hand()
    assert [(read.bits, read.data) for read in wait_until(lambda: panel.card_reads)] == [
        (26, bytes([0, 0, 0b1, 0b11000000]))
    ]
    assert door.list_answers() == ["offline", "simulated", "no_credential", "credential_too_long"]


def test_peripheral_suspended_panel_gets_no_expired_card(door):
    door.start_peripheral()
    panel = door.connect_panel()
    policy = door.controller.policy
    door.controller.policy = replace(policy, decision_ttl_s=0.05)
    with panel.library.lock:
        wait_until(lambda: not door.terminal.has_unread_command)
        door.present_hand()
        door.wait_for_access("undelivered")
    door.controller.policy = policy
    door.gallery.set_credential(door.person_id, 7)
    wait_until(lambda: door.present_hand() or panel.card_numbers)
    assert set(panel.card_numbers) == {7}


def test_peripheral_default_security_refuses_plain_text_panel(door):
    door.start_peripheral()
    with ControlPanel(door.terminal, None, ()) as panel:
        wait_until(lambda: len(door.terminal.received_bytes) > 60)
        door.present_hand()
        door.wait_for_access("undelivered")
    assert (panel.card_reads, door.controller.is_door_online) == ([], False)


def test_peripheral_install_mode_stores_key_of_panel(door):
    door.key_path.unlink()
    door.start_peripheral(security="install")
    panel = door.connect_panel(KEY, ())
    assert door.key_path.read_text().strip() == KEY.hex()
    assert door.key_path.stat().st_mode & 0o077 == 0
    assert panel.library.sc_wait(0, TIMEOUT_S)


@pytest.mark.parametrize("content", ["", "00" * 15, "é" * 32, bytes(range(0x30, 0x40)).hex()])
def test_peripheral_invalid_or_default_key_raises(door, content):
    door.key_path.write_text(content)
    with pytest.raises(InputError, match=r"osdp\.key"):
        door.start_peripheral()


def test_peripheral_replugged_port_is_reopened(door, tmp_path):
    link = tmp_path / "port"
    with open_terminal() as terminal:
        link.symlink_to(terminal.port)
        settings = OsdpSettings(str(link))
        door.stack.enter_context(run_osdp_peripheral(door.controller, settings, door.key_path))
        with ControlPanel(terminal):
            wait_until(lambda: door.controller.is_door_online)
        link.unlink()
    wait_until(lambda: not door.controller.is_door_online)
    door.present_hand()
    door.wait_for_access("undelivered")
    link.symlink_to(door.terminal.port)
    panel = door.connect_panel()
    door.gallery.set_credential(door.person_id, 7)
    door.present_hand()
    assert wait_until(lambda: panel.card_numbers) == [7]


def test_peripheral_port_in_use_raises(door):
    door.start_peripheral()
    with pytest.raises(DeviceError, match="OSDP port"):
        door.start_peripheral()
