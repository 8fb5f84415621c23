import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ridgelight import InputError
from ridgelight.gallery.names import compute_name_key, normalize_name

PERSIAN_WITH_NON_JOINER = "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627"
SINHALA_WITH_JOINER = "\u0dc1\u0dca\u200d\u0dbb\u0dd3"


@pytest.mark.parametrize(
    "name",
    ["", " ", "\u200b", "\u200d", "\u3164", "\u2800", "\ufe0f", "\u0301", "\u00ad \u2060"],
    ids=ascii,
)
def test_normalize_name_invisible_raises(name):
    with pytest.raises(InputError, match="visible"):
        normalize_name(name)


@pytest.mark.parametrize("name", ["a\nb", "a\tb", "a\0", "a\u2028b", "a\udc80", "a" * 201], ids=len)
def test_normalize_name_control_character_or_too_long_raises(name):
    with pytest.raises(InputError, match="a name"):
        normalize_name(name)


@pytest.mark.parametrize("name", [PERSIAN_WITH_NON_JOINER, SINHALA_WITH_JOINER], ids=ascii)
def test_normalize_name_required_joiner_is_stored_and_significant(name):
    assert normalize_name(name) == name
    without_joiner = name.replace("\u200c", "").replace("\u200d", "")
    assert compute_name_key(name) != compute_name_key(without_joiner)


def test_normalize_name_bidirectional_override_is_removed():
    assert normalize_name("\u202ennA\u202c") == "nnA"


@pytest.mark.parametrize(
    "look_alike",
    [
        "Zoe\u0308 Lee",
        "Zoe\u200b\u0308 Lee",
        " Zoë \u200b Lee\ufeff",
        "Zoë\u3000Lee",
        "Zoë\u2800Lee",
        "Z\u200coë L\u200dee\ufe0f",
        "\uff3aoë Lee",
    ],
    ids=ascii,
)
def test_compute_name_key_look_alike_is_equal(look_alike):
    assert compute_name_key(look_alike) == "Zoë Lee"


def test_compute_name_key_visibly_different_names_differ():
    names = ["Zoë Lee", "Zoe Lee", "zoë lee", "ZoëLee", "person-1", "person-l"]
    assert len(set(map(compute_name_key, names))) == len(names)


@given(st.text("e \u0308\u200b\u200c\u200d\u094d\u0628\u00a0\u3164\ufe0f", max_size=8))
def test_normalize_name_any_text_is_idempotent_and_keeps_key(text):
    assume({"e", "\u0628"} & set(text))
    name = normalize_name(text)
    assert normalize_name(name) == name
    assert compute_name_key(name) == compute_name_key(text)
