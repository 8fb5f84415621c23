"""The command line of ``enroll``, ``verify``, ``identify`` and ``thresholds``."""

import gc
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

from ridgelight import Gallery
from ridgelight_sim.synthetic_roi import cut_depth
from tests.support.commands import assert_bad_input, run_command
from tests.support.galleries import flip_bit
from tests.support.palms import create_palm_roi, read_directory_tree, write_palm_file


@pytest.fixture
def gallery_option(tmp_path):
    """The option that selects a gallery with person-1 and person-2."""
    option = ("--gallery", tmp_path / "store" / "gallery.db")
    for person_seed in (1, 2):
        paths = [write_palm_file(tmp_path, person_seed, pose_seed) for pose_seed in range(3)]
        assert run_command("enroll", f"person-{person_seed}", *paths, *option).status == 0
    return option


@pytest.fixture
def flat_roi_path(tmp_path):
    np.save(tmp_path / "flat.npy", np.full((128, 128), 200.0))
    return tmp_path / "flat.npy"


@pytest.mark.parametrize("method", ["default", "snd", "mdcr"])
def test_identify_several_sources_prints_in_order_and_exits_with_highest_status(
    gallery_option, flat_roi_path, tmp_path, method
):
    mated_path, non_mated_path = write_palm_file(tmp_path, 2, 5), write_palm_file(tmp_path, 3)
    options = (*gallery_option, "--json", "--method", method)
    result = run_command("identify", mated_path, flat_roi_path, non_mated_path, *options)
    assert [(r["source"], r["decision"], r["identity"]) for r in result.records] == [
        (str(mated_path), "match", "person-2"),
        (str(flat_roi_path), "retake", None),
        (str(non_mated_path), "no_match", None),
    ]
    assert result.records[0]["score"] < result.records[2]["score"]
    assert all(record["reason"] for record in result.records)
    assert result.status == 3
    assert run_command("identify", mated_path, non_mated_path, *options).status == 1
    assert run_command("verify", "person-2", mated_path, *options).status == 0
    assert run_command("verify", "person-1", mated_path, *options).status == 1


def test_identify_one_unreadable_source_prints_one_line_per_source(gallery_option, tmp_path):
    result = run_command(
        "identify",
        tmp_path / "absent.npy",
        write_palm_file(tmp_path, 1, 5),
        *gallery_option,
        "--json",
    )
    assert [record["decision"] for record in result.records] == [None, "match"]
    assert result.records[0].keys() == result.records[1].keys()
    assert_bad_input(result, "absent.npy")
    result = run_command(
        "identify", "x" * 300, write_palm_file(tmp_path, 1, 5), *gallery_option, "--json"
    )
    assert [record["decision"] for record in result.records] == [None, "match"]


def test_verify_each_roi_file_format_matches(gallery_option, tmp_path):
    depth = cut_depth("palm", 1, 5)
    depth.astype("<f4").tofile(tmp_path / "Sub3D_II_1_0.DAT")
    np.save(tmp_path / "normals.npy", create_palm_roi(1, 5).normals)
    np.save(tmp_path / "fine.npy", np.kron(depth, np.ones((2, 2))))
    for source, *extra_options in (
        ("Sub3D_II_1_0.DAT",),
        ("normals.npy",),
        ("fine.npy", "--pixel-mm=.25"),
    ):
        assert (
            run_command(
                "verify", "person-1", tmp_path / source, *extra_options, *gallery_option
            ).status
            == 0
        )


INVALID_FILE_WRITERS = {
    "NaN": lambda path: np.save(path, np.full((128, 128), np.nan)),
    "128 x 20": lambda path: np.save(path, np.ones((128, 20))),
    "shape is": lambda path: np.save(path, np.ones((128, 128, 2))),
    "not real numbers": lambda path: np.save(path, np.ones((128, 128), complex)),
    "not a NumPy array": lambda path: np.save(path, np.array([{}]), allow_pickle=True),
    "truncated": lambda path: path.write_bytes(write_palm_file(path.parent, 1).read_bytes()[:999]),
    "or not a": lambda path: path.write_bytes(b"\x93NUMPY\x01\x00\x04\x00{((\n"),
    "no such file": lambda path: None,
}


