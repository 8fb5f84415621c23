"""The interface through which an evaluation runs any comparator on batches of probes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.selection import (
    validate_comparator,
    validate_comparator_name,
)
from ridgelight_recognition.decision.thresholds import Thresholds
from ridgelight_recognition.protocols import (
    CandidateIndex,
    Comparator,
    DictionaryComparator,
    LabelArray,
    Scorer,
    StagedComparator,
)
from ridgelight_recognition.roi import Roi
from ridgelight_recognition.search.index import Index

CandidateIndexFactory = Callable[[], CandidateIndex[Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Method:
    """A recognition method, configured for one trait.

    Attributes
    ----------
    name : str
        Name in results.
    summary : str
        One-line description for reports.
    parameters : mapping
        Parameter values for reports.
    extract_template : callable
        Returns the features of a reference ROI.
    extract_probe : callable
        Returns the features of a probe ROI.
    fit : callable
        Takes templates and their labels, numbered from 0 in ascending order. Returns the function
        from the features of P probes to (P, identity_count) distances.
    is_pairwise : bool
        Whether a score is independent of the other references, unless it is pruned.
    prunes_candidates : bool
        Whether a candidate search gives some pairs an infinite score.
    trait : str or None
        The trait that the parameters are for; None if the method suits any.
    thresholds : Thresholds or None
        The thresholds that a station applies to these scores, if any.
    """

    name: str
    summary: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    extract_template: Callable[[Roi], Any]
    extract_probe: Callable[[Roi], Any]
    fit: Callable[[Sequence[Any], LabelArray], Scorer]
    is_pairwise: bool = True
    prunes_candidates: bool = False
    trait: str | None = None
    thresholds: Thresholds | None = None

    def __repr__(self) -> str:
        return f"<Method {self.name}>"

    def scores(
        self, probes: Sequence[Roi], gallery: Sequence[Roi], identities: Sequence[Any]
    ) -> NDArray[Any]:
        """Enroll `gallery` and compare each probe with each identity.

        Parameters
        ----------
        probes, gallery : sequence of Roi
            P probes and R references.
        identities : sequence
            Identity of each reference.

        Returns
        -------
        (P, identity_count) ndarray
            Distances. The columns correspond to ``sorted(set(identities))``.

        Raises
        ------
        InputError
            If `probes` or `gallery` is empty, or `identities` does not have R elements.
        """
        if not 0 < len(gallery) == len(identities) or not len(probes):
            raise InputError(
                f"expected one or more probes and one identity per reference, not {len(probes)} "
                f"probes, {len(gallery)} references and {len(identities)} identities"
            )
        labels = np.unique(identities, return_inverse=True)[1]
        order = np.argsort(labels, kind="stable")
        scorer = self.fit([self.extract_template(gallery[index]) for index in order], labels[order])
        return scorer([self.extract_probe(probe) for probe in probes])


def adapt_comparator(
    comparator: Comparator[Any],
    trait: str,
    candidate_index_factory: CandidateIndexFactory | None = None,
    thresholds: Thresholds | None = None,
) -> Method:
    """Return the method that searches an `Index` with `comparator`, as a station does.

    With `thresholds`, the search widens only for a probe that has no match.
    """
    validate_comparator(comparator)

    def build_index(templates: Sequence[Any], labels: LabelArray) -> Scorer:
        candidate_index = candidate_index_factory() if candidate_index_factory else None
        index = Index(trait, comparator, candidate_index)
        identities = [str(label) for label in labels]
        index.add(zip(range(len(identities)), identities, templates, strict=True))
        threshold = thresholds.compute_threshold(None, len(index)) if thresholds else -math.inf
        columns = list(dict.fromkeys(identities))
        return partial(index.compute_score_matrix, identities=columns, threshold=threshold)

    return Method(
        name=comparator.name,
        summary=type(comparator).__name__,
        parameters={"template_version": comparator.template_version},
        extract_template=comparator.extract_template,
        extract_probe=lambda roi: roi,
        fit=build_index,
        prunes_candidates=bool(candidate_index_factory) or isinstance(comparator, StagedComparator),
        trait=trait,
    )


def adapt_dictionary_comparator(comparator: DictionaryComparator[Any]) -> Method:
    """Return the method that fits `comparator` to each gallery."""
    validate_comparator_name(comparator.name)

    def fit_gallery(templates: Sequence[Any], labels: LabelArray) -> Scorer:
        scorer = comparator.fit(templates, labels)

        def score_probes(probes: Sequence[Any]) -> NDArray[Any]:
            scores, expected_shape = np.asarray(scorer(probes)), (len(probes), int(labels[-1]) + 1)
            if scores.shape != expected_shape:
                raise InputError(
                    f"comparator {comparator.name!r} returned scores of shape {scores.shape}, "
                    f"expected {expected_shape}: one row per probe and one column per identity"
                )
            return scores

        return score_probes

    return Method(
        name=comparator.name,
        summary=type(comparator).__name__,
        extract_template=comparator.extract_template,
        extract_probe=comparator.extract_template,
        fit=fit_gallery,
        is_pairwise=False,
    )
