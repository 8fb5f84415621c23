"""User-defined comparators and candidate indexes, through the public interface."""

import numpy as np
import pytest

from ridgelight import Index, InputError, create_method, decide, fit_thresholds
from ridgelight_recognition.comparison.single_stage import ExhaustiveIndex
from ridgelight_recognition.decision.thresholds import MissingThresholdsError
from ridgelight_recognition.protocols import ComparisonResult
from tests.support.comparators import CORRELATION_THRESHOLDS, AllowlistIndex, CorrelationComparator
from tests.support.palms import (
    build_index,
    create_palm_roi,
    create_palm_rois,
    get_matched_identity,
)

SUBJECT_COUNT = 12


@pytest.fixture(scope="module")
def references():
    return [create_palm_rois(subject, 2) for subject in range(SUBJECT_COUNT)]


@pytest.fixture(scope="module")
def correlation_index(references):
    return build_index(references, CorrelationComparator())


class FixedScoreComparator(CorrelationComparator):
    def __init__(self, scores, name="correlation"):
        self.scores, self.name = scores, name

    def compare(self, probe, references):
        return self.scores


class FixedScoreStage:
    def __init__(self, score):
        self.score = score

    def select_candidates(self, candidate_index, exclude):
        return candidate_index.search(None, exclude)

    def compare(self, references):
        return ComparisonResult(np.full(len(references), self.score, np.float32))


class FixedStagesComparator(CorrelationComparator):
    max_score, vote_role = 100, "none"

    def __init__(self, stage_scores):
        self.stage_scores, self.stage_count = stage_scores, 0

    def create_candidate_index(self, trait):
        return ExhaustiveIndex()

    def iter_stages(self, probe):
        for score in self.stage_scores:
            self.stage_count += 1
            yield FixedScoreStage(score)


class NearestMeanComparator:
    name = "nearest_mean"

    def extract_template(self, roi):
        return CorrelationComparator().extract_template(roi).ravel().astype(float)

    def fit(self, templates, labels):
        means = [np.array(templates)[labels == label].mean(axis=0) for label in np.unique(labels)]
        return lambda probes: np.linalg.norm(np.array(probes)[:, None] - means, axis=2)


def test_decide_custom_comparator_matches_only_mated_probes(correlation_index):
    def get_identity(subject, **options):
        probe = create_palm_roi(subject, 5)
        return get_matched_identity(
            correlation_index, probe, thresholds=CORRELATION_THRESHOLDS, **options
        )

    assert [get_identity(subject) for subject in (3, 7, 50, 51)] == ["3", "7", None, None]
    assert [get_identity(3, claim=claim) for claim in "34"] == ["3", None]
    assert get_identity(3, exclude=[30, 31]) is None


