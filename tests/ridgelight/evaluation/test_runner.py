import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

import ridgelight
from ridgelight.evaluation import scoring
from ridgelight_recognition.metrics import run_delong_test
from tests.support.commands import assert_bad_input, run_command
from tests.support.comparators import AllowlistIndex, CorrelationComparator
from tests.support.datasets import (
    FLAT_PALM_DEPTH,
    generate_depth,
    remove_timings,
    run_evaluate_command,
    save_depth,
    write_dataset,
)
from tests.support.palm_relief import load_palm_depths


def test_evaluate_command_json_ends_with_summary_and_writes_nothing(
    dataset_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    initial_paths = sorted(tmp_path.rglob("*"))
    options = ["--method", "snd", "--method", "lc", "--json"]
    *records, summary = run_command("evaluate", dataset_directory, *options).records
    assert [record["method"] for record in records] == list(summary["methods"]) == ["snd", "lc"]
    assert (summary["method"], summary["rank1"], summary["eer"]) == ("snd", 1, records[0]["eer"])
    assert (summary["identities"], summary["probes"], summary["impostor_pairs"]) == (6, 12, 60)
    assert summary["open_set"] == {"enrolled": 5, "unenrolled": 1, "unenrolled_searches": 2}
    assert summary["fnmr_at_fmr"]["0.001"] is None
    assert sorted(tmp_path.rglob("*")) == initial_paths


def test_build_summary_second_method_has_delong_p_value_against_first(evaluation):
    first, second = evaluation.results.values()
    expected = run_delong_test(first.scores, second.scores, first.mated_columns)[1]
    assert 0 < expected < 1
    methods = evaluation.build_summary()["methods"]
    assert [rates["delong_p"] for rates in methods.values()] == [None, expected]


def test_evaluate_mislabeled_probe_lowers_rank1(dataset_directory):
    assert run_evaluate_command(dataset_directory)["rank1"] == 1
    save_depth(dataset_directory / "person-0/visit-2/0.npy", generate_depth("palm", 1, 7))
    evaluation = ridgelight.evaluate(dataset_directory)
    assert list(evaluation.results) == ["default"]
    assert evaluation.rank1 == pytest.approx(11 / 12)
    assert evaluation.eer > 0
    assert "91.67%" in run_command("evaluate", dataset_directory).stdout


def test_evaluate_custom_comparator_gives_its_scores(dataset_directory, tmp_path):
    comparator = CorrelationComparator()
    evaluation = ridgelight.evaluate(dataset_directory, [comparator, "snd"])
    assert list(evaluation.results) == ["correlation", "snd"]
    templates = [
        comparator.extract_template(ridgelight.load_source(path))
        for path in sorted(dataset_directory.glob("*/visit-1/*"))
    ]
    expected = [
        comparator.compare(ridgelight.load_source(path), templates)
        for path in sorted(dataset_directory.glob("*/visit-2/*"))
    ]
    np.testing.assert_allclose(evaluation.results["correlation"].scores, expected, rtol=1e-6)
    evaluation.write_scores(tmp_path / "scores")
    assert (tmp_path / "scores/correlation/genuine.txt").read_text().count("\n") == 12


def test_evaluate_comparator_with_similarities_adds_note(dataset_directory):
    class SimilarityComparator(CorrelationComparator):
        def compare(self, probe, references):
            return 100 - super().compare(probe, references)

    evaluation = ridgelight.evaluate(dataset_directory, [SimilarityComparator(), "snd"])
    [note] = evaluation.notes
    assert note.startswith("correlation is worse than chance")


def test_evaluate_custom_candidate_index_prunes_other_references(dataset_directory):
    method = ridgelight.create_method(
        CorrelationComparator(), candidate_index_factory=lambda: AllowlistIndex([0, 2])
    )
    scores = ridgelight.evaluate(dataset_directory, method).results["correlation"].scores
    assert np.isfinite(scores).tolist() == [[True, False, True, False, False, False]] * 12


def test_evaluate_repeated_method_name_runs_once(dataset_directory):
    evaluation = ridgelight.evaluate(dataset_directory, ["snd,st,snd", "SND"])
    assert list(evaluation.results) == ["snd", "st"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": [CorrelationComparator(), CorrelationComparator()]}, "two methods"),
        ({"methods": [object()]}, "(?i)comparator"),
        ({"seed": -1}, "seed"),
        ({"seed": 1.5}, "seed"),
    ],
)
def test_evaluate_invalid_argument_raises_input_error(dataset_directory, options, message):
    with pytest.raises(ridgelight.InputError, match=message):
        ridgelight.evaluate(dataset_directory, **options)


