"""Evaluation protocols: the split into references and probes, and the published results."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ridgelight.evaluation.datasets import Sample
from ridgelight_core.errors import InputError

MIN_UNENROLLED_FRACTION = 0.2
"""Fraction of all subjects that open-set searches exclude from the gallery."""


class DatasetSize(NamedTuple):
    """The counts that a paper reports for its protocol."""

    identity_count: int
    reference_count: int
    probe_count: int

    def __str__(self) -> str:
        return "{} identities, {} enrolled samples and {} probes".format(*self)


@dataclass(frozen=True)
class EvaluationProtocol:
    """The rules of an evaluation, and the results published under them.

    Attributes
    ----------
    name, title : str
        Identifier, and heading for reports.
    trait : str or None
        The trait, if the protocol prescribes one.
    random_reference_count : int or None
        Number of samples per subject to enroll at random; None to enroll the first visit.
    published_size : DatasetSize or None
        Size of the paper's dataset.
    published_rank1 : mapping of str to float or None
        The methods that the paper compares, each with its rank-1 rate if the paper states it.
    publication_note : str
        Source of the published results, for reports.
    has_unenrolled_subjects : bool
        Whether the paper's non-mated searches are exactly those of subjects with one visit.
    """

    name: str
    title: str
    trait: str | None = None
    random_reference_count: int | None = None
    published_size: DatasetSize | None = None
    published_rank1: Mapping[str, float | None] = field(default_factory=dict)
    publication_note: str = ""
    has_unenrolled_subjects: bool = False


def _convert_percentages(method_names: str, *percentages: float) -> dict[str, float | None]:
    pairs = zip(method_names.split(), percentages, strict=True)
    return {name: round(percentage / 100, 4) for name, percentage in pairs}


def _create_und_j2_protocol(
    subset: int, size: DatasetSize, *rank1_percentages: float
) -> EvaluationProtocol:
    return EvaluationProtocol(
        f"und-j2-{subset}",
        f"UND-J2 3D ears, subset {subset}",
        "ear",
        random_reference_count=size.reference_count // size.identity_count,
        published_size=size,
        published_rank1=_convert_percentages(
            "mdcr mdcr_st crc_stcc cr_l2 lc_ksvd src icp", *rank1_percentages
        ),
        publication_note="Published rates are from tables 4 and 7 of the MDCR paper, whose random "
        "selection of enrolled samples is unknown.",
    )


_SND_PAPER_NOTE = "The SND paper reports only curves, in which SND outperforms {}."

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        EvaluationProtocol("visits", "First visit enrolled, later visits as probes"),
        EvaluationProtocol(
            "polyu-palm",
            "PolyU 3D palmprint",
            "palm",
            published_size=DatasetSize(400, 4000, 4000),
            published_rank1={
                **_convert_percentages("mdcr mdcr_st crc_stcc cr_l2", 99.78, 99.48, 99.30, 99.15),
                **_convert_percentages("st mci gci lc", 98.78, 91.88, 91.87, 91.73),
            },
            publication_note="Published rates are from tables 2 and 6 of the MDCR paper.",
        ),
        EvaluationProtocol(
            "hkpolyu-palm",
            "HKPolyU contactless 2D/3D palmprint",
            "palm",
            published_size=DatasetSize(177, 885, 885),
            published_rank1=dict.fromkeys(["snd", "surface_code", "binary_feature", "cr_l2"]),
            publication_note=_SND_PAPER_NOTE.format("Surface Code, Binary Feature and CR_L2"),
        ),
        EvaluationProtocol(
            "hkpolyu-knuckle",
            "HKPolyU 3D knuckle",
            "knuckle",
            published_size=DatasetSize(105, 630, 630),
            published_rank1={
                **dict.fromkeys(["snd", "snd_12", "snd_1", "snd_2", "snd_3", "snd_4"]),
                **dict.fromkeys(["surface_code", "binary_feature"]),
            },
            publication_note=_SND_PAPER_NOTE.format("its subsets, Surface Code and Binary Feature"),
            has_unenrolled_subjects=True,
        ),
        _create_und_j2_protocol(
            1, DatasetSize(127, 762, 715), 95.94, 90.63, 93.99, 88.53, 92.86, 83.78, 83.22
        ),
        _create_und_j2_protocol(
            2, DatasetSize(85, 680, 461), 97.18, 93.71, 94.47, 92.19, 95.88, 90.67, 90.02
        ),
        _create_und_j2_protocol(
            3, DatasetSize(62, 620, 291), 99.31, 96.71, 96.90, 95.53, 98.63, 94.50, 94.09
        ),
        _create_und_j2_protocol(
            4, DatasetSize(39, 468, 168), 99.40, 98.21, 99.40, 98.21, 100, 96.43, 95.83
        ),
    )
}


def get_protocol(name: str) -> EvaluationProtocol:
    """Return the protocol called `name`, or raise `InputError`."""
    if name not in PROTOCOLS:
        raise InputError(f"unknown protocol {name!r}: choose {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name]


@dataclass
class Split:
    """References, bona fide probes and attacks. A probe without a reference is non-mated."""

    references: list[Sample] = field(default_factory=list)
    probes: list[Sample] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    attacks: list[Sample] = field(default_factory=list)


def split_samples(samples: Iterable[Sample], protocol: EvaluationProtocol, seed: int = 0) -> Split:
    """Partition `samples`, which are ordered by visit, into references, probes and attacks.

    Raises
    ------
    InputError
        If fewer than two subjects have both references and probes.
    """
    samples_by_identity: dict[str, list[Sample]] = defaultdict(list)
    split, rng, random_count = Split(), random.Random(seed), protocol.random_reference_count
    for sample in samples:
        (split.attacks if sample.attack else samples_by_identity[sample.identity]).append(sample)
    groups = samples_by_identity.values()
    is_single_visit = all(group[0].visit == group[-1].visit for group in groups)
    if is_single_visit and not random_count:
        split.notes.append(
            "No subject has a second visit, so each subject's first sample is enrolled and the "
            "others are probes. Within-visit comparisons underestimate the error rates."
        )
    for group in groups:
        if random_count:
            if len(group) <= random_count:
                continue
            group, reference_count = rng.sample(group, len(group)), random_count
        elif is_single_visit:
            reference_count = 1
        else:
            reference_count = sum(sample.visit == group[0].visit for sample in group)
        if reference_count == len(group):
            reference_count = 0  # Without a mated probe, the subject stays unenrolled.
        split.references += group[:reference_count]
        split.probes += group[reference_count:]
    if (subject_count := len({sample.identity for sample in split.references})) < 2:
        requirement = "two samples" if is_single_visit else "two visits"
        if random_count:
            requirement = f"more than {random_count} samples"
        raise InputError(
            f"error rates require two subjects with {requirement} each, "
            f"but the dataset has {subject_count}",
            hint="left and right, and different fingers, are separate identities, not visits"
            if any("/" in identity for identity in samples_by_identity)
            else None,
        )
    return split


def compute_open_set_size(
    enrolled_count: int, unenrolled_count: int, protocol: EvaluationProtocol
) -> int:
    """Return the number of identities that stay enrolled for the open-set searches."""
    if unenrolled_count and protocol.has_unenrolled_subjects:
        return enrolled_count
    min_unenrolled_count = int(MIN_UNENROLLED_FRACTION * (enrolled_count + unenrolled_count))
    return enrolled_count - max(0, min_unenrolled_count - unenrolled_count)
