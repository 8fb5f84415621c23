"""libosdp's own control panel, at the other end of a pseudo-terminal."""

import os
import select
import tty
from contextlib import closing, suppress

import osdp
from osdp import commands, events

KEY = bytes(range(16))


class PseudoTerminal(osdp.Channel):
    """The master side. A station opens `port`."""

    def __init__(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.port = os.ttyname(self._slave)
        self.received_bytes = b""

    @property
    def has_unread_command(self):
        return bool(select.select([self._slave], [], [], 0)[0])

    def read(self, max_bytes):
        with suppress(BlockingIOError):
            self.received_bytes += (content := os.read(self._master, max_bytes))
            return content
        return b""

    def write(self, buf):
        return os.write(self._master, buf)

    def flush(self):
        self.read(4096)

    def close(self):
        os.close(self._master)
        os.close(self._slave)


def open_terminal():
    return closing(PseudoTerminal())


class ControlPanel:
    """Polls address 0 within a ``with`` block. Hold `library.lock` to suspend it."""

    def __init__(self, terminal, key=KEY, flags=(osdp.LibFlag.EnforceSecure,)):
        self.card_reads = []
        info = osdp.PDInfo(0, terminal, key, flags=list(flags))
        self.library = osdp.ControlPanel([info], osdp.LogLevel.Emergency, self._handle_event)

    def __enter__(self):
        self.library.start()
        return self

    def __exit__(self, *_):
        self.library.teardown()

    @property
    def card_numbers(self):
        return [int.from_bytes(card_read.data) for card_read in self.card_reads]

    def flash_led(self, color):
        state = commands.TemporaryLEDParams(on_color=color, on_count=10, timer_count=10)
        assert self.library.submit_command(0, commands.LED(temporary=state))

    def _handle_event(self, address, event):
        if isinstance(event, events.CardRead):
            self.card_reads.append(event)
        return 0
