import random

import pytest
from natsort import natsorted, ns

from ridgelight.gallery.name_search import compute_search_key, compute_sort_key, parse_query

SORTED_NAMES = [
    "Alice",
    "Anne-Marie Weiß",
    "Đặng Văn",
    "Иван",
    "李",
    "Łukasz Yılmaz",  # noqa: RUF001
    "O\u2019Connor",
    "person 2",
    "Person 10",
    "Søren",
    "Zora",
]


@pytest.mark.parametrize(
    ("queries", "expected_name"),
    [
        (["soren", "SØR"], "Søren"),
        (["yilmaz, lukasz"], SORTED_NAMES[5]),
        (["van dang"], "Đặng Văn"),
        (["o'connor", "oconnor", "o connor", "O\u02bcConnor"], "O\u2019Connor"),
        (["anne marie", "annemarie", "weiss marie-anne"], "Anne-Marie Weiß"),
        (["ivan", "иван"], "Иван"),
        (["李"], "李"),
    ],
)
def test_compute_search_key_variant_spelling_finds_only_that_person(queries, expected_name):
    for query in queries:
        words = parse_query(query)
        assert [
            name for name in SORTED_NAMES if all(word in compute_search_key(name) for word in words)
        ] == [expected_name]


def test_compute_sort_key_non_ascii_names_sort_by_transliteration():
    assert sorted(set(SORTED_NAMES), key=compute_sort_key) == SORTED_NAMES


def test_compute_sort_key_random_names_sort_as_with_natsort():
    rng = random.Random(0)
    names = ["".join(rng.choices("aB -0019", k=rng.randint(1, 12))) for _ in range(2000)]
    assert sorted(names, key=compute_sort_key) == natsorted(names, alg=ns.IGNORECASE)
