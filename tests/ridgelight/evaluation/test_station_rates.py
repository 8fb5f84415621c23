from dataclasses import replace

import numpy as np
import pytest

import ridgelight
from ridgelight.evaluation.datasets import Dataset, Sample
from ridgelight.evaluation.protocols import PROTOCOLS
from ridgelight.evaluation.roi_loading import RoiLoader
from ridgelight.evaluation.runner import evaluate_samples
from ridgelight_core.limit_check import LimitCheck
from ridgelight_recognition.roi import Translucency
from tests.support.commands import run_command
from tests.support.comparators import CORRELATION_THRESHOLDS, CorrelationComparator
from tests.support.datasets import generate_depth, run_evaluate_command, save_depth


class TableComparator:
    """Returns seeded random scores, which are lower on average for mated pairs."""

    name, template_version = "correlation", 1
    serialize_template = deserialize_template = staticmethod(bytes)

    def extract_template(self, roi):
        return tuple(map(int, roi.origin.split()))

    def compare(self, probe, references):
        key = self.extract_template(probe)
        return [
            np.random.default_rng([*key, *other]).uniform(0, 1 if key[0] == other[0] else 6)
            for other in references
        ]


def create_roi(subject, sample, translucency_ratio=None):
    roi = ridgelight.Roi.from_depth(generate_depth("palm", subject, sample))
    translucency = translucency_ratio and Translucency(translucency_ratio, ("white", "red"))
    return replace(roi, translucency=translucency)


def evaluate_in_memory(samples, method, **settings):
    loader = RoiLoader(ridgelight.Settings(**settings))
    return evaluate_samples(Dataset(None, samples), PROTOCOLS["visits"], method, loader)


def test_evaluate_operating_point_equals_decisions_of_decide():
    comparator, base_roi = TableComparator(), create_roi(0, 0)
    update = {"anchor": 0.9, "per_decade": 0.8, "ambiguity_margin": 0.1}
    thresholds = CORRELATION_THRESHOLDS.model_copy(update=update)
    references, probes = [], []
    for subject in range(5):
        for index in range(12):
            roi = replace(base_roi, origin=f"{subject} {index}")
            samples, visit = (references, "1") if index <= subject % 3 else (probes, "2")
            samples.append(Sample(str(subject), visit, roi.origin, roi))

    def identify(probe, excluded_identity=None, claim=None):
        index = ridgelight.Index("palm", comparator)
        index.add(
            (number, each.identity, comparator.extract_template(each.source))
            for number, each in enumerate(references)
            if each.identity != excluded_identity
        )
        options = {"claim": claim, "thresholds": thresholds, "false_match_rate": 1e-3}
        try:
            return ridgelight.decide(index, probe.source, **options).identity
        except ridgelight.Retake:
            return "ambiguous"

    errors = {
        "fmr": [
            identify(probe, claim=claim) is not None
            for probe in probes
            for claim in set("01234") - {probe.identity}
        ],
        "fnmr": [identify(probe, claim=probe.identity) is None for probe in probes],
        "fpir": [identify(probe, "4") is not None for probe in probes if probe.identity == "4"],
        "fnir": [identify(probe) != probe.identity for probe in probes],
    }
    assert "ambiguous" in map(identify, probes)
    method = ridgelight.create_method(comparator, thresholds=thresholds)
    summary = evaluate_in_memory(references + probes, method, false_match_rate=1e-3).build_summary()
    for name, flags in errors.items():
        assert 0 < sum(flags) < len(flags)
        assert summary["error_counts"][name] == [sum(flags), len(flags)]
        assert summary[name] == pytest.approx(np.mean(flags))


def test_evaluate_labeled_attacks_give_pad_rates_by_kind():
    samples = [
        Sample(str(subject), str(visit), f"{subject}/{visit}", create_roi(subject, visit, 0.7))
        for subject in range(3)
        for visit in range(2)
    ]
    flat, moved = LimitCheck("flat", False), LimitCheck("moved", False)
    # The enrolled ratio of 0.7 gives a limit of 0.86, and the population's is 0.91.
    for number, (identity, kind, source) in enumerate(
        [
            ("0", "", flat),
            ("0", "", moved),
            ("0", "", moved),
            ("0", "", create_roi(0, 2, 0.89)),
            ("0", "print", flat),
            ("0", "print", moved),
            ("0", "cast", create_roi(0, 2, 0.89)),
            ("0", "cast", create_roi(0, 2, 0.8)),
            ("1", "cast", create_roi(0, 2, 0.8)),
            ("unenrolled", "cast", create_roi(0, 2, 0.89)),
        ]
    ):
        samples.append(Sample(identity, "2", str(number), source, kind))
    summary = evaluate_in_memory(samples, "default").build_summary()
    assert summary["pad_counts"] == {
        "apcer": {"cast": [3, 4], "print": [0, 2]},
        "apnrr": {"cast": [0, 4], "print": [1, 2]},
        "bpcer": [2, 7],
        "bpnrr": [2, 7],
    }
    assert (summary["apcer"]["cast"], summary["iapar"]) == (0.75, {"cast": 1 / 3, "print": 0})
    assert (summary["fnmr"], summary["frr"], summary["failures_to_acquire"]) == (0, 4 / 7, 3)
    relaxed = evaluate_in_memory(samples, "default", gate_limits={"translucency": 0.95})
    assert relaxed.build_summary()["apcer"]["cast"] == 1


def test_evaluate_command_attack_directory_is_reported_and_not_enrolled(
    dataset_directory, tmp_path
):
    expected = run_evaluate_command(dataset_directory)
    assert expected["apcer"] is expected["bpcer"] is None
    save_depth(dataset_directory / "person-0/attack-<b>/0.npy", generate_depth("palm", 0, 2))
    summary = run_evaluate_command(dataset_directory)
    assert summary["apcer"] == summary["iapar"] == {"<b>": 1}
    for key in ("eer", "probes", "enrolled_samples", "fnir", "thresholds"):
        assert summary[key] == expected[key]
    text = run_command("evaluate", dataset_directory, "--report", tmp_path / "report.html").stdout
    html = (tmp_path / "report.html").read_text("utf-8")
    for term in ("FNMR", "FPIR", "FNIR", "APCER", "BPCER", "100.00% (1 of 1)", "0.00% (0 of 60)"):
        assert term in text and term in html
    assert "<b>" not in html


def test_evaluate_method_without_thresholds_has_no_station_rates(dataset_directory):
    evaluation = ridgelight.evaluate(dataset_directory, [CorrelationComparator(), "snd"])
    assert [rates["fnmr"] for rates in evaluation.build_summary()["methods"].values()] == [None] * 2
