import numpy as np
import pytest

from ridgelight_acquisition.session_io import save_session
from ridgelight_recognition.gate_names import list_limit_names
from tests.support.commands import assert_bad_input, run_command
from tests.support.whole_hands import render_hand_scan


def test_gates_two_sessions_reports_each_and_summary(tmp_path):
    save_session(render_hand_scan(), tmp_path / "a-valid")
    save_session(render_hand_scan(tilt_deg=42), tmp_path / "b-tilted")
    result = run_command("gates", tmp_path, "--json")
    valid_record, tilted_record, summary = result.records
    assert (result.status, valid_record["gate"], tilted_record["gate"]) == (0, None, "tilted")
    assert (summary["sources"], summary["retakes"]) == (2, 1)
    rows = {row["gate"]: row for row in summary["gates"]}
    assert (rows["tilted"]["failed"], rows["tilted"]["refused"]) == (1, 1)
    assert rows["tilted"]["worst"] == pytest.approx(42, abs=5)
    assert rows["relief"]["reached"] == 2
    names = [row["name"] for row in summary["gates"] if row["gate"] == "lights"]
    assert len(set(names)) == len(names) >= 5
    assert {row["name"] for row in summary["gates"] if row["limit"]} <= set(list_limit_names())
    limits = "--limit", "tilted=50", "--limit", "lights.curl=0"
    output = run_command("gates", tmp_path, *limits).stdout
    assert "a-valid: retake: lights.curl" in output
    assert "retake: tilted" not in output
    assert "2 of 2 would be retaken" in output


@pytest.mark.parametrize(
    ("assignment", "expected_message"),
    [("tilted", "GATE=VALUE"), ("tilt=5", "choose ambient"), ("tilted=x", "valid number")],
)
def test_gates_invalid_limit_exits_2(tmp_path, assignment, expected_message):
    assert_bad_input(run_command("gates", tmp_path, "--limit", assignment), expected_message)


def test_gates_empty_directory_exits_2(tmp_path):
    assert_bad_input(run_command("gates", tmp_path), "contains no sessions")


def test_gates_corrupt_source_continues_and_exits_2(tmp_path):
    (tmp_path / "corrupt.npy").write_bytes(b"invalid")
    np.save(tmp_path / "flat.npy", np.zeros((128, 128)))
    result = run_command("gates", tmp_path, "--json")
    assert result.status == 2
    assert "corrupt.npy" in result.stderr
    assert result.records[1]["gate"] == "relief"
