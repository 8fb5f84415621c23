"""Stored galleries of distinct simulated palms."""

import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from ridgelight import Gallery, Roi
from ridgelight.gallery.models import SampleBatch
from ridgelight.gallery.person_store import generate_person_id
from ridgelight.station.stored_index import encode_search_codes
from ridgelight.station.template_cache import get_template_format
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR
from tests.support.palms import create_palm_rois

FIRST_GALLERY_SUBJECT = 1000
_SUBJECTS_PER_TRANSACTION = 100


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a temporary directory, which also stores the keys of galleries created meanwhile."""
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.dict(os.environ, RIDGELIGHT_KEYS=str(Path(directory) / "keys")),
    ):
        yield Path(directory)


def create_gallery(path: Path, subject_count: int, samples_per_subject: int = 3) -> Gallery:
    """Create a gallery by bulk insertion, without the enrollment checks."""
    gallery = Gallery.open(path, create=True)
    subjects = range(FIRST_GALLERY_SUBJECT, FIRST_GALLERY_SUBJECT + subject_count)
    for chunk in itertools.batched(subjects, _SUBJECTS_PER_TRANSACTION, strict=False):
        batches = [
            create_sample_batch(f"person-{subject}", create_palm_rois(subject, samples_per_subject))
            for subject in chunk
        ]
        gallery.references.add_samples(batches, gallery.get_version())
    return gallery


def create_sample_batch(name: str, rois: Sequence[Roi]) -> SampleBatch:
    """Return the palm `rois` of a new person, with the default comparator's templates."""
    comparator = DEFAULT_COMPARATOR
    templates = [comparator.extract_template(roi) for roi in rois]
    return SampleBatch(
        generate_person_id(),
        name,
        rois,
        [comparator.serialize_template(template) for template in templates],
        get_template_format(comparator),
        encode_search_codes(comparator, "palm", templates),
    )