def test_evaluate_subject_with_one_visit_is_unenrolled(dataset_directory):
    for subject in (0, 3):
        shutil.rmtree(dataset_directory / f"person-{subject}" / "visit-1")
    summary = run_evaluate_command(dataset_directory)
    assert (summary["identities"], summary["probes"], summary["unenrolled_identities"]) == (4, 8, 2)
    assert summary["open_set"] == {"enrolled": 4, "unenrolled": 2, "unenrolled_searches": 4}


def test_evaluate_flat_samples_count_as_failures_to_acquire(dataset_directory):
    for name in ("person-0/visit-1/0.npy", "person-1/visit-2/0.npy"):
        save_depth(dataset_directory / name, FLAT_PALM_DEPTH)
    summary = run_evaluate_command(dataset_directory)
    assert (summary["rank1"], summary["rank1_of_attempts"]) == (1, 9 / 12)
    assert (summary["failures_to_acquire"], summary["failures_to_enroll"]) == (2, 1)
    assert summary["failure_to_acquire_rate"] == 2 / 18
    assert summary["failures"][1]["source"] == "person-1/visit-2/0.npy"
    assert "relief 2" in run_command("evaluate", dataset_directory).stdout


def test_evaluate_command_truncated_file_error_names_it(dataset_directory):
    path = dataset_directory / "person-4/visit-2/1.npy"
    path.write_bytes(path.read_bytes()[:999])
    result = run_command("evaluate", dataset_directory)
    assert_bad_input(result, "person-4/visit-2/1.npy", "truncated", "--skip-unreadable")
    summary = run_evaluate_command(dataset_directory, "--skip-unreadable")
    assert summary["failures_by_gate"] == {"unreadable": 1}


def test_evaluate_command_oversized_array_is_rejected_from_header(dataset_directory):
    with (dataset_directory / "person-4/visit-2/1.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (30_000, 30_000)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + 30_000**2)  # A sparse file, which uses no disk space.
    result = run_command("evaluate", dataset_directory)
    assert_bad_input(result, "person-4/visit-2/1.npy", "exceeds the limit")


def test_evaluate_duplicate_probe_adds_note(dataset_directory):
    duplicate_name = "person-2/visit-2/copy.npy"
    shutil.copy(dataset_directory / "person-2/visit-1/0.npy", dataset_directory / duplicate_name)
    assert duplicate_name in run_evaluate_command(dataset_directory)["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--method", "other"], "unknown method 'other'"),
        (["--method", "default(key_cell_size_px=500)"], "key_cell_size_px"),
        (["--method", "published"], "no published methods; set --protocol"),
        (["--protocol", "other"], "unknown protocol"),
        (["--protocol", "und-j2-1"], "more than 6 samples"),
        (["--trait", "nose"], "trait"),
        (["--trait", "ear"], "96 x 65"),
        (["--pixel-mm", "0"], "pixel_mm"),
        (["--worst", "3"], "--report"),
    ],
)
def test_evaluate_command_invalid_option_is_rejected(dataset_directory, arguments, cause):
    assert_bad_input(run_command("evaluate", dataset_directory, *arguments), cause)


def test_evaluate_command_ears_as_palms_error_mentions_trait(tmp_path):
    result = run_command("evaluate", write_dataset(tmp_path, 2, trait="ear"))
    assert_bad_input(result, "96 x 65", "the trait")


