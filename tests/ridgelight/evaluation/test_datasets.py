"""Dataset layouts. Generated files stand in for the licensed databases."""

import itertools

import cv2
import numpy as np
import pytest
from scipy.io import savemat

import ridgelight
from ridgelight.evaluation.datasets import discover_dataset
from tests.support.commands import assert_bad_input, run_command
from tests.support.datasets import generate_depth, remove_timings, run_evaluate_command, save_depth


def test_evaluate_polyu_layout_selects_its_protocol(tmp_path):
    (tmp_path / "Sub3D").mkdir()
    (tmp_path / "Sub3D" / "readme.txt").write_text("unrelated")
    for palm in (1, 2, 10, 37):
        for visit, sample_count in (("I", 2), ("II", 3)):
            for sample in range(sample_count):
                depth = generate_depth("palm", palm, 10 * len(visit) + sample).astype("<f4")
                depth.tofile(tmp_path / "Sub3D" / f"Sub3D_{visit}_{palm}_{sample}.dat")
    for directory in (tmp_path, tmp_path / "Sub3D"):
        summary = ridgelight.evaluate(directory, "published").build_summary()
        assert (summary["protocol"], summary["rank1"]) == ("polyu-palm", 1)
        assert (summary["identities"], summary["enrolled_samples"], summary["probes"]) == (4, 8, 12)
    assert set(summary["methods"]) == {
        "mdcr", "mdcr_st", "crc_stcc", "cr_l2", "st", "mci", "gci", "lc",
    }  # fmt: skip
    assert "not comparable" in summary["notes"][0]
    assert "99.15%" in run_command("evaluate", tmp_path, "--method", "cr_l2").stdout
    assert_bad_input(run_command("evaluate", tmp_path, "--trait", "ear"), "trait is palm")


def test_evaluate_hkpolyu_layout_selects_its_protocol(tmp_path):
    for subject, session_count in ((1, 2), (2, 2), (3, 1), (10, 2)):
        for session in range(1, session_count + 1):
            roi = ridgelight.Roi.from_depth(generate_depth("knuckle", subject, session), "knuckle")
            normals = cv2.resize(roi.normals, (212, 149)) * [1, -1, -1]
            for finger in ("forefinger", "middlefinger"):
                directory = tmp_path / f"subject{subject}/session{session}/{finger}/set1"
                directory.mkdir(parents=True)
                columns = normals.swapaxes(0, 1).reshape(-1, 3, order="F")
                savemat(directory / "surfNormal.mat", {"surfNormal": np.float32(columns)})
    summary = run_evaluate_command(tmp_path, "--method", "snd")
    assert (summary["trait"], summary["protocol"]) == ("knuckle", "hkpolyu-knuckle")
    assert (summary["rank1"], summary["probes"], summary["unenrolled_identities"]) == (1, 3, 1)
    probes = ridgelight.evaluate(tmp_path, finger="middle").scored_split.probes
    assert {probe.source.parent.name for probe in probes} == {"middlefinger"}
    assert_bad_input(run_command("evaluate", tmp_path, "--finger", "ring"), "'ring'")


def test_evaluate_real_knuckles_notes_single_session(data_directory):
    summary = run_evaluate_command(data_directory / "knuckles", "--method", "default,snd")
    assert [(rates["rank1"], rates["eer"]) for rates in summary["methods"].values()] == [(1, 0)] * 2
    assert (summary["identities"], summary["probes"]) == (2, 2)
    assert "second visit" in summary["notes"][0]


def test_evaluate_numbered_visits_enrolls_first_in_natural_order(dataset_directory):
    for subject_directory in dataset_directory.iterdir():
        (subject_directory / "visit-2").rename(subject_directory / "visit-10")
        (subject_directory / "visit-1").rename(subject_directory / "visit-9")
    assert run_evaluate_command(dataset_directory)["enrolled_samples"] == 6


