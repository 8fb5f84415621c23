from ridgelight import Rig
from tests.support.commands import assert_bad_input, run_command


def test_capture_and_simulate_write_valid_sources(tmp_path):
    def get_status(*arguments):
        return run_command(*arguments, "--gallery", tmp_path / "gallery.db").status

    result = run_command("simulate", tmp_path / "set", "--people=2", "--samples=2", "--binning=2")
    assert result.status == 0
    mated, non_mated = (sorted(tmp_path.glob(f"set/person-{seed}/visit-1/*")) for seed in (0, 1))
    assert get_status("enroll", "mixed", mated[0], non_mated[0]) == 3
    assert get_status("enroll", "person-0", *mated) == 0
    assert run_command("capture", tmp_path / "scan", "--rig", "sim", "--visit", 7).status == 0
    assert get_status("verify", "person-0", tmp_path / "scan") == 0
    assert get_status("identify", "--rig", "sim") == 0
    assert get_status("identify", "--rig", "sim", "--person", 1) == 1


def test_capture_nonempty_directory_exits_with_bad_input(tmp_path):
    (tmp_path / "file").touch()
    assert_bad_input(run_command("capture", tmp_path, "--rig", "sim"), "already exists")


def test_capture_simulated_file_records_that_rig(tmp_path):
    rig = Rig.reference().with_lights([0, 2, 4, 6]).binned(8)
    (tmp_path / "rig.toml").write_text(rig.to_toml())
    result = run_command("capture", tmp_path / "scan", "--rig", f"sim:{tmp_path / 'rig.toml'}")
    assert result.status == 0
    assert Rig.load(tmp_path / "scan" / "rig.toml") == rig
    assert_bad_input(run_command("capture", tmp_path / "other", "--rig", "sim:"), "path of a rig")
