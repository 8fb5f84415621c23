from typing import get_args

import pytest
from pydantic import ValidationError

from ridgelight import TRAITS, Roi, TraitSpec, cut_depth, method_named
from ridgelight_recognition.traits import TraitName
from tests.support.palms import build_index, get_matched_identity


def test_traits_keys_equal_trait_name_literal():
    assert tuple(TRAITS) == get_args(TraitName)


def test_traits_new_entry_supports_decisions_and_published_methods(monkeypatch):
    fields = dict(TRAITS["knuckle"]) | {"name": "thumb", "locator": None}
    monkeypatch.setitem(TRAITS, "thumb", TraitSpec(**fields))
    references, probes = (
        [Roi.from_depth(cut_depth("knuckle", subject, sample), "thumb") for subject in range(3)]
        for sample in (0, 1)
    )
    index = build_index([[roi] for roi in references[:2]])
    assert [get_matched_identity(index, probe) for probe in probes] == ["0", "1", None]
    scores = method_named("snd", "thumb").scores(probes, references, range(3))
    assert scores.argmin(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "invalid_field",
    [{"shape": (0, 64)}, {"shape": (64, 257)}, {"pixel_mm": 0}, {"locator": "iris"}],
)
def test_trait_spec_invalid_value_raises_validation_error(invalid_field):
    with pytest.raises(ValidationError, match=next(iter(invalid_field))):
        TraitSpec(**dict(TRAITS["palm"]) | invalid_field)
