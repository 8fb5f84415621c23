"""The interface between the live loop and the purpose that a presentation serves."""

from dataclasses import dataclass
from typing import Protocol

from ridgelight.live.models import BiometricInstance
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.settings import Settings
from ridgelight.station.attempts import Attempt


@dataclass(frozen=True)
class SampleResult:
    """What a transaction made of one sample."""

    attempt: Attempt | None = None
    """The decision, if the transaction makes decisions."""
    retake_advice: str | None = None
    """Set if the sample was rejected and the same presentation may be scanned again."""


class Transaction(Protocol):
    """A biometric transaction: one or more presentations made for one purpose.

    The controller detects and scans hands, publishes decisions and applies the lockout. A
    transaction only says what to capture, and processes the samples.
    """

    @property
    def makes_decisions(self) -> bool:
        """Whether each presentation ends in a decision, and so is subject to the lockout."""

    @property
    def is_active(self) -> bool:
        """Whether the transaction accepts further samples."""

    @property
    def actor(self) -> str:
        """The client that began the transaction, for the audit log."""

    @property
    def instance(self) -> BiometricInstance:
        """The palm or knuckle to present next."""

    @property
    def settings(self) -> Settings:
        """Pipeline settings for capturing `instance`."""

    @property
    def withdrawal_message(self) -> str:
        """Text to display once a presentation is complete."""

    def enforce_deadline(self) -> None:
        """End the transaction if its deadline has passed."""

    def process_sample(self, sample: ProcessedSample, scan_start_s: float) -> SampleResult:
        """Process `sample`, whose scan began at clock time `scan_start_s`."""
