"""Verification and identification against the cached references, and their thresholds."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ridgelight.gallery.errors import GalleryCorruptError
from ridgelight.gallery.models import Checkpoint
from ridgelight.gallery.stored_thresholds import load_thresholds, save_thresholds
from ridgelight.pipeline.sample_processing import ProcessedSample
from ridgelight.settings import Settings
from ridgelight.station.reference_cache import ReferenceCache
from ridgelight.station.stored_index import IndexSnapshot
from ridgelight_core.errors import InputError, Retake
from ridgelight_recognition.comparison.selection import get_score_name, resolve_score_name
from ridgelight_recognition.decision.recognition import decide
from ridgelight_recognition.decision.result import Decision
from ridgelight_recognition.decision.threshold_fitting import fit_thresholds
from ridgelight_recognition.decision.thresholds import Thresholds, get_default_thresholds


class NotEnrolledError(InputError):
    """The gallery, or the claimed person, has no sample of the requested trait."""


@dataclass(frozen=True)
class Recognition:
    """A decision whose identity is a person ID, with the gallery state that it is based on."""

    decision: Decision
    revision: int
    fitted_thresholds: Thresholds | None


def select_default_thresholds(
    overrides: Iterable[Thresholds], trait: str, score_name: str
) -> Thresholds:
    """Return the first of `overrides` for `trait` and `score_name`, or else the built-in ones."""
    for thresholds in overrides:
        if (thresholds.trait, resolve_score_name(thresholds.method)) == (trait, score_name):
            return thresholds
    return get_default_thresholds(trait, score_name)


class Recognizer:
    """Makes decisions in terms of person IDs. Thread-safe; it writes no audit events.

    Parameters
    ----------
    cache : ReferenceCache
        The references.
    default_thresholds : iterable of Thresholds
        Used in place of the built-in ones for their trait and method, until the gallery has
        fitted its own.
    """

    def __init__(
        self, cache: ReferenceCache, default_thresholds: Iterable[Thresholds] = ()
    ) -> None:
        self.cache = cache
        self._default_thresholds = tuple(default_thresholds)
        self._fitted: dict[tuple[str, str], tuple[Checkpoint, Thresholds | None]] = {}

    def recognize(
        self,
        sample: ProcessedSample,
        settings: Settings,
        claimed_id: str | None = None,
        *,
        exclude: Collection[int] = (),
        thresholds: Thresholds | None = None,
    ) -> Recognition:
        """Verify `sample` against `claimed_id` (1:1), or without a claim identify it (1:N).

        The samples in `exclude` count as not enrolled. `thresholds` overrides those in effect.
        A failed quality check gives the decision ``retake``.
        """
        trait = sample.roi.trait if sample.roi else settings.trait
        # MDCR compares a claim with the other candidates, so it needs all references.
        required_id = None if settings.method == "mdcr" else claimed_id
        index = self.cache.get_snapshot(trait, required_id)
        fitted = self.load_fitted_thresholds(index, settings.method)
        if check := sample.failed_check:
            decision = Decision("retake", reason=check.advice, gate=check.gate)
        elif sample.roi:
            thresholds = thresholds or self.get_thresholds(index, settings.method)
            try:
                decision = decide(
                    index,
                    sample.roi,
                    claim=claimed_id,
                    method=settings.method,
                    false_match_rate=settings.false_match_rate,
                    thresholds=thresholds,
                    exclude=exclude,
                    gate_limits=settings.gate_limits,
                )
            except Retake as retake:
                decision = Decision("retake", reason=retake.advice, gate=retake.gate)
        return Recognition(decision, index.checkpoint.version.revision, fitted)

    def recognize_with_name(
        self, sample: ProcessedSample, settings: Settings, claimed_id: str | None = None
    ) -> tuple[Recognition, str | None]:
        """Return the result of `recognize`, and the name of the matched person, if any.

        The comparison is repeated if that person was deleted while it ran.
        """
        unnamed_ids = set()
        while True:
            recognition = self.recognize(sample, settings, claimed_id)
            person_id = recognition.decision.identity
            name = person_id and self.cache.gallery.get_person_name(person_id)
            if person_id is None or name:
                return recognition, name
            if person_id in unnamed_ids:
                raise GalleryCorruptError(
                    f"gallery is corrupt: sample {recognition.decision.sample} has no person",
                    hint="restore a backup",
                )
            unnamed_ids.add(person_id)

    def validate_enrolled(self, trait: str, person_id: str | None = None) -> None:
        """Raise `NotEnrolledError` unless `person_id`, or any person, has a sample of `trait`."""
        gallery = self.cache.gallery
        index = self.cache.get_snapshot(trait, person_id)
        if len(index if person_id is None else index.get_sample_ids(person_id)):
            return
        if any(person_id in (None, owner_id) for owner_id in index.quarantined.values()):
            raise GalleryCorruptError(
                f"gallery is corrupt: every {trait} sample to compare with fails authentication",
                hint="restore a backup",
            )
        if person_id is not None:
            name = gallery.get_person_name(person_id)
            raise NotEnrolledError(f"{name!r} has no {trait} enrolled")
        if traits := gallery.list_traits():
            hint = f"use {{parameter}} {' or '.join(traits)}"
            raise NotEnrolledError(f"no {trait} is enrolled", hint=hint, parameter="trait")
        raise NotEnrolledError(f"the gallery is empty: no {trait} is enrolled")

    def get_thresholds(self, index: IndexSnapshot, method: str = "default") -> Thresholds:
        """Return the fitted thresholds for `method`, or else the default ones."""
        fitted = self.load_fitted_thresholds(index, method)
        return fitted or self.get_default_thresholds(index.trait, method)

    def get_default_thresholds(self, trait: str, method: str = "default") -> Thresholds:
        """Return the thresholds that apply until the gallery has fitted its own."""
        score_name = self._get_score_name(method)
        return select_default_thresholds(self._default_thresholds, trait, score_name)

    def load_fitted_thresholds(self, index: IndexSnapshot, method: str) -> Thresholds | None:
        """Return the gallery's own thresholds, if any. Methods with one score share them."""
        key = index.trait, self._get_score_name(method)
        checkpoint, thresholds = self._fitted.get(key, (None, None))
        if checkpoint != index.checkpoint:
            content = load_thresholds(self.cache.gallery, *key)
            thresholds = None if content is None else Thresholds.model_validate_json(content)
            if not self.is_applicable(thresholds):
                thresholds = None
            self._fitted[key] = index.checkpoint, thresholds
        return thresholds

    def is_applicable(self, fitted: Thresholds | None) -> bool:
        """Return whether stored thresholds were fitted to the comparator's current score."""
        return bool(fitted and fitted.template_version == self.cache.comparator.template_version)

    def fit_thresholds(self, trait: str, method: str) -> None:
        """Fit thresholds to the gallery's non-mated scores, and store them."""
        gallery = self.cache.gallery
        index = self.cache.get_snapshot(trait)
        content = fit_thresholds(index, gallery.load_roi, method).model_dump_json().encode()
        save_thresholds(gallery, trait, self._get_score_name(method), method, content)

    def reset_thresholds(self, trait: str, method: str) -> None:
        """Remove the gallery's own thresholds."""
        save_thresholds(self.cache.gallery, trait, self._get_score_name(method), method, None)

    def _get_score_name(self, method: str) -> str:
        return get_score_name(self.cache.comparator, method)