@pytest.mark.parametrize("cause", INVALID_FILE_WRITERS)
def test_enroll_and_identify_invalid_file_changes_nothing(gallery_option, tmp_path, cause):
    INVALID_FILE_WRITERS[cause](invalid_path := tmp_path / "bad.npy")
    valid_path = write_palm_file(tmp_path, 3)
    expected_contents = read_directory_tree(tmp_path)
    assert_bad_input(run_command("identify", invalid_path, *gallery_option), "bad.npy", cause)
    assert_bad_input(
        run_command("enroll", "person-3", valid_path, invalid_path, *gallery_option), cause
    )
    assert_bad_input(
        run_command(
            "enroll", "person-3", valid_path, invalid_path, "--gallery", tmp_path / "new.db"
        ),
        cause,
    )
    assert read_directory_tree(tmp_path) == expected_contents


def test_commands_invalid_request_changes_nothing(gallery_option, flat_roi_path, tmp_path):
    probe = write_palm_file(tmp_path, 1, 5)
    expected_contents = read_directory_tree(tmp_path)
    assert_bad_input(
        run_command("verify", "person-3", probe, *gallery_option), "unknown name", "person-3"
    )
    assert_bad_input(run_command("identify", probe, "--gallery", tmp_path / "new.db"), "no gallery")
    assert_bad_input(
        run_command("identify", probe, "--trait", "ear", *gallery_option), "no ear", "--trait palm"
    )
    assert_bad_input(run_command("identify", probe, "--trait", "nose", *gallery_option), "trait")
    assert_bad_input(
        run_command("identify", probe, "--fmr", "5", *gallery_option), "false_match_rate"
    )
    assert_bad_input(run_command("identify", *gallery_option), "--rig")
    assert_bad_input(run_command("enroll", " ", probe, *gallery_option), "name")
    assert_bad_input(run_command("gallery", "delete", "person-1", *gallery_option), "--yes")
    assert read_directory_tree(tmp_path) == expected_contents

    # A refused enrollment changes only the audit log.
    expected_people = run_command("gallery", "list", *gallery_option).stdout
    assert_bad_input(
        run_command("enroll", "person-3", probe, *gallery_option), "another name", "person-1"
    )
    assert run_command("enroll", "card", flat_roi_path, *gallery_option).status == 3
    assert run_command("gallery", "list", *gallery_option).stdout == expected_people


def test_commands_usage_error_changes_nothing(gallery_option, flat_roi_path, tmp_path):
    probe, new_paths = (
        write_palm_file(tmp_path, 1, 5),
        [write_palm_file(tmp_path, 3, pose_seed) for pose_seed in (0, 1)],
    )
    expected_contents = read_directory_tree(tmp_path)
    assert_bad_input(run_command("enroll", *new_paths, *gallery_option), "NAME first")
    assert_bad_input(run_command("enroll", "person-3", tmp_path, *gallery_option), f"{tmp_path}/*")
    assert_bad_input(
        run_command("enroll", "person-3", *new_paths, "--gallery", f"{tmp_path}/new/"),
        "is a directory",
    )
    assert_bad_input(
        run_command("enroll", "person-3", *new_paths, "--gallery", flat_roi_path / "new.db"),
        "flat.npy is not a directory",
    )
    assert_bad_input(run_command("identify", "", *gallery_option), "empty")
    assert_bad_input(run_command("identify", probe, "--person", 2, *gallery_option), "--rig sim")
    assert_bad_input(
        run_command("identify", probe, "--record", flat_roi_path, *gallery_option),
        "flat.npy is not a directory",
    )
    assert_bad_input(
        run_command("identify", probe, "--explain", flat_roi_path, *gallery_option), ".png"
    )
    assert_bad_input(
        run_command("identify", probe, "--explain", tmp_path / "no/x.png", *gallery_option),
        "no such",
    )
    assert read_directory_tree(tmp_path) == expected_contents


def test_identify_all_people_deleted_reports_empty_gallery(gallery_option, tmp_path):
    for name in ("person-1", "person-2"):
        run_command("gallery", "delete", name, "--yes", *gallery_option)
    assert_bad_input(
        run_command("identify", write_palm_file(tmp_path, 1), *gallery_option), "gallery is empty"
    )
    assert run_command("gallery", "list", "--json", *gallery_option) == (
        0,
        "",
        "nobody is enrolled\n",
    )


