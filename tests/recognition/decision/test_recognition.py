from dataclasses import replace

import pytest

from ridgelight import TRAITS, Index, InputError, Retake, Roi, cut_depth, decide
from ridgelight_recognition.comparison.selection import METHOD_NAMES
from ridgelight_recognition.decision.thresholds import get_default_thresholds
from tests.support.palms import (
    build_index,
    create_palm_roi,
    create_palm_rois,
    create_roi,
    get_matched_identity,
)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_decide_matches_only_enrolled_subjects(palm_index, method):
    def get_identity(subject, claim=None):
        probe = create_palm_roi(subject, 5)
        return get_matched_identity(palm_index, probe, claim=claim, method=method)

    assert list(map(get_identity, range(26, 34))) == ["26", "27", "28", "29", *[None] * 4]
    assert [get_identity(3, claim) for claim in "34"] == ["3", None]


@pytest.mark.parametrize("method", METHOD_NAMES)
@pytest.mark.parametrize("trait", TRAITS)
def test_decide_single_reference_matches_only_mated_probe(trait, method):
    index = build_index([[create_roi(trait, 0)]])
    probes = [create_roi(trait, subject, 1) for subject in range(4)]
    identities = [get_matched_identity(index, probe, method=method) for probe in probes]
    assert identities == ["0", None, None, None]


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_decide_duplicate_enrollment_raises_retake(method):
    index = build_index([[create_palm_roi(0, 0)], [create_palm_roi(0, 1)]])
    with pytest.raises(Retake, match="two enrolled people"):
        decide(index, create_palm_roi(0, 2), method=method)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_decide_both_hands_enrolled_reports_mated_sample(method):
    left_rois = [Roi.from_depth(cut_depth("palm", 0, sample, "left")) for sample in (0, 1)]
    index = build_index([[create_palm_roi(0), left_rois[0]], create_palm_rois(1)])
    probes = create_palm_roi(0, 5), left_rois[1]
    assert [decide(index, probe, method=method).sample for probe in probes] == [0, 1]


def test_decide_noisy_probe_matches_or_raises_retake(palm_index):
    mated, non_mated = (replace(create_palm_roi(n, 5), signal_fraction=0.6) for n in (3, 33))
    assert decide(palm_index, mated).identity == "3"
    with pytest.raises(Retake, match="too faint against the noise"):
        decide(palm_index, non_mated)
    assert decide(palm_index, replace(non_mated, signal_fraction=0.9)).decision == "no_match"
    limits = {"noisy": 0.5}
    assert decide(palm_index, non_mated, gate_limits=limits).decision == "no_match"


def test_decide_more_references_or_lower_rate_lowers_threshold(palm_index):
    thresholds = [
        decide(palm_index, create_palm_roi(3, 5), **options).threshold
        for options in ({"claim": "3"}, {}, {"false_match_rate": 1e-8})
    ]
    single_reference_threshold = get_default_thresholds("palm").compute_threshold()
    assert single_reference_threshold > thresholds[0] > thresholds[1] > thresholds[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_match_rate": 0}, "between 0 and 1"),
        ({"method": "icp"}, "unknown method"),
        ({"thresholds": get_default_thresholds("ear")}, "for trait 'ear'"),
        (
            {"thresholds": get_default_thresholds("palm").model_copy(update={"method": "other"})},
            "method 'other'",
        ),
        (
            {
                "thresholds": get_default_thresholds("palm").model_copy(
                    update={"template_version": 4}
                )
            },
            "fitted to version 4",
        ),
        (
            {"thresholds": get_default_thresholds("palm").model_copy(update={"anchor": 34.3})},
            "exceeds the maximum score 0.5",
        ),
    ],
)
def test_decide_invalid_option_raises_input_error(palm_index, options, message):
    with pytest.raises(InputError, match=message):
        decide(palm_index, create_palm_roi(3, 5), **options)


def test_decide_probe_of_other_trait_raises_input_error():
    with pytest.raises(InputError, match="cannot be compared"):
        decide(Index("palm"), create_roi("ear", 0))


def test_decide_depth_in_micrometers_raises_retake(palm_index):
    with pytest.raises(Retake, match="in mm"):
        decide(palm_index, Roi.from_depth(1000 * cut_depth("palm", 0)))
