"""Precomputed ROIs of simulated subjects, for tests that need no frames."""

import numpy as np

from ridgelight import Index, Retake, Roi, cut_depth, decide


def create_roi(trait, subject, sample=0):
    return Roi.from_depth(cut_depth(trait, subject, sample), trait)


def create_palm_roi(subject, sample=0):
    return create_roi("palm", subject, sample)


def create_palm_rois(subject, count=3):
    return [create_palm_roi(subject, sample) for sample in range(count)]


def write_palm_file(directory, subject, sample=0):
    directory.mkdir(parents=True, exist_ok=True)
    np.save(path := directory / f"palm-{subject}-{sample}.npy", cut_depth("palm", subject, sample))
    return path


def build_index(rois_by_subject, comparator=None, candidate_index=None):
    """Enroll ROI ``n`` of subject ``s`` with sample ID ``10 s + n`` and identity ``"s"``."""
    index = Index(rois_by_subject[0][0].trait, comparator, candidate_index)
    index.add(
        (10 * subject + sample, str(subject), index.comparator.extract_template(roi))
        for subject, rois in enumerate(rois_by_subject)
        for sample, roi in enumerate(rois)
    )
    return index


def get_matched_identity(index, roi, **options):
    """Return the identity that `decide` matches, or None for no match or a retake."""
    try:
        return decide(index, roi, **options).identity
    except Retake:
        return None


def read_directory_tree(directory):
    """Return the bytes of every file below `directory`, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