def test_evaluate_command_insufficient_dataset_is_rejected(tmp_path):
    assert_bad_input(run_command("evaluate", tmp_path / "absent"), "no such directory")
    assert_bad_input(run_command("evaluate", tmp_path), "IDENTITY/VISIT/SOURCE")
    assert_bad_input(run_command("evaluate", write_dataset(tmp_path, 1)), "two subjects")
    for name in ("flat/1/a.npy", "flat/2/a.npy"):
        save_depth(tmp_path / name, FLAT_PALM_DEPTH)
    assert_bad_input(run_command("evaluate", tmp_path), "flat/1/a.npy", "relief")


@pytest.mark.parametrize("method", ["default", "mdcr", "snd"])
def test_evaluate_open_set_scores_ignore_excluded_references(tmp_path, method):
    # With 20 references, the excluded subject would fill the default method's candidate list.
    directory = write_dataset(tmp_path, subject_count=5, sample_counts=(20, 1))
    actual = ridgelight.evaluate(directory, method).scored_split.matrices[method].open_set
    shutil.rmtree(directory / "person-4" / "visit-1")
    expected = ridgelight.evaluate(directory, method).scored_split.matrices[method].open_set
    np.testing.assert_allclose(actual[4], expected[4])
    # Which of a mate's 20 samples the search selects can depend on the size of the gallery.
    tolerance = 0.05 if method == "default" else 1e-7
    np.testing.assert_allclose(actual.diagonal(), expected.diagonal(), rtol=tolerance)


def test_evaluate_on_cluster_equals_local_scores(dataset_directory, scheduler_address, monkeypatch):
    monkeypatch.setattr(scoring, "_ROI_BATCH_SIZE", 4)
    save_depth(dataset_directory / "person-1/visit-2/0.npy", FLAT_PALM_DEPTH)
    methods = ["default", "snd", "mdcr", "st"]
    local = ridgelight.evaluate(dataset_directory, methods)
    remote = ridgelight.evaluate(dataset_directory, methods, scheduler=scheduler_address)
    for method in methods:
        np.testing.assert_array_equal(local.results[method].scores, remote.results[method].scores)
    assert remove_timings(local.build_summary()) == remove_timings(remote.build_summary())
    (dataset_directory / "person-3/visit-2/0.npy").write_text("corrupt")
    result = run_command("evaluate", dataset_directory, "--scheduler", scheduler_address)
    assert_bad_input(result, "person-3/visit-2/0.npy", "--skip-unreadable")


def test_evaluate_default_method_imports_no_optional_module(dataset_directory):
    optional_modules = {"ridgelight_recognition.baselines", "sklearn", "matplotlib", "distributed"}
    assert all(map(find_spec, optional_modules))
    script = "import sys, ridgelight; ridgelight.evaluate(sys.argv[1]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, dataset_directory], text=True)
    assert not optional_modules & set(output.split())


def test_evaluate_palm_relief_published_methods_reach_expected_rank1(data_directory, tmp_path):
    for visit, sample_count in ((1, 1), (2, 10)):
        for palm, depths in enumerate(load_palm_depths(data_directory, visit, sample_count)):
            for sample, depth in enumerate(depths):
                save_depth(tmp_path / f"{palm}/{visit}/{sample}.npy", depth)
    summary = run_evaluate_command(tmp_path, "--method", "snd", "--method", "mdcr")
    shutil.rmtree(tmp_path)
    assert summary["probes"] == 2000
    assert summary["methods"]["snd"]["rank1"] >= 0.997
    assert summary["methods"]["mdcr"]["rank1"] >= 0.965


def test_evaluation_notebook_display_is_short_and_escaped(evaluation):
    assert max(len(repr(value)) for value in (evaluation, evaluation.results)) < 200
    assert "95.12%" in repr(evaluation)
    html = replace(evaluation, ignored_names=["<img src=x>"])._repr_html_()
    assert "<table>" in html and "95.12%" in html and "&lt;img src=x&gt;" in html
