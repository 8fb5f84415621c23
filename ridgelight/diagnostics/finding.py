"""The result of one diagnostic check."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from ridgelight_core.errors import DeviceError


@dataclass(frozen=True)
class Finding:
    """The result of one diagnostic check.

    Attributes
    ----------
    check : str
        Name of the check, such as ``"camera"`` or ``"exposure"``.
    status : {"ok", "warning", "fault"}
        Severity. A fault prevents usable scans.
    text : str
        Description of the result.
    advice : str or None
        The remedy, unless `status` is ``"ok"``.
    metadata : dict
        Measured values and device properties, by JSON key.
    """

    check: str
    status: Literal["ok", "warning", "fault"]
    text: str
    advice: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_error(cls, check: str, error: DeviceError, default_advice: str) -> Self:
        """Return a fault whose advice is the hint of `error`, or `default_advice` without one."""
        return cls(check, "fault", error.message, error.hint or default_advice)

    def downgrade_fault(self) -> Self:
        """Return a fault as a warning, and any other finding unchanged."""
        return replace(self, status="warning") if self.status == "fault" else self

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON record: the four main fields, followed by the metadata."""
        return {
            "check": self.check,
            "status": self.status,
            "text": self.text,
            "advice": self.advice,
            **self.metadata,
        }

    def __str__(self) -> str:
        line = f"{self.status:<8}{self.check}: {self.text}"
        return f"{line}\n{'':8}-> {self.advice}" if self.advice else line
