import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.cluster import start_local_cluster

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_directory():
    """Return the directory of real data, which is not part of the project."""
    if not os.environ.get("RIDGELIGHT_DATA"):
        pytest.skip("set RIDGELIGHT_DATA to measure on real data")
    return Path(os.environ["RIDGELIGHT_DATA"])


@pytest.fixture(scope="session")
def scheduler_address():
    with start_local_cluster() as address:
        yield address


@pytest.fixture(scope="session", autouse=True)
def _temporary_key_directory(tmp_path_factory):
    """Keep the keys of test galleries out of the user's configuration directory."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RIDGELIGHT_KEYS", str(tmp_path_factory.mktemp("keys")))
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Report a skip as a failure in CI, which installs every dependency."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report
