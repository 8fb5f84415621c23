import dataclasses
import math

import pytest

from ridgelight import InputError, Policy


@pytest.mark.parametrize("field", [field.name for field in dataclasses.fields(Policy)])
@pytest.mark.parametrize("value", [-1, math.nan, None, "many"])
def test_policy_invalid_value_raises_input_error_naming_field(field, value):
    with pytest.raises(InputError, match=field):
        Policy(**{field: value})


@pytest.mark.parametrize("value", [0, 2.5, 10**30])
def test_policy_unusable_failure_count_raises_input_error(value):
    with pytest.raises(InputError, match="failures"):
        Policy(failures=value)


@pytest.mark.parametrize(
    "options",
    [{"preview_duty_cycle": 0}, {"retry_interval_s": math.inf}, {"decision_ttl_s": 1e30}],
    ids=str,
)
def test_policy_value_that_would_stop_the_loop_raises_input_error(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Policy(**options)


def test_policy_misspelled_keyword_raises_type_error():
    with pytest.raises(TypeError, match="failure"):
        Policy(failure=3)


def test_policy_positional_arguments_and_replace_are_supported():
    policy = dataclasses.replace(Policy(0.5, 0.2, failures=3), pause_s=120)
    assert dataclasses.astuple(policy)[:2] == (0.5, 0.2)
    assert (policy.failures, policy.pause_s) == (3, 120)
