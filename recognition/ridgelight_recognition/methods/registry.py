"""The default comparator and every method of the SND and MDCR papers, by name."""

from dataclasses import replace
from functools import partial
from typing import Any

from ridgelight_core.errors import InputError, add_input_context
from ridgelight_recognition.comparison.block_snd.comparator import BlockSndComparator
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR
from ridgelight_recognition.comparison.single_stage import ExhaustiveIndex
from ridgelight_recognition.decision.thresholds import Thresholds, get_default_thresholds
from ridgelight_recognition.methods.importing import guard_method, import_object
from ridgelight_recognition.methods.method import (
    CandidateIndexFactory,
    Method,
    adapt_comparator,
    adapt_dictionary_comparator,
)
from ridgelight_recognition.methods.overrides import Overrides, apply_overrides
from ridgelight_recognition.methods.specification import format_method_name, parse_specification
from ridgelight_recognition.protocols import Comparator, DictionaryComparator
from ridgelight_recognition.traits import TraitSpec, get_trait

_SUMMARIES = {
    "default": "The station's matcher: a coarse search, then SND by blocks with MDCR",
    "snd": "Surface Normal Direction, as published",
    "snd_12": "SND along rows and columns",
    "snd_34": "SND along both diagonals",
    **{f"snd_{direction}": f"SND in direction {direction} alone" for direction in (1, 2, 3, 4)},
    "mdcr": "MDCR with LH_STCC",
    "mdcr_st": "MDCR with LH_ST",
    "crc_stcc": "CRC with LH_STCC",
    "cr_l2": "CR_L2: CRC with LH_ST",
    "surface_code": "Surface Code: the shape index in 4 bits",
    "binary_feature": "Binary Feature: an ordinal filter",
    "mci": "Mean curvature image",
    "gci": "Gaussian curvature image",
    "st": "Surface types, pixel by pixel",
    "lc": "Local correlation of mean curvature",
    "icp": "Iterative closest point",
    "src": "Sparse representation of local PCA features",
    "lc_ksvd": "Label-consistent K-SVD with LH_ST",
}
# These are slow, and the MDCR paper reports them only for ears.
_EAR_BASELINES = ("icp", "src", "lc_ksvd")


def method_named(
    name: str, trait: str = "palm", *, label: str | None = None, **parameters: Any
) -> Method:
    """Return a built-in method with the parameters of a trait.

    Parameters
    ----------
    name : str
        ``default`` for the station's comparator, or the name of a published method. The published
        methods are for evaluation and must not decide access.
    trait : str
        Name of the trait. Every method runs on every trait.
    label : str, optional
        Name in results; by default `name`, followed by any `parameters`.
    **parameters
        Replace those of the trait, such as ``shift=(3, 3)`` for ``snd``, or
        ``fine_band={"whitening": 0.5}`` for ``default``. With ``exhaustive=True``, the latter
        scores every pair.

    Returns
    -------
    Method
        Its ``scores(probes, gallery, identities)`` compares ROIs.

    Raises
    ------
    InputError
        If `name`, `trait` or a parameter is unknown, or a value is invalid.
    """
    method = _create_built_in_method(name, trait, parameters)
    return replace(method, name=format_method_name(name, parameters, label))


def create_method(
    method: str | Method | Comparator[Any] | DictionaryComparator[Any],
    trait: str = "palm",
    *,
    candidate_index_factory: CandidateIndexFactory | None = None,
    thresholds: Thresholds | None = None,
) -> Method:
    """Convert a method name or a comparator to the form that an evaluation runs.

    Parameters
    ----------
    method : str, Method, Comparator or DictionaryComparator
        A string is the name of a built-in method, or ``package.module:name`` of an instance, a
        class or a function that returns one. The working directory is searched first. Parameters
        may follow, with values as in TOML: ``snd(shift=[3, 3], label="narrow")``.
    trait : str
        Name of the trait.
    candidate_index_factory : callable, optional
        Returns an empty `CandidateIndex` for each gallery. It requires a `Comparator` or the name
        ``default``.
    thresholds : Thresholds, optional
        The thresholds at which `evaluate` reports FMR, FNMR, FPIR and FNIR. Only the method
        ``default`` has its own.

    Returns
    -------
    Method
        Its ``scores(probes, gallery, identities)`` compares ROIs.

    Raises
    ------
    InputError
        If `method` is none of these, is for another trait, or cannot use a candidate index.
    """
    if isinstance(method, str):
        result = _create_specified_method(method, trait, candidate_index_factory)
    else:
        result = _adapt_object(method, trait, candidate_index_factory)
    if thresholds is not None:
        result = replace(result, thresholds=thresholds)
    for other_trait in (result.trait, result.thresholds and result.thresholds.trait):
        if other_trait not in (None, trait):
            raise InputError(f"method {result.name!r} is for the {other_trait}, not the {trait}")
    return result


