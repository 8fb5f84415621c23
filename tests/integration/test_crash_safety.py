import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("fault", "trial_count", "min_acknowledgment_count"), [("kill", 200, 50), ("full_disk", 12, 1)]
)
def test_gallery_after_crash_contains_acknowledged_changes(
    fault, trial_count, min_acknowledgment_count, tmp_path
):
    command = [sys.executable, "-m", "tests.support.crashes", fault, tmp_path, str(trial_count)]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) >= min_acknowledgment_count
