import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight import Index, InputError, decide, make_template
from tests.support.palms import create_palm_roi, create_roi, get_matched_identity


def list_entries(index):
    return [
        (sample_id, identity, index.get_template(sample_id))
        for identity in index.identities
        for sample_id in index.get_sample_ids(identity)
    ]


def test_decide_order_threads_and_other_references_preserve_scores(palm_index, monkeypatch):
    probes = [create_palm_roi(4, 5), create_palm_roi(77)]
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    expected = [decide(palm_index, probe) for probe in probes]
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    index = Index("palm")
    index.add([(999, "4", make_template(probes[0])), *list_entries(palm_index)[::-1]])
    assert [decide(index, probe, exclude=[999]) for probe in probes] == expected
    index.remove([999])
    assert [decide(index, probe) for probe in probes] == expected
    assert decide(index, probes[0], claim="4").score == expected[0].score
    assert index.compute_score_matrix(probes)[0, index.identities.index("4")] == expected[0].score


@given(st.lists(st.integers(0, 29), unique=True, max_size=25))
def test_remove_any_samples_keeps_the_others_searchable(palm_index, subjects):
    index = Index("palm")
    index.add(list_entries(palm_index))
    index.remove(10 * subject + 1 for subject in subjects)
    index.remove([290, 291])
    assert len(index) == 58 - len(set(subjects) - {29})
    identities = [get_matched_identity(index, create_palm_roi(s, 5)) for s in (0, 28, 29)]
    assert identities == ["0", "28", None]


def test_add_invalid_entry_adds_nothing():
    index, template = Index("palm"), make_template(create_palm_roi(0))
    ear_template = make_template(create_roi("ear", 0))
    for invalid_entry in ((1, "b", template), (2, "b", ear_template), (2, "b", create_palm_roi(0))):
        with pytest.raises(InputError):
            index.add([(1, "a", template), invalid_entry])
    assert len(index) == 0
    assert decide(index, create_palm_roi(0)).decision == "no_match"


def test_iter_candidate_lists_person_with_many_samples_hides_no_competitor(palm_index):
    index = Index("palm")
    index.add(list_entries(palm_index))
    index.add((1000 + n, "4", make_template(create_palm_roi(4, 10 + n))) for n in range(12))
    first_list = next(index.iter_candidate_lists(create_palm_roi(4, 5)))
    assert first_list.candidates[0].identity == "4"
    assert 1 < len(first_list.candidates) < len(index.identities)