def list_methods(trait: str) -> list[str]:
    """Return the names that the method ``all`` stands for on `trait`."""
    return [name for name in _SUMMARIES if trait == "ear" or name not in _EAR_BASELINES]


def _create_specified_method(
    specification: str, trait: str, candidate_index_factory: CandidateIndexFactory | None
) -> Method:
    target, parameters = parse_specification(specification)
    label = parameters.pop("label", None)
    if ":" not in target:
        method = _create_built_in_method(target, trait, parameters, candidate_index_factory)
        return replace(method, name=format_method_name(target, parameters, label))
    with add_input_context(f"method {target}"):
        method = _adapt_object(import_object(target, parameters), trait, candidate_index_factory)
    name = format_method_name(method.name, parameters, label)
    return guard_method(
        replace(method, name=name, summary=specification.strip()), f"method {name!r}"
    )


def _adapt_object(
    value: Any, trait: str, candidate_index_factory: CandidateIndexFactory | None
) -> Method:
    if value is DEFAULT_COMPARATOR:
        return _create_built_in_method("default", trait, {}, candidate_index_factory)
    if candidate_index_factory is None and not isinstance(value, type):
        if isinstance(value, Method):
            return value
        if isinstance(value, DictionaryComparator) and not isinstance(value, Comparator):
            return adapt_dictionary_comparator(value)
    return adapt_comparator(value, trait, candidate_index_factory)


def _create_built_in_method(
    name: str,
    trait: str,
    overrides: Overrides,
    candidate_index_factory: CandidateIndexFactory | None = None,
) -> Method:
    if name not in _SUMMARIES:
        raise InputError(
            f"unknown method {name!r}: choose {', '.join(_SUMMARIES)}, or package.module:name"
        )
    spec = get_trait(trait)
    with add_input_context(f"method {name}"):
        if name == "default":
            method = _create_default_method(spec, overrides, candidate_index_factory)
        elif candidate_index_factory:
            raise InputError("a published method cannot use a candidate index")
        else:
            method = _create_published_method(name, spec, overrides)
    summary = _SUMMARIES[name] + (f", except for {', '.join(overrides)}" if overrides else "")
    method = replace(method, summary=summary, trait=trait)
    # A value can be valid by its type and still not suit the size of the ROI.
    return guard_method(method, f"method {name} with {dict(overrides)}") if overrides else method


def _create_default_method(
    spec: TraitSpec, overrides: Overrides, candidate_index_factory: CandidateIndexFactory | None
) -> Method:
    changes = dict(overrides)
    is_exhaustive = changes.pop("exhaustive", False)
    if not isinstance(is_exhaustive, bool):
        raise InputError(f"exhaustive must be true or false, not {is_exhaustive!r}")
    parameters = apply_overrides(spec.block_snd, changes)
    thresholds = get_default_thresholds(spec.name) if spec.default_thresholds else None
    method = adapt_comparator(
        BlockSndComparator(parameters=parameters) if changes else DEFAULT_COMPARATOR,
        spec.name,
        ExhaustiveIndex if is_exhaustive else candidate_index_factory,
        # Changed parameters can change the scale of the scores.
        None if changes else thresholds,
    )
    return replace(
        method,
        parameters={**method.parameters, "exhaustive": is_exhaustive, **parameters.model_dump()},
        prunes_candidates=not is_exhaustive,
        thresholds=thresholds,
    )


def _create_published_method(name: str, spec: TraitSpec, overrides: Overrides) -> Method:
    # Imported on demand, so that evaluating the default method loads no baseline.
    from ridgelight_recognition.methods import published

    create_snd, create_crc = published.create_snd_method, published.create_collaborative_method
    factories: dict[str, Any] = {
        "snd": partial(create_snd, directions=(1, 2, 3, 4)),
        "snd_12": partial(create_snd, directions=(1, 2)),
        "snd_34": partial(create_snd, directions=(3, 4)),
        **{f"snd_{k}": partial(create_snd, directions=(k,)) for k in (1, 2, 3, 4)},
        "mdcr": partial(create_crc, orientations=True, single_block=False),
        "mdcr_st": partial(create_crc, orientations=False, single_block=False),
        "crc_stcc": partial(create_crc, orientations=True, single_block=True),
        "cr_l2": partial(create_crc, orientations=False, single_block=True),
        **dict.fromkeys(published.binary_codes.ENCODERS, published.create_binary_code_method),
        "lc": published.create_local_correlation_method,
        "icp": published.create_icp_method,
        "src": published.create_src_method,
        "lc_ksvd": published.create_lc_ksvd_method,
    }
    return factories[name](name, spec, overrides)
