"""The default comparator on a sample of each real set, from the half that it was not tuned on."""

import pytest

from tests.support.palms import build_index, get_matched_identity
from tests.support.real_sets import SET_NAMES, load_subjects

ENROLLED_COUNT, IMPOSTOR_COUNT = 35, 12


@pytest.mark.parametrize("name", SET_NAMES)
def test_decide_real_set_identifies_mates_and_no_impostor(data_directory, name):
    subjects = load_subjects(
        data_directory, name, slice(1, 2 * (ENROLLED_COUNT + IMPOSTOR_COUNT), 2)
    )
    index = build_index([[subject.reference] for subject in subjects[:ENROLLED_COUNT]])
    identities = [get_matched_identity(index, subject.probes[-1]) for subject in subjects]
    assert identities[ENROLLED_COUNT:] == [None] * IMPOSTOR_COUNT
    assert all(identity in (None, str(label)) for label, identity in enumerate(identities))
    assert identities[:ENROLLED_COUNT].count(None) <= 1
