import re
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from ridgelight import TRAITS, InputError, create_method, method_named, published_scores
from ridgelight.evaluation.protocols import PROTOCOLS
from ridgelight_recognition import metrics
from ridgelight_recognition.methods.registry import list_methods
from tests.support.palms import create_roi

ALL_METHOD_NAMES = list_methods("ear")
IDENTITIES = list("dbface")
MATED_COLUMNS = np.array([3, 1, 5, 0, 2, 4])


@cache
def create_rois(trait, samples):
    return [create_roi(trait, subject, sample) for sample in samples for subject in range(6)]


@pytest.mark.parametrize("trait", TRAITS)
@pytest.mark.parametrize("name", ALL_METHOD_NAMES)
def test_scores_unseen_samples_rank_mated_identity(name, trait):
    gallery, probes = create_rois(trait, (0, 1, 2)), create_rois(trait, (3, 4))
    scores = method_named(name, trait).scores([*gallery[:6], *probes], gallery, IDENTITIES * 3)
    ranks = metrics.compute_ranks(scores, np.tile(MATED_COLUMNS, 3))
    assert ranks[:6].tolist() == [1] * 6
    # LC and ICP are the least accurate baselines. Chance level is 2 of 12.
    min_correct_count = 8 if name in ("lc", "icp") else 11
    assert np.count_nonzero(ranks[6:] == 1) >= min_correct_count


def test_list_methods_covers_help_text_and_protocols():
    command = [sys.executable, "-m", "ridgelight", "evaluate", "--help"]
    help_words = set(re.findall(r"\w+", subprocess.check_output(command, encoding="utf-8")))
    assert set(ALL_METHOD_NAMES) - {"snd_2", "snd_3"} <= help_words
    assert all(
        set(protocol.published_rank1) <= set(ALL_METHOD_NAMES) for protocol in PROTOCOLS.values()
    )


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("sift", "unknown method"),
        (3, "not a Comparator"),
        ("snd(shfit=[1, 1])", "unknown parameter 'shfit': choose window, shift"),
        ("snd(shift=(1, 1))", "cannot parse"),
        ("snd(shift=[-1, 1])", "shift must be"),
        ("mdcr(ridge=0)", "ridge: should be greater than 0"),
        ("default(fine_band.sigma=1)", "unknown parameter 'fine_band.sigma'"),
        ("lc(window=3)", "fixed"),
        ('snd(label="../up")', "label must be"),
        (f"snd(rotations_deg={list(range(30))})", "short label"),
        (method_named("default", "ear"), "for the ear, not the palm"),
    ],
)
def test_create_method_invalid_method_raises_input_error(method, message):
    with pytest.raises(InputError, match=message):
        create_method(method)


def test_method_named_changed_shift_equals_published_scores_with_that_search():
    gallery, probes = create_rois("palm", (0,)), create_rois("palm", (3,))
    search = replace(TRAITS["palm"].snd_search, shift=(1, 2))
    expected = published_scores(*([r.normals for r in rois] for rois in (probes, gallery)), search)
    for method in (method_named("snd", shift=(1, 2)), create_method("SND(shift = [1,2])")):
        assert method.name == "snd(shift=[1, 2])"
        np.testing.assert_array_equal(method.scores(probes, gallery, range(6)), expected)


@pytest.mark.parametrize(
    "specification",
    [
        "default(fine_band.whitening=0.2)",
        "st(shift=[0, 0])",
        "mdcr(ridge=9)",
        "mdcr_st(grid=[2, 2])",
        "cr_l2(patch_size=5)",
        "icp(spacing=9)",
        "icp(iterations=1)",
        "src(l1_weight=0.3)",
        "src(feature_spacing=5)",
        "lc_ksvd(sparsity=1)",
    ],
)
def test_create_method_changed_parameter_changes_scores(specification):
    gallery, probes = create_rois("palm", (0,)), create_rois("palm", (3,))[:2]
    original, changed = map(create_method, (specification.partition("(")[0], specification))
    assert changed.name == specification and changed.parameters != original.parameters
    scores = [method.scores(probes, gallery, IDENTITIES) for method in (original, changed)]
    assert not np.array_equal(*scores)
