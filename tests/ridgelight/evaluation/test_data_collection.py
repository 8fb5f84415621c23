import itertools

import pytest

import ridgelight
from tests.support.commands import assert_bad_input, run_command

RIG = ridgelight.Rig.reference().binned(2)


def create_capture(*subject_seeds):
    """Return a function that scans each subject in turn. None is a scan without a hand."""
    presentations = (
        None if subject_seed is None else ridgelight.Presentation(subject_seed, pose_seed)
        for pose_seed, subject_seed in enumerate(subject_seeds)
    )
    return lambda: ridgelight.render_scan(RIG, next(presentations))


def run_collect_command(*arguments):
    result = run_command("collect", *arguments, "--json")
    assert result.status == 0, result
    return result.records


def test_collect_command_full_study_is_evaluated_and_withdrawn(tmp_path, monkeypatch):
    # The pseudonym seeds the simulated hand, and `randbits` seeds its pose.
    pseudonym_numbers, pose_seeds = itertools.count(0xA0), itertools.count()
    monkeypatch.setattr("secrets.token_hex", lambda size: f"{next(pseudonym_numbers):0{2 * size}x}")
    monkeypatch.setattr("secrets.randbits", lambda _: 10 * next(pose_seeds))
    directory = tmp_path / "study"

    def collect_visit(*arguments):
        return run_collect_command(directory, *arguments, "--rig", "sim")[-1]

    first, second, third = (collect_visit("--samples", 1)["identity"] for _ in range(3))
    for identity in (first, second.upper()):
        assert collect_visit(identity)["visit"] == 2
    assert next(pose_seeds) == 5, "each visit must take its pose seed from the patched generator"
    assert collect_visit(first)["stored"] == 0
    assert run_collect_command(directory, "--missing") == [
        {"identity": third, "visit": 2, "samples": [1]},
        {"people": 3, "missing": 1},
    ]
    summary = ridgelight.evaluate(directory).build_summary()
    assert (summary["rank1"], summary["identities"], summary["unenrolled_identities"]) == (1, 2, 1)

    assert_bad_input(run_command("collect", directory, third, "--withdraw"), "--yes")
    run_collect_command(directory, third, "--withdraw", "--yes")
    assert {path.name for path in directory.iterdir()} == {first, second, "study.toml"}
    assert_bad_input(run_command("collect", directory, third, "--rig", "sim"), third)


def test_collect_rejected_scan_is_not_stored_and_visit_resumes(tmp_path):
    study = ridgelight.Study(tmp_path, samples=2)
    identity = study.new_pseudonym()
    capture = create_capture(None, 1, None, None)
    attempts = list(study.collect(study.due(identity), capture, max_attempts=2))
    assert [attempt.path is None for attempt in attempts] == [True, False, True, True]
    assert all(bool(attempt.failed_check) != bool(attempt.path) for attempt in attempts)
    manifest = (attempts[1].path / "session.json").read_bytes()

    resumed = ridgelight.Study(tmp_path)
    missing = [(entry.visit, entry.missing_samples) for entry in resumed.list_incomplete_visits()]
    assert missing == [(1, (2,)), (2, (1, 2))]
    (attempt,) = resumed.collect(resumed.due(identity), create_capture(1))
    assert attempt.path == tmp_path / identity / "visit-1" / "sample-2"
    assert (attempts[1].path / "session.json").read_bytes() == manifest


def test_collect_no_due_visit_yields_nothing(tmp_path):
    assert list(ridgelight.Study(tmp_path).collect(None, create_capture())) == []


@pytest.mark.parametrize("max_attempts", [0, -1, 1.5, None])
def test_collect_invalid_max_attempts_raises_before_writing(tmp_path, max_attempts):
    study = ridgelight.Study(tmp_path)
    with pytest.raises(ridgelight.InputError, match="max_attempts"):
        list(study.collect(study.due(study.new_pseudonym()), create_capture(), max_attempts))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("identity", "visit", "message"), [(None, 1, "pseudonym"), ("p-000000", 1.5, "no visit")]
)
def test_due_invalid_argument_raises_input_error(tmp_path, identity, visit, message):
    with pytest.raises(ridgelight.InputError, match=message):
        ridgelight.Study(tmp_path).due(identity, visit)


@pytest.mark.parametrize("directory", [None, ""])
def test_study_invalid_directory_raises_input_error(directory):
    with pytest.raises(ridgelight.InputError, match="study directory"):
        ridgelight.Study(directory)


def test_study_unknown_key_for_existing_plan_raises_input_error(tmp_path):
    (tmp_path / "study.toml").write_text("format = 1")
    with pytest.raises(ridgelight.InputError, match="sample_count: unknown key"):
        ridgelight.Study(tmp_path, sample_count=None)


@pytest.mark.parametrize("open_study", [ridgelight.Study, ridgelight.evaluate])
def test_load_study_plan_deep_nesting_raises_input_error(tmp_path, open_study):
    (tmp_path / "study.toml").write_text("format = " + "[" * 5000 + "]" * 5000)
    with pytest.raises(ridgelight.InputError, match=r"study\.toml: nesting"):
        open_study(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--rig"),
        (["--missing"], "no study"),
        (["--rig", "sim", "--trait", "ear"], "trait"),
        (["--rig", "sim", "--samples", "0"], "samples"),
        (["--rig", "sim", "--visit", "3"], "no visit 3"),
        (["--rig", "absent.toml"], "absent.toml"),
    ],
)
def test_collect_command_invalid_arguments_create_no_study(tmp_path, arguments, cause):
    assert_bad_input(run_command("collect", tmp_path / "study", *arguments), cause)
    assert not any(tmp_path.iterdir())


def test_collect_command_existing_content_is_not_modified(tmp_path):
    (tmp_path / "other").mkdir()
    assert_bad_input(run_command("collect", tmp_path, "--rig", "sim"), "already exists")
    (tmp_path / "study.toml").write_bytes(b"\xef\xbb\xbfformat = 1\r\nsamples = 3\r\n")
    result = run_command("collect", tmp_path, "--rig", "sim", "--samples", 4)
    assert_bad_input(result, "samples = 3")
    for name in ("other", "..", "."):
        assert_bad_input(run_command("collect", tmp_path, name, "--withdraw", "--yes"), "pseudonym")
    assert (tmp_path / "other").is_dir()


def test_collect_command_limit_replaces_gate_limit(tmp_path):
    options = ["--rig", "sim", "--tries", 1, "--limit", "ambient=-1", "--json"]
    result = run_command("collect", tmp_path / "study", *options)
    assert (result.status, result.records[0]["gate"]) == (3, "ambient")