def test_identify_error_reenables_garbage_collection(gallery_option, tmp_path):
    assert_bad_input(run_command("identify", tmp_path / "missing.npy", *gallery_option), "no such")
    assert gc.isenabled()


def test_import_and_enroll_missing_key_reports_one_error(
    gallery_option, flat_roi_path, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RIDGELIGHT_KEYS", "~/elsewhere")
    for person_seed in (3, 4):
        write_palm_file(tmp_path / "people" / f"person-{person_seed}", person_seed)
    causes = "key is missing", str(tmp_path / "elsewhere")
    assert_bad_input(
        run_command("gallery", "import", tmp_path / "people", *gallery_option), *causes
    )
    assert_bad_input(run_command("enroll", "card", flat_roi_path, *gallery_option), *causes)


def test_identify_unrecordable_source_prints_warning(gallery_option, tmp_path):
    result = run_command(
        "identify", write_palm_file(tmp_path, 1, 5), *gallery_option, "--record", tmp_path / "run"
    )
    assert result.status == 0
    assert "1 not recorded" in result.stderr


def test_identify_progress_on_terminal_writes_decisions_to_pipe(gallery_option, tmp_path):
    sources = [write_palm_file(tmp_path, person_seed, 5) for person_seed in (1, 2)]
    command = [sys.executable, "-m", "ridgelight", "identify", *sources, *gallery_option, "--json"]
    controller_descriptor, terminal_descriptor = pty.openpty()
    with os.fdopen(controller_descriptor), os.fdopen(terminal_descriptor):
        environment = os.environ | {"TERM": "xterm"}
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=terminal_descriptor, env=environment
        )
    assert (result.returncode, result.stdout.count(b'"decision": "match"')) == (0, 2)


