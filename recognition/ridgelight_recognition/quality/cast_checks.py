"""Detection of casts by the ratio that `measure_translucency` returns."""

import math
from dataclasses import replace

from ridgelight_core.limit_check import Bound, LimitCheck
from ridgelight_recognition.quality.advice import Advice
from ridgelight_recognition.roi import Translucency

# The population's limit. Empirical: between real and simulated skin, and opaque materials.
TRANSLUCENCY = Advice.OPAQUE_ARTIFACT.create_limit(
    "translucency", Bound.UPPER, 0.91, "relief at the longer wavelength over the shorter"
)


def check_translucency(
    probe: Translucency,
    reference: Translucency | None,
    *,
    min_opaque_ratio: float = 0.94,
    margin_fraction: float = 2 / 3,
    min_margin: float = 0.04,
) -> LimitCheck:
    """Check `probe` against the enrolled value of the same bands, or else the population's.

    The ratio may exceed the enrolled one by `margin_fraction` of its distance to
    `min_opaque_ratio`, and always by `min_margin`, the variation between scans. All are empirical,
    from simulated hands and casts.
    """
    limit = TRANSLUCENCY
    if reference and reference.bands == probe.bands:
        margin = max(margin_fraction * (min_opaque_ratio - reference.ratio), min_margin)
        limit = replace(limit, limit=reference.ratio + margin)
    return limit.check_value(probe.ratio)


def check_translucency_measured(translucency: Translucency | None) -> tuple[LimitCheck, ...]:
    """Return a failed check if the rig has two bands but the ratio is undefined."""
    is_undefined = translucency is not None and math.isnan(translucency.ratio)
    return (Advice.UNVERIFIED_SKIN.create_failure(TRANSLUCENCY.gate),) if is_undefined else ()
