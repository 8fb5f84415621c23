"""The OSDP peripheral device: matches become card reads, and LED commands reach the kiosk."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from queue import Empty, SimpleQueue

import osdp
from osdp import Capability, LEDColor, LibFlag, commands, events

from ridgelight.door.card_formats import CardData, encode_credential
from ridgelight.door.osdp_key import KEY_SIZE, load_osdp_key, save_osdp_key
from ridgelight.door.osdp_settings import OsdpSettings
from ridgelight.door.serial_channel import ReconnectingChannel
from ridgelight.live.controller import LiveController
from ridgelight.live.models import Access, LiveDecision
from ridgelight_core.errors import RidgelightError

_logger = logging.getLogger(__name__)

# A controller waits 200 ms for a reply.
_REFRESH_INTERVAL_S = 0.01
# Time after a card read in which an LED command counts as the answer to it.
_ANSWER_TIMEOUT_S = 5.0
_ACCESS_BY_COLOR: dict[LEDColor, Access] = {LEDColor.Green: "granted", LEDColor.Red: "denied"}
# (function, compliance level, item count). Controllers expect a reader to accept buzzer commands.
_CAPABILITIES = osdp.PDCapabilities(
    [
        (Capability.CardDataFormat, 1, 0),
        (Capability.LEDControl, 4, 1),
        (Capability.AudibleControl, 2, 1),
    ]
)


@dataclass
class _CardRead:
    decision: LiveDecision
    card: CardData
    # On the monotonic clock, so that a step of the wall clock cannot extend it.
    deadline_s: float
    access: Access = "pending"


@contextmanager
def run_osdp_peripheral(
    controller: LiveController, settings: OsdpSettings, key_path: Path
) -> Iterator[None]:
    """Report the matches of `controller` to a door controller while the block runs."""
    with closing(ReconnectingChannel(settings.port, settings.baud_rate)) as channel:
        peripheral = _Peripheral(controller, settings, key_path, channel)
        stop_requested = threading.Event()
        thread = threading.Thread(
            target=peripheral.run_loop, args=(stop_requested,), name="osdp", daemon=True
        )
        controller.is_door_online = False
        thread.start()
        try:
            with controller.decisions.register_subscriber(peripheral.handle_decision):
                yield
        finally:
            stop_requested.set()
            thread.join()


class _Peripheral:
    """`handle_decision` runs on the live loop's thread, and all else on that of `run_loop`."""

    def __init__(
        self,
        controller: LiveController,
        settings: OsdpSettings,
        key_path: Path,
        channel: ReconnectingChannel,
    ) -> None:
        self._controller = controller
        self._settings = settings
        self._key_path = key_path
        self._channel = channel
        self._new_reads: SimpleQueue[_CardRead] = SimpleQueue()
        self._submitted_read: _CardRead | None = None
        self._delivered_read: _CardRead | None = None
        key = None if settings.security == "none" else load_osdp_key(key_path)
        if key is None and settings.security == "required":
            save_osdp_key(key_path, key := secrets.token_bytes(KEY_SIZE))
        self._device = self._create_device(key)

    def handle_decision(self, decision: LiveDecision) -> None:
        if decision.decision != "match" or decision.person is None:
            return
        if decision.simulated and not self._settings.allow_simulated:
            return self._report_undelivered(decision, "simulated")
        deadline_s = time.monotonic() + (decision.expires - datetime.now(UTC)).total_seconds()
        try:
            credential = self._controller.station.gallery.get_credential(decision.person)
        except RidgelightError:
            return self._report_undelivered(decision, "unavailable")
        if credential is None:
            return self._report_undelivered(decision, "no_credential")
        if (card := encode_credential(credential, self._settings.card_format)) is None:
            return self._report_undelivered(decision, "credential_too_long")
        self._controller.report_access("pending", decision)
        self._new_reads.put(_CardRead(decision, card, deadline_s))

    def run_loop(self, stop_requested: threading.Event) -> None:
        # Not the library's own loop: an expired read must be dropped before each reply.
        try:
            while not stop_requested.wait(_REFRESH_INTERVAL_S):
                self._submit_new_reads()
                if self._submitted_read and time.monotonic() >= self._submitted_read.deadline_s:
                    self._device.flush_events()
                self._device.ctx.refresh()
                while self._device.get_command(timeout=-1):  # The library's queue is unbounded.
                    pass
                self._update_link_state()
        finally:
            self._controller.is_door_online = False

    def _create_device(self, key: bytes | None) -> osdp.PeripheralDevice:
        settings, flags = self._settings, []
        if settings.security != "none":
            flags = [LibFlag.EnforceSecure if key else LibFlag.InstallMode]
        self._has_key = key is not None
        osdp.set_log_handler(lambda _address, _level, text, *_: _logger.debug("libosdp: %s", text))
        info = osdp.PDInfo(
            settings.address, self._channel, key, flags=flags, baud_rate=settings.baud_rate
        )
        return osdp.PeripheralDevice(
            info,
            _CAPABILITIES,
            osdp.LogLevel.Warning,
            self._handle_command,
            self._handle_completion,
        )

    def _update_link_state(self) -> None:
        is_secure = self._has_key and self._device.is_sc_active()
        # The library's state outlives a short failure of the port.
        is_online = self._channel.has_replied and self._device.is_online()
        is_online &= is_secure or self._settings.security == "none"
        if is_online != self._controller.is_door_online:
            _logger.info("the door controller is %s", "online" if is_online else "offline")
            self._controller.is_door_online = is_online
        if not is_online:
            self._device.flush_events()

    def _submit_new_reads(self) -> None:
        while True:
            try:
                read = self._new_reads.get_nowait()
            except Empty:
                return
            self._device.flush_events()  # Another person is at the door.
            self._delivered_read = None
            event = events.CardRead(
                format=osdp.CardFormat.Wiegand
                if read.card.is_wiegand
                else osdp.CardFormat.Unspecified,
                data=read.card.content,
                bits=read.card.bit_count,
            )
            if self._controller.is_door_online and self._device.submit_event(event):
                self._submitted_read = read
            else:
                self._report_undelivered(read.decision, "offline")

    def _handle_completion(self, _event: events.Event, status: osdp.CompletionStatus) -> None:
        read, self._submitted_read = self._submitted_read, None
        if read and status == osdp.CompletionStatus.Ok:
            read.deadline_s = time.monotonic() + _ANSWER_TIMEOUT_S
            self._delivered_read = read
        elif read:
            is_expired = time.monotonic() >= read.deadline_s
            self._report_undelivered(read.decision, "expired" if is_expired else "offline")

    def _handle_command(self, command: commands.Command) -> commands.Command | None:
        match command:
            case commands.LED():
                self._handle_led(command)
            case commands.Keyset(data=key):
                try:
                    save_osdp_key(self._key_path, key)
                except RidgelightError as error:
                    _logger.warning("the door controller's key is refused: %s", error)
                    raise osdp.NakError(osdp.NakCode.Record) from None
                self._has_key = True
            case commands.Status(type=osdp.StatusReportType.Local):
                return commands.Status(type=command.type, report=bytes(2))  # No tamper, power good.
            case commands.Buzzer():
                pass
            case _:  # Including a change of address, which a restart would undo.
                raise osdp.NakError(osdp.NakCode.Record)
        return None

    def _handle_led(self, command: commands.LED) -> None:
        read = self._delivered_read
        if read and time.monotonic() >= read.deadline_s:
            read = None
        state: commands.TemporaryLEDParams | commands.PermanentLEDParams | None = command.temporary
        if state is None or state.control_code != osdp.TemporaryLEDControlCode.Set:
            # A permanent color is the door's idle state, unless it answers a card read.
            state = command.permanent if read else None
        if not self._controller.is_door_online or state is None:
            return
        if (access := _ACCESS_BY_COLOR.get(state.on_color)) is None:
            return
        if read is None:
            self._controller.report_access(access)
        elif read.access not in (access, "granted"):  # Red after green means the door has locked.
            read.access = access
            self._controller.report_access(access, read.decision)

    def _report_undelivered(self, decision: LiveDecision, reason: str) -> None:
        _logger.warning(
            "decision id=%s was not sent to the door controller: %s", decision.id, reason
        )
        self._controller.report_access("undelivered", decision, reason=reason)