def test_gallery_list_closed_pipe_exits_with_141(gallery_option):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w"):
        command = [sys.executable, "-m", "ridgelight", "gallery", "list", *gallery_option]
        result = subprocess.run(command, stdout=write_descriptor, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")


def test_enroll_repeated_samples_adds_only_new_ones(gallery_option, tmp_path):
    paths = [write_palm_file(tmp_path, 1, pose_seed) for pose_seed in (2, 3, 3)]
    (record,) = run_command("enroll", "person-1", *paths, *gallery_option, "--json").records
    assert (record["added"], record["samples"]) == (1, 4)


def test_identify_explain_writes_png(gallery_option, tmp_path):
    run_command(
        "identify",
        write_palm_file(tmp_path, 1, 5),
        *gallery_option,
        "--explain",
        tmp_path / "why.png",
    )
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")


def test_gallery_commands_in_sequence_are_applied_and_logged(gallery_option, tmp_path, monkeypatch):
    def list_names(*gallery_option):
        return [
            record["name"]
            for record in run_command("gallery", "list", *gallery_option, "--json").records
        ]

    monkeypatch.setenv("RIDGELIGHT_PASSPHRASE", "correct horse")
    assert run_command("gallery", "backup", tmp_path / "backup", *gallery_option).status == 0
    assert run_command("gallery", "rename", "person-2", "[bold]b", *gallery_option).status == 0
    assert (
        "Backups" in run_command("gallery", "delete", "person-1", "--yes", *gallery_option).stdout
    )
    assert run_command("gallery", "list", *gallery_option).stdout == "[bold]b: palm x 3\n"
    assert run_command("identify", write_palm_file(tmp_path, 1, 5), *gallery_option).status == 1
    kinds = [
        record["kind"]
        for record in run_command("gallery", "history", *gallery_option, "--json").records
    ]
    assert kinds == ["enroll", "enroll", "backup", "rename", "delete", "identify"]
    restored_option = ("--gallery", tmp_path / "restored.db")
    assert run_command("gallery", "restore", tmp_path / "backup", *restored_option).status == 0
    assert list_names(*restored_option) == ["person-1", "person-2"]


def test_thresholds_fit_after_partial_import_changes_decision_threshold(tmp_path, flat_roi_path):
    gallery_option = ("--gallery", tmp_path / "gallery.db")
    for person_seed in range(40):
        for pose_seed in range(2):
            write_palm_file(
                tmp_path / "people" / f"person-{person_seed}" / f"visit-{pose_seed}",
                person_seed,
                pose_seed,
            )
    (tmp_path / "people" / "person-0" / "notes.txt").write_text("not a source")
    flat_roi_path.rename(tmp_path / "people" / "person-10" / "flat.npy")
    result = run_command("gallery", "import", tmp_path / "people", *gallery_option, "--json")
    assert [record["added"] for record in result.records] == [2] * 10 + [0] + [2] * 29
    assert result.status == 3

    default_records = run_command("thresholds", *gallery_option, "--json").records
    verify_record, identify_record = run_command(
        "thresholds", "--fit", *gallery_option, "--json"
    ).records
    assert verify_record["origin"] != default_records[0]["origin"]
    assert identify_record["threshold"] < verify_record["threshold"]
    assert identify_record["extrapolated"]
    for method in ("default", "mdcr"):  # Both report the default score.
        probe = (write_palm_file(tmp_path, 3, 5), "--method", method)
        (record,) = run_command("identify", *probe, *gallery_option, "--json").records
        assert (record["identity"], record["threshold"]) == (
            "person-3",
            identify_record["threshold"],
        )
    assert (
        run_command("thresholds", "--reset", *gallery_option, "--json").records == default_records
    )


def test_enroll_simulated_rig_captures_requested_finger(tmp_path):
    knuckle_options = ("--trait", "knuckle", "--gallery", tmp_path / "gallery.db")
    rig_options = ("--rig", "sim", "--person", 1)
    assert (
        run_command("enroll", "person-1", *rig_options, *knuckle_options, "--finger", "ring").status
        == 0
    )
    assert run_command("identify", *rig_options, *knuckle_options).status == 1
    session_path = tmp_path / "scan"
    presentation_options = ("--trait", "knuckle", "--finger", "ring", "--visit", 9)
    assert run_command("capture", session_path, *rig_options, *presentation_options).status == 0
    assert run_command("identify", session_path, *knuckle_options, "--finger", "ring").status == 0


def test_identify_invalid_option_reports_value(gallery_option, flat_roi_path):
    assert_bad_input(
        run_command("identify", flat_roi_path, *gallery_option, "--trait", "palms"),
        "'palm'",
        "not 'palms'",
    )
    assert_bad_input(
        run_command("identify", flat_roi_path, *gallery_option, "--fmr", 5), "0.1, not 5"
    )


def test_identify_reconstruction_directory_is_rejected(gallery_option, tmp_path):
    assert run_command("capture", tmp_path / "scan", "--rig", "sim", "--visit", 0).status == 0
    assert run_command("reconstruct", tmp_path / "scan", "--out", tmp_path / "result").status == 0
    assert_bad_input(
        run_command("identify", tmp_path / "result", *gallery_option), "holds a reconstruction"
    )


def test_enroll_retake_under_existing_name_reports_no_sample_added(gallery_option, tmp_path):
    paths = [write_palm_file(tmp_path, seed, 5) for seed in (1, 2)]
    result = run_command("enroll", "person-1", *paths, *gallery_option)
    assert (result.status, result.stdout) == (3, "person-1: no sample added\n")


def test_enroll_other_hand_requires_add_flag(gallery_option, tmp_path):
    arguments = ("enroll", "person-1", write_palm_file(tmp_path, 3), *gallery_option)
    assert_bad_input(run_command(*arguments), "matches no sample", "--add")
    assert (
        run_command("verify", "person-1", write_palm_file(tmp_path, 3, 5), *gallery_option).status
        == 1
    )
    assert run_command(*arguments, "--add").status == 0
    assert (
        run_command("verify", "person-1", write_palm_file(tmp_path, 3, 5), *gallery_option).status
        == 0
    )


def test_identify_quarantined_sample_prints_warning(gallery_option, tmp_path):
    with Gallery.open(gallery_option[1]) as gallery:
        for table in ("templates", "regions"):
            flip_bit(gallery, table, "content", "sample = 4")
    result = run_command("identify", write_palm_file(tmp_path, 1, 5), *gallery_option)
    assert (result.status, result.stderr) == (0, "warning: ignored corrupt samples with IDs: 4\n")
