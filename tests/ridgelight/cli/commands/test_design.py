import pytest

from ridgelight import Presentation, Rig, Station, render_scan
from ridgelight_core.image_io import read_image
from ridgelight_sim.calibration_targets import perturb_rig
from tests.support.commands import assert_bad_input, run_command

SMALL_SENSOR = "--sensor", "640x512", "--pixel-um", 6.9


def test_design_twelve_leds_calibrates_and_matches(tmp_path):
    nominal_path, rig_path = tmp_path / "nominal.toml", tmp_path / "rig.toml"
    (summary,) = run_command("design", nominal_path, "--leds", 12, *SMALL_SENSOR, "--json").records
    assert (summary["lights"], summary["retakes"], summary["warnings"]) == (12, [], [])
    assert 0.3 < summary["normal_error_deg"] < 3
    assert summary["distance_error_mm"] < 10
    assert read_image(tmp_path / "nominal.png").std() > 0

    assert run_command("calibrate", "--rig", f"sim:{nominal_path}", "--out", rig_path).status == 0
    rig, true_rig = Rig.load(rig_path), perturb_rig(Rig.load(nominal_path))
    assert rig.get_light_positions() == pytest.approx(true_rig.get_light_positions(), abs=2.5)
    assert (rig.secondary_indices, rig.optics) == ([10, 11], true_rig.optics)

    options = "--rig", f"sim:{rig_path}", "--person", 1, "--gallery", tmp_path / "gallery.db"
    assert run_command("enroll", "person-1", "--samples", 1, *options).status == 0
    assert run_command("identify", *options, "--json").records[0]["identity"] == "person-1"
    # These frames come from the misassembled rig, of which the station knows only the calibration.
    probes = (render_scan(true_rig, Presentation(person, 7)).with_rig(rig) for person in (1, 2))
    with Station(tmp_path / "gallery.db") as station:
        assert [station.identify(probe).decision for probe in probes] == ["match", "no_match"]


def test_design_unsuitable_parts_reports_retakes_and_warnings(tmp_path):
    parts = "--sensor", "160x128", "--leds", 4, "--ring-diameter-mm", 15, "--f-number", 22
    result = run_command("design", tmp_path / "rig.toml", *parts)
    assert result.status == 0
    assert "not measurable" in result.stdout and "retakes: none" not in result.stdout
    for cause in ("shorter lens", "blocks the view", "too small", "high gain", "cast"):
        assert cause in result.stderr


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("--leds", 17), "--leds"),
        (("--sensor", "640x48"), "--sensor height"),
        (("--sensor", "large"), "1440x1080"),
        (("--sensor", "90000x90000"), "exceeds"),
        (("--ring-offset-mm", 320), "less than --distance-mm"),
        (("--f-number", "nan"), "--f-number"),
        (("--trait", "ear"), "palm"),
    ],
)
def test_design_invalid_option_writes_nothing(tmp_path, options, expected_message):
    assert_bad_input(run_command("design", tmp_path / "rig.toml", *options), expected_message)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("file_name", ["rig.toml", "rig.png"])
def test_design_existing_file_is_kept(tmp_path, file_name):
    (tmp_path / file_name).write_text("content")
    assert_bad_input(run_command("design", tmp_path / "rig.toml"), "--force")
    assert (tmp_path / file_name).read_text() == "content"
