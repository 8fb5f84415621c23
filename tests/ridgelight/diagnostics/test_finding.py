"""Conversion of errors to findings."""

from ridgelight.diagnostics.finding import Finding
from ridgelight_core.errors import DeviceError


def test_from_error_semicolon_in_message_is_not_split():
    finding = Finding.from_error("ring", DeviceError("port a; b failed"), "default")
    assert (finding.text, finding.advice) == ("port a; b failed", "default")


def test_from_error_with_hint_uses_it_as_advice():
    finding = Finding.from_error("ring", DeviceError("failed", hint="replug it"), "default")
    assert finding.to_dict() == {
        "check": "ring",
        "status": "fault",
        "text": "failed",
        "advice": "replug it",
    }