def test_decide_custom_comparator_never_uses_built_in_thresholds(correlation_index):
    probe = create_palm_roi(3, 5)
    with pytest.raises(MissingThresholdsError, match="'correlation'"):
        decide(correlation_index, probe)
    default_thresholds = CORRELATION_THRESHOLDS.model_copy(update={"method": "default"})
    with pytest.raises(InputError, match="the thresholds are for"):
        decide(correlation_index, probe, thresholds=default_thresholds)
    with pytest.raises(InputError, match="does not implement the method 'snd'"):
        decide(correlation_index, probe, method="snd", thresholds=CORRELATION_THRESHOLDS)


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_fit_thresholds_custom_comparator_follows_score_scale(references, scale):
    class ScaledComparator(CorrelationComparator):
        def compare(self, probe, references):
            return scale * super().compare(probe, references)

    index = build_index(references, ScaledComparator())
    thresholds = fit_thresholds(
        index, lambda sample_id: references[sample_id // 10][sample_id % 10]
    )
    assert thresholds.method == "correlation"
    assert 45 * scale < thresholds.anchor < 60 * scale
    identities = [
        get_matched_identity(
            index, create_palm_roi(subject, 5), thresholds=thresholds, false_match_rate=1e-2
        )
        for subject in (3, 50)
    ]
    assert identities == ["3", None]


@pytest.mark.parametrize(("scores", "message"), [([1, 2], "shape"), ([-1], "negative")])
def test_decide_invalid_comparator_scores_raises_input_error(references, scores, message):
    index = build_index([references[0][:1]], FixedScoreComparator(scores))
    with pytest.raises(InputError, match=message):
        decide(index, references[0][0], thresholds=CORRELATION_THRESHOLDS)


@pytest.mark.parametrize("claim", [None, "0"])
def test_decide_nan_score_returns_no_match(references, claim):
    index = build_index([references[0][:1]], FixedScoreComparator([np.nan]))
    decision = decide(index, references[0][0], claim=claim, thresholds=CORRELATION_THRESHOLDS)
    assert (decision.decision, decision.score) == ("no_match", None)


@pytest.mark.parametrize(
    ("comparator", "message"),
    [
        (object(), "not a Comparator"),
        (CorrelationComparator, "not a Comparator"),
        (FixedScoreComparator([], name="default"), "reserved"),
        (FixedScoreComparator([], name="two words"), "name must be"),
    ],
)
def test_index_invalid_comparator_raises_input_error(comparator, message):
    with pytest.raises(InputError, match=message):
        Index("palm", comparator)


@pytest.mark.parametrize(
    ("stage_scores", "expected"),
    [((10, 5), ("match", 10, 1)), ((99, 5), ("match", 5, 2)), ((99, 98), ("no_match", 98, 2))],
)
def test_decide_staged_comparator_stops_at_first_match(references, stage_scores, expected):
    comparator = FixedStagesComparator(stage_scores)
    index = build_index(references[:1], comparator)
    decision = decide(index, references[0][0], thresholds=CORRELATION_THRESHOLDS)
    assert (decision.decision, decision.score, comparator.stage_count) == expected


@pytest.mark.parametrize(
    ("comparator", "thresholds"), [(None, None), (CorrelationComparator(), CORRELATION_THRESHOLDS)]
)
def test_decide_custom_candidate_index_limits_identification(references, comparator, thresholds):
    candidate_index = AllowlistIndex({30, 31})
    index = build_index(references, comparator, candidate_index)

    def get_identity(subject, **options):
        probe = create_palm_roi(subject, 5)
        return get_matched_identity(index, probe, thresholds=thresholds, **options)

    assert [get_identity(3), get_identity(7), get_identity(7, claim="7")] == ["3", None, "7"]
    # The candidate index still returns these IDs.
    assert get_identity(3, exclude=[30, 31]) is None
    index.remove([30, 31, 31, 999])
    assert len(candidate_index.templates) == 2 * SUBJECT_COUNT - 2
    assert get_identity(3) is None


def test_create_method_custom_comparator_scores_equal_index_scores(references, correlation_index):
    probe, gallery = create_palm_roi(3, 5), [rois[0] for rois in references]
    scores = create_method(CorrelationComparator()).scores([probe], gallery, range(SUBJECT_COUNT))
    expected = correlation_index.compare(probe, range(0, 10 * SUBJECT_COUNT, 10))
    np.testing.assert_array_equal(scores[0], expected)


@pytest.mark.parametrize("comparator", ["default", CorrelationComparator()])
def test_create_method_custom_candidate_index_prunes_scores(references, comparator):
    method = create_method(comparator, candidate_index_factory=lambda: AllowlistIndex({1}))
    scores = method.scores(references[0][:1], [rois[0] for rois in references[:3]], range(3))
    assert method.prunes_candidates
    assert np.isfinite(scores).tolist() == [[False, True, False]]


def test_create_method_dictionary_comparator_orders_columns_by_identity(references):
    method = create_method(NearestMeanComparator())
    gallery = [roi for rois in references[:3] for roi in rois]
    assert not method.is_pairwise
    assert method.scores(gallery, gallery, list("ccaabb")).argmin(axis=1).tolist() == [
        2,
        2,
        0,
        0,
        1,
        1,
    ]