def test_evaluate_unrelated_files_change_no_rate(dataset_directory):
    expected = remove_timings(run_evaluate_command(dataset_directory))
    names = ["README.txt", "mean.npy", ".DS_Store", "__MACOSX/person-0/visit-1/._0.npy"]
    names += ["person-0/consent.pdf", "person-1/a-notes/a.txt", "person-2/visit-1/Thumbs.db"]
    for name in (*names, "person-3/visit-1/._0.npy"):
        (dataset_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (dataset_directory / name).write_text("unrelated")
    (dataset_directory / "person-4" / "an-empty-visit").mkdir()
    actual = remove_timings(run_evaluate_command(dataset_directory))
    assert "Ignored" in actual["notes"][0]
    assert actual | {"notes": []} == expected


@pytest.mark.parametrize(("link", "target"), [("loop", "."), ("0/loop", "."), ("0/loop", "..")])
def test_evaluate_symlink_loop_raises_input_error(tmp_path, link, target):
    for subject in range(3):
        for sample in range(2):
            depth = generate_depth("palm", subject, sample)
            save_depth(tmp_path / f"{subject}/{sample}.npy", depth)
    (tmp_path / link).symlink_to(target)
    with pytest.raises(ridgelight.InputError, match=f"{link}: symbolic link loop"):
        ridgelight.evaluate(tmp_path)


def test_evaluate_symlinked_subject_is_included(dataset_directory, tmp_path):
    target = (dataset_directory / "person-0").rename(tmp_path / "external")
    (dataset_directory / "person-0").symlink_to(target)
    assert run_evaluate_command(dataset_directory)["identities"] == 6


def test_evaluate_command_output_inside_dataset_is_rejected(evaluation, tmp_path):
    directory = evaluation.dataset_directory
    (tmp_path / "link").symlink_to(directory)
    for options in (["--report", directory / "report.html"], ["--scores", tmp_path / "link/s"]):
        assert_bad_input(run_command("evaluate", directory, *options), "inside the dataset")
    with pytest.raises(ridgelight.InputError, match="inside the dataset"):
        evaluation.write_scores(directory / "scores")


def create_empty_files(directory, pattern, sides=("left", "right"), visit_count=2):
    for subject, side, visit in itertools.product(range(3), sides, range(visit_count)):
        path = directory / pattern.format(subject=subject, side=side, visit=visit)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize("sides", [("left", "right"), ("L", "R"), ("Left Hand", "RightHand")])
@pytest.mark.parametrize(
    ("pattern", "visit_count"),
    [
        ("{subject}/{side}/{visit}.npy", 1),
        ("{subject}/{side}_{visit}.npy", 1),
        ("{subject}/{side}/{visit}/a.npy", 2),
        ("{subject}/{visit}/{side}/a.npy", 2),
        ("{subject}/{side}_{visit}/a.npy", 2),
        ("{subject}/{visit}/01_{side}.npy", 2),
    ],
)
def test_discover_dataset_each_side_is_an_identity(tmp_path, pattern, visit_count, sides):
    create_empty_files(tmp_path, pattern, sides)
    samples = discover_dataset(tmp_path).samples
    assert [sample.identity for sample in samples] == [
        f"{subject}/{side}" for subject in range(3) for side in ("left", "left", "right", "right")
    ]
    assert len({sample.visit for sample in samples}) == visit_count


@pytest.mark.parametrize(
    ("pattern", "expected_phrase"),
    [
        ("session{visit}/{subject}/a.npy", "(session0, session1) are not identities"),
        ("{side}/{subject}/{visit}.npy", "(left, right) are not identities"),
        ("{subject}/{visit}/a.bmp", "a.bmp were ignored"),
        ("{subject}_{visit}.JPG", ".JPG were ignored"),
    ],
)
def test_evaluate_command_invalid_layout_names_cause(tmp_path, pattern, expected_phrase):
    create_empty_files(tmp_path, pattern)
    assert_bad_input(run_command("evaluate", tmp_path), expected_phrase)


def test_evaluate_command_one_sample_per_side_is_rejected(tmp_path):
    for index, (subject, side) in enumerate(itertools.product("abc", ("left", "right"))):
        save_depth(tmp_path / subject / side / "1.npy", generate_depth("palm", index, 0))
    assert_bad_input(run_command("evaluate", tmp_path), "separate identities")
