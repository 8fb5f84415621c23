import math

import pytest
from pydantic import ValidationError

from ridgelight import Settings


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("trait", "nose"),
        ("finger", "thumb"),
        ("method", "src"),
        ("false_match_rate", 0),
        ("false_match_rate", 0.5),
        ("false_match_rate", math.nan),
        ("pixel_mm", 0),
        ("pixel_mm", math.inf),
        ("attack_checks", None),
        ("gate_limits", {"lights": 1}),
        ("gate_limits", {"tilted": math.nan}),
        ("threshold", 0.3),
    ],
)
def test_settings_invalid_value_raises(field, value):
    with pytest.raises(ValidationError, match=field):
        Settings(**{field: value})
