"""The names of the checks whose limits are adjustable."""

from ridgelight_core.limit_check import Limit
from ridgelight_recognition import light_order, presentation_attack_detection
from ridgelight_recognition.quality import capture_checks, cast_checks, texture_checks


def list_limit_names() -> list[str]:
    """Return the sorted `LimitCheck.name` of each check with a limit."""
    modules = (
        capture_checks,
        cast_checks,
        light_order,
        presentation_attack_detection,
        texture_checks,
    )
    constants = (constant for module in modules for constant in vars(module).values())
    names = {limit.create_failure().name for limit in constants if isinstance(limit, Limit)}
    return sorted({*names, capture_checks.BLURRED_GATE})
