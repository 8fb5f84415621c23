import csv
import shutil
import zipfile
from dataclasses import fields, replace

import numpy as np
import pytest

import ridgelight
from ridgelight.sources.roi_archive import save_roi_archive
from ridgelight_recognition.roi import Translucency
from tests.support.commands import assert_bad_input, run_command
from tests.support.datasets import (
    FLAT_PALM_DEPTH,
    SPECIAL_IDENTITIES,
    generate_depth,
    remove_timings,
    run_evaluate_command,
    save_depth,
    write_dataset,
)


@pytest.fixture
def export_directory(dataset_directory, tmp_path):
    ridgelight.export_regions(dataset_directory, tmp_path / "export")
    return tmp_path / "export"


def test_roi_out_then_evaluate_gives_original_summary(tmp_path):
    identities = [*SPECIAL_IDENTITIES, "'=quoted"]
    directory = write_dataset(tmp_path / "dataset", 7, (1, 1), identities=identities)
    save_depth(directory / "=1+1/visit-1/0.npy", FLAT_PALM_DEPTH)
    save_depth(directory / "two words/attack-cast/0.npy", generate_depth("palm", 0, 2))
    (record,) = run_command("roi", directory, "--out", tmp_path / "export", "--json").records
    assert (record["regions"], record["failures_by_gate"]) == (14, {"relief": 1})
    expected = remove_timings(run_evaluate_command(directory))
    assert expected["failures_to_enroll"] == 1
    shutil.rmtree(directory)
    assert remove_timings(run_evaluate_command(tmp_path / "export")) == expected

    with (tmp_path / "export/labels.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    row = next(row for row in rows if row["source"] == "two words/visit-1/0.npy")
    with np.load(tmp_path / "export" / row["file"]) as arrays:
        np.testing.assert_array_equal(arrays["depth"], generate_depth("palm", 0, 0))
        assert arrays["mask"].all() and arrays["normals"].shape == (128, 128, 3)


def test_evaluate_exported_ears_infers_trait(tmp_path):
    directory = write_dataset(tmp_path / "ears", 2, (1, 1), "ear")
    ridgelight.export_regions(directory, tmp_path / "export", trait="ear")
    assert run_evaluate_command(tmp_path / "export", "--method", "st")["trait"] == "ear"
    assert_bad_input(run_command("evaluate", tmp_path / "export", "--trait", "palm"), "is ear")


def test_load_source_archive_restores_every_attribute(tmp_path):
    rng = np.random.default_rng(0)
    roi = replace(
        ridgelight.Roi.from_depth(generate_depth("knuckle", 0, 0), "knuckle", 0.27),
        valid=rng.random((70, 100)) > 0.1,
        albedo=rng.random((70, 100), np.float32),
        image_transform=rng.random((3, 3)),
        translucency=Translucency(0.7, ("white", "red")),
        hand="left",
        finger="ring",
        origin="abc",
    )
    save_roi_archive(roi, tmp_path / "roi.npz")
    loaded = ridgelight.load_source(tmp_path / "roi.npz", ridgelight.Settings(trait="knuckle"))
    for field in fields(roi):
        np.testing.assert_equal(getattr(loaded, field.name), getattr(roi, field.name))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": np.ones((128, 128))}, "mask is float64"),
        ({"normals": np.zeros((128, 128, 3))}, "unit vectors"),
        ({"albedo": np.full((128, 128), np.nan)}, "albedo contains NaN"),
        ({"depth": np.zeros((64, 64))}, "expected float32 of shape"),
        ({"trait": "ear"}, "trait is 'ear'"),
        ({"hand": np.array([None])}, "not a NumPy array"),
        ({"extra": np.zeros(2**21)}, "exceeds"),
    ],
)
def test_load_source_invalid_archive_raises_input_error(tmp_path, changes, message):
    path = tmp_path / "roi.npz"
    save_roi_archive(ridgelight.Roi.from_depth(generate_depth("palm", 0, 0)), path)
    with np.load(path) as archive:
        arrays = dict(archive) | changes
    np.savez_compressed(path, **arrays)
    with pytest.raises(ridgelight.InputError, match=message):
        ridgelight.load_source(path)


def test_evaluate_command_corrupt_export_error_names_cause(export_directory):
    assert_bad_input(run_command("evaluate", export_directory, "--limit", "tilted=9"), "--limit")
    path = export_directory / "regions/000002.npz"
    path.write_bytes(path.read_bytes()[:999])
    assert_bad_input(run_command("evaluate", export_directory), "000002.npz", "truncated")
    zipfile.ZipFile(path, "w").close()
    assert_bad_input(run_command("evaluate", export_directory), "not an exported ROI")
    table_path = export_directory / "labels.csv"
    table_path.write_bytes(table_path.read_bytes().replace(b",", b"|"))
    assert_bad_input(run_command("evaluate", export_directory), "labels.csv", "no column")


def test_evaluate_table_saved_by_spreadsheet_selects_its_rows(export_directory):
    path = export_directory / "labels.csv"
    lines = path.read_text("utf-8").replace('"', "").replace(",", ";").splitlines()
    lines = [lines[0].title(), lines[1].replace(";person-0;", ";person-0 ;"), *lines[2:-3], ";;;"]
    path.write_text("\r\n".join(lines), "utf-8-sig", newline="")
    assert run_evaluate_command(export_directory, "--method", "st")["identities"] == 5


def test_roi_out_invalid_request_writes_nothing(dataset_directory, tmp_path):
    (dataset_directory / "person-5/visit-2/1.npy").write_text("corrupt")
    for output_path, cause in [
        (dataset_directory / "export", "inside the dataset"),
        (tmp_path, "already exists"),
        (tmp_path / "export", "--skip-unreadable"),
    ]:
        assert_bad_input(run_command("roi", dataset_directory, "--out", output_path), cause)
    assert list(tmp_path.iterdir()) == [dataset_directory]
