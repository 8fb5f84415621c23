import math

import pytest

from ridgelight import InputError, SndSearch
from ridgelight_recognition.parameters import BlockLayout


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        (((0, 8),), "window"),
        (((8,),), "window"),
        ((8,), "window"),
        (((8.5, 8),), "window"),
        (((8, 8), (-1, 0)), "shift"),
        (((8, 8), (1, 1, 1)), "shift"),
        (((8, 8), (0, 0), ()), "rotations_deg"),
        (((8, 8), (0, 0), 5), "rotations_deg"),
        (((8, 8), (0, 0), (0, math.nan)), "rotations_deg"),
    ],
)
def test_snd_search_invalid_value_raises_input_error(arguments, field):
    with pytest.raises(InputError, match=field):
        SndSearch(*arguments)


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        (((32, 32), (1, 1), 0), "patch_size"),
        (((32, 32), (1, 1), 16), "patch_size"),
        (((32, 4), (1, 1), 8), "size"),
        (((32, 32), (0, 1), 8), "grid"),
    ],
)
def test_block_layout_invalid_value_raises_input_error(arguments, field):
    with pytest.raises(InputError, match=f"^{field}"):
        BlockLayout(*arguments)
