"""One verification or identification, with its audit event and its recording."""

from dataclasses import dataclass, replace

from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.settings import Settings
from ridgelight.station.context import StationContext
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.presentation_attack_detection import PAD_GATES


@dataclass(frozen=True, eq=False)
class Attempt:
    """A decision, the ID of the matched person if any, the sample, and the audit event's ID."""

    decision: Decision
    person_id: str | None
    sample: ProcessedSample
    event_id: int | None = None


def decide_and_log(
    context: StationContext,
    sample: ProcessedSample,
    settings: Settings,
    trait: str,
    claimed_id: str | None,
    *,
    live: bool,
) -> Attempt:
    """Verify `sample` of `trait` against `claimed_id`, or without a claim identify it."""
    recognition, matched_name = context.get_recognizer().recognize_with_name(
        sample, settings, claimed_id
    )
    decision, person_id = recognition.decision, recognition.decision.identity
    action = "identify" if claimed_id is None else "verify"
    outcome = {"decision": decision.decision, "score": decision.score}
    detail = {"trait": trait, "gate": decision.gate, "live": live}
    if claimed_id:
        detail["claimed"] = True
    kind = "suspected_fake" if decision.gate in PAD_GATES else action
    event_id = context.gallery.log_event(kind, claimed_id or person_id, outcome | detail)
    context.record_sample(
        sample,
        recognition.fitted_thresholds,
        action=action,
        claim=claimed_id,
        identity=person_id,
        threshold=decision.threshold,
        reason=decision.reason,
        settings=settings,
        revision=recognition.revision,
        **outcome,
    )
    return Attempt(replace(decision, identity=matched_name), person_id, sample, event_id)
