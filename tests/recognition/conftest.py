import pytest

from tests.support.palms import build_index, create_palm_rois


@pytest.fixture(scope="session")
def palm_index():
    """Return an index of 30 simulated subjects with two samples each. Tests must not modify it."""
    return build_index([create_palm_rois(subject, 2) for subject in range(30)])
