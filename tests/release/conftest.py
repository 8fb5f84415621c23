import shutil

import numpy as np
import pytest

import ridgelight
from tests.release.helpers import FIXTURE_DIRECTORY, PASSPHRASE


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """Change to a copy of the fixtures, and add ``TRAIT-PERSON.npy`` probes to it."""
    shutil.copytree(FIXTURE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    # Git does not store the owner-only modes that the release wrote.
    for path in tmp_path.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RIDGELIGHT_KEYS", str(tmp_path / "keys"))
    monkeypatch.setenv("RIDGELIGHT_GALLERY", "gallery.db")
    monkeypatch.setenv("RIDGELIGHT_PASSPHRASE", PASSPHRASE)
    for trait, person in [("palm", 2), ("palm", 4), ("ear", 10)]:
        np.save(f"{trait}-{person}.npy", ridgelight.cut_depth(trait, person=person, visit=1))
    return tmp_path
