"""The mapping from a false match rate (FMR) per attempt to a score threshold."""

from math import log10
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator

from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.selection import resolve_score_name
from ridgelight_recognition.parameters import ScoreTail
from ridgelight_recognition.traits import TRAITS, get_trait

DEFAULT_FALSE_MATCH_RATE = 1e-5
ANCHOR_FALSE_MATCH_RATE = 0.01
# Size of the smallest population behind the default thresholds.
DEFAULT_SUBJECT_COUNT = 100


class MissingThresholdsError(InputError):
    """A comparator without default thresholds was used without `thresholds`."""


class Thresholds(ScoreTail):
    """The threshold model of one trait and comparison score.

    The lower tail of the non-mated score distribution is modeled as a power law. An attempt that
    is compared with N references divides its FMR among them (Bonferroni correction)::

        threshold = anchor * per_decade ** log10(max(0.01 * N / false_match_rate, 1))

    Attributes
    ----------
    trait : str
        Name of the trait.
    method : str
        Name of the built-in method or of the comparator.
    anchor : float
        Score at an FMR of 0.01 per comparison, on the comparator's scale.
    per_decade : float
        Factor on that score for each tenfold reduction of the FMR, between 0 and 1.
    origin : str
        Description of the data that the model was fitted on.
    people : int
        Number of subjects in that data, at least 2.
    comparisons : int
        Number of non-mated comparisons in that data.
    ambiguity_margin : float
        If two identities pass the threshold, their scores must differ by this much, or the outcome
        is a retake. The default is empirical, for scores between 0 and 0.5.
    template_version : int or None
        Version of the comparator whose scores were fitted. A station ignores stored thresholds of
        another version, or of none.

    Raises
    ------
    pydantic.ValidationError
        If a value is out of range or `trait` is unknown.
    """

    trait: str
    method: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    origin: str
    people: Annotated[int, Field(ge=2)]
    comparisons: NonNegativeInt
    ambiguity_margin: NonNegativeFloat = 0.05
    template_version: int | None = None

    @field_validator("trait")
    @classmethod
    def _validate_trait(cls, trait: str) -> str:
        if trait not in TRAITS:
            raise ValueError(f"must be one of {', '.join(TRAITS)}, not {trait!r}")
        return trait

    def compute_threshold(
        self, false_match_rate: float | None = None, sample_count: int = 1
    ) -> float:
        """Return the maximum score that matches in an attempt against `sample_count` references."""
        rate = _compute_comparison_rate(false_match_rate, sample_count)
        return self.anchor * self.per_decade ** log10(max(ANCHOR_FALSE_MATCH_RATE / rate, 1))

    def is_extrapolated(self, false_match_rate: float | None = None, sample_count: int = 1) -> bool:
        """Return whether the FMR is too low to measure on the fitted data, by the rule of three."""
        pair_count = self.people * (self.people - 1) / 2
        return _compute_comparison_rate(false_match_rate, sample_count) < 3 / pair_count

    def format_summary(self, false_match_rate: float | None = None, sample_count: int = 1) -> str:
        """Return one line with the threshold, its origin and whether it is extrapolated."""
        threshold = self.compute_threshold(false_match_rate, sample_count)
        summary = (
            f"{self.trait} threshold {threshold:.3f} for a false match rate of "
            f"{false_match_rate or DEFAULT_FALSE_MATCH_RATE:g} per attempt against {sample_count} "
            f"sample{'s' * (sample_count != 1)}, from {self.origin}"
        )
        if self.is_extrapolated(false_match_rate, sample_count):
            summary += f"; this rate is extrapolated below the range of {self.people} subjects"
        return summary


def get_default_thresholds(trait: str, method: str = "default") -> Thresholds:
    """Return the conservative thresholds that apply until a site fits its own.

    Raises `MissingThresholdsError` if `trait` has none for the method or comparator `method`.
    """
    spec = get_trait(trait)
    tail = spec.default_thresholds.get(resolve_score_name(method))
    if tail is None:
        raise MissingThresholdsError(
            f"comparator {method!r} has no default thresholds for the {trait}",
            hint="pass {parameter}, or fit them to a gallery",
            parameter="thresholds",
        )
    return Thresholds(
        trait=trait,
        method=method,
        anchor=tail.anchor,
        per_decade=tail.per_decade,
        origin=spec.threshold_origin,
        people=DEFAULT_SUBJECT_COUNT,
        comparisons=DEFAULT_SUBJECT_COUNT * (DEFAULT_SUBJECT_COUNT - 1),
    )


def _compute_comparison_rate(false_match_rate: float | None, sample_count: int) -> float:
    rate = DEFAULT_FALSE_MATCH_RATE if false_match_rate is None else false_match_rate
    if not 0 < rate < 1:
        raise InputError(f"the false match rate must be between 0 and 1, not {rate}")
    return rate / max(sample_count, 1)
