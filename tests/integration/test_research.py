"""The examples of docs/research.md, run from their text in a user's working directory."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import ridgelight
from tests.support.commands import assert_bad_input, run_command
from tests.support.datasets import generate_depth, run_evaluate_command, write_dataset

PAGE = (Path(__file__).parents[2] / "docs/research.md").read_text(encoding="utf-8")
MODULE_PATTERN = re.compile(r"as `(\w+)\.py`:\n\n```python\n(.*?)```", re.DOTALL)
MODULE_SOURCES = dict(MODULE_PATTERN.findall(PAGE)) | {
    "faulty": "from matcher import Correlation\n"
    "class Raising(Correlation):\n"
    "    def compare(self, probe, references):\n"
    "        return 1 / 0\n"
    "class Incomplete:\n"
    "    name, template_version, extract_template = 'incomplete', 1, id\n"
    "class Transposed(Incomplete):\n"
    "    def fit(self, templates, labels):\n"
    "        return lambda probes: [[0] * len(probes)] * len(templates)\n"
    "instance = Correlation(sigma=3)\n",
    "dependent": "import absent_library",
    "exiting": "raise SystemExit(0)",
    "unparsable": "def",
}


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    for name, source in MODULE_SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source, encoding="utf-8")
    write_dataset(tmp_path / "study", 4, (1, 1))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    for name in MODULE_SOURCES:
        sys.modules.pop(name, None)


def test_research_page_commands_succeed_with_correct_ranks():
    commands = re.findall(r"^ridgelight (.*)", PAGE, re.MULTILINE)
    assert len(commands) == 5
    for command in commands:
        result = run_command(*shlex.split(command, comments=True), "--json")
        assert result.status == 0, result.stderr
        assert all(record.get("rank1", 1) == 1 for record in result.records)
    assert "depth_correlation" in Path("report.html").read_text("utf-8")


def test_research_page_python_examples_run(project_directory):
    sys.path.insert(0, str(project_directory))
    examples = re.findall(r"```python(.*?)```", MODULE_PATTERN.sub("", PAGE), re.DOTALL)
    assert len(examples) == 3
    exec("".join(examples), {})


def test_fusion_example_scores_are_weighted_sum_and_survive_serialization():
    methods = ["fusion:Fusion(weight=0.25)", "default", "matcher:Correlation"]
    results = ridgelight.evaluate("study", methods).results
    fused, first, second = (result.scores for result in results.values())
    assert next(iter(results)) == "fusion(weight=0.25)"
    np.testing.assert_allclose(fused, 0.75 * first + 0.25 * second, rtol=1e-5)
    fusion = sys.modules["fusion"].Fusion(weight=0.25)
    reference, probe = (ridgelight.Roi.from_depth(generate_depth("palm", 0, n)) for n in (0, 100))
    data = fusion.serialize_template(fusion.extract_template(reference))
    score = fusion.compare(probe, [fusion.deserialize_template(data, "palm")])
    assert score == pytest.approx([fused[0, 0]], rel=1e-5)


def test_evaluate_imported_instance_equals_class_with_parameters():
    methods = (
        'faulty:instance,matcher:Correlation(sigma=3, label="wide"),matcher:Correlation(sigma=1)'
    )
    results = ridgelight.evaluate("study", methods).results
    np.testing.assert_array_equal(results["depth_correlation"].scores, results["wide"].scores)
    assert (results["depth_correlation(sigma=1)"].scores != results["wide"].scores).all()


@pytest.mark.parametrize(
    ("method", "causes"),
    [
        ("absent.module:Name", ["'absent' is neither in"]),
        ("matcher:correlation", ["matcher.py does not define correlation"]),
        ("matcher.py:Correlation", ["write matcher:Name"]),
        ("matcher:Correlation(size=1)", ["unexpected keyword argument 'size'"]),
        ("dependent:Name", ["absent_library", "dependent.py, line 1"]),
        ("exiting:Name", ["SystemExit"]),
        ("unparsable:Name", ["SyntaxError", "unparsable.py, line 1"]),
        ("faulty:Incomplete", ["implement compare, deserialize_template, serialize_template"]),
        ("faulty:Raising", ["ZeroDivisionError", "faulty.py, line 4"]),
        ("faulty:Transposed", ["expected (1, 4)"]),
        ("faulty:instance(sigma=1)", ["takes no parameters"]),
    ],
)
def test_evaluate_command_faulty_method_error_names_cause(method, causes):
    assert_bad_input(run_command("evaluate", "study", "--method", method), *causes)


def test_evaluate_on_cluster_local_modules_give_local_scores(scheduler_address):
    methods = ["fusion:Fusion", "matcher:Correlation(sigma=3)"]
    local = ridgelight.evaluate("study", methods)
    remote = ridgelight.evaluate("study", methods, scheduler=scheduler_address)
    for name, result in local.results.items():
        np.testing.assert_array_equal(remote.results[name].scores, result.scores)


def test_evaluate_on_cluster_missing_library_error_names_it(scheduler_address, project_directory):
    (project_directory / "library").mkdir()
    (project_directory / "matcher.py").rename(project_directory / "library/matcher.py")
    sys.path.append(str(project_directory / "library"))
    options = ["--method", "fusion:Fusion", "--scheduler", scheduler_address]
    assert_bad_input(run_command("evaluate", "study", *options), "Dask worker", "'matcher'")


def test_simulate_attacks_then_export_and_evaluate_give_albedo_and_apcer():
    options = ["--people", 2, "--samples", 1, "--binning", 2, "--attack", "print", "--json"]
    (record,) = run_command("simulate", "scans", *options).records
    assert (record["visits"], record["sources"], record["attacks"]) == (2, 6, 2)
    assert run_command("roi", "scans", "--out", "regions").status == 0
    summary = run_evaluate_command("regions", "--method", 'matcher:Correlation(channel="albedo")')
    assert (summary["probes"], summary["apcer"], summary["bpcer"]) == (2, {"print": 0}, 0)
    limit = ["--limit", "tilted=0.01"]
    assert_bad_input(run_command("evaluate", "scans", *limit), "(tilted)")
    for options in ([], ["--out", "none"]):
        assert run_command("roi", "scans/person-0/visit-1/sample-1", *limit, *options).status == 3
    assert_bad_input(run_command("simulate", "other", "--attack", "mask"), "unknown attack")
