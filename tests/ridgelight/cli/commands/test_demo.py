from tests.support.commands import run_command


def test_demo_matches_enrolled_subjects_and_rejects_others(tmp_path):
    result = run_command("demo", "--out", tmp_path, "--json")
    outcomes = [
        (record["decision"], record["identity"])
        for record in result.records
        if "decision" in record
    ]
    assert outcomes == [
        *[("match", f"person-{seed}") for seed in (1, 2, 5)],
        ("no_match", None),
        ("retake", None),
    ]
    assert result.status == 0
    assert (tmp_path / "report.html").read_text().count("data:image/png") > 30
