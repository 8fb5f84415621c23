import numpy as np
import pytest

from ridgelight import InputError, Thresholds, fit_thresholds
from ridgelight_recognition.decision.threshold_fitting import fit_score_tail
from tests.support.palms import build_index, create_palm_roi, create_palm_rois, get_matched_identity


def test_fit_score_tail_known_power_law_returns_lower_bounds():
    scores = 0.4 * 0.96 ** -np.log10(np.random.default_rng(0).random((200, 200)))
    anchor, per_decade = fit_score_tail(scores, np.arange(200), np.arange(200))
    assert 0.366 < anchor < 0.4 * 0.96**2
    assert 0.95 < per_decade < 0.96


@pytest.mark.parametrize("score", [0, np.inf])
def test_fit_score_tail_degenerate_scores_raises_input_error(score):
    with pytest.raises(InputError, match="zero or not finite"):
        fit_score_tail(np.full((10, 10), score, np.float32), np.arange(10), np.arange(10))


def test_fit_thresholds_gallery_separates_mated_and_non_mated_probes(palm_index):
    thresholds = fit_thresholds(
        palm_index, lambda sample_id: create_palm_roi(*divmod(sample_id, 10))
    )
    assert Thresholds.model_validate_json(thresholds.model_dump_json()) == thresholds
    assert (thresholds.people, thresholds.comparisons) == (30, 60 * 58)
    identities = [
        get_matched_identity(
            palm_index, create_palm_roi(subject, 5), thresholds=thresholds, false_match_rate=1e-2
        )
        for subject in (1, 50)
    ]
    assert identities == ["1", None]


def test_fit_thresholds_too_few_subjects_raises_input_error():
    with pytest.raises(InputError, match="needs 10 people"):
        fit_thresholds(build_index([create_palm_rois(0)]), create_palm_roi)
