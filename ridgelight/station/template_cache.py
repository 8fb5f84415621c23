"""Templates on demand: a bounded cache in front of the gallery, which repairs what it reads."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

from ridgelight.gallery.errors import (
    GalleryCorruptError,
    GalleryUnavailableError,
    UnknownSampleError,
)
from ridgelight.gallery.models import Checkpoint, StoredTemplate
from ridgelight.gallery.repository import Gallery
from ridgelight_core.errors import InputError
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR
from ridgelight_recognition.protocols import Comparator
from ridgelight_recognition.search.base_index import Reference

# About 50 MB of the default comparator's templates.
_MIN_CAPACITY = 4096


def get_template_format(comparator: Comparator[Any]) -> str:
    """Return the label under which the templates of `comparator` are stored."""
    if comparator.name == DEFAULT_COMPARATOR.name:
        return str(comparator.template_version)  # As in galleries of version 0.1.0.
    return f"{comparator.name} {comparator.template_version}"


class TemplateCache:
    """The most recently used references of one trait, with person IDs as identities. Thread-safe.

    Its capacity grows to the largest request, so an exhaustive search reads each template once.

    Parameters
    ----------
    gallery : Gallery
        The source of the templates.
    trait : str
        Name of the trait.
    comparator : Comparator
        Templates that are corrupt or in another format are rebuilt with it from their ROIs.
    read_only : bool
        Whether rebuilt templates stay in memory only.
    """

    def __init__(
        self, gallery: Gallery, trait: str, comparator: Comparator[Any], *, read_only: bool
    ) -> None:
        self.gallery, self.trait, self.comparator = gallery, trait, comparator
        self.read_only = read_only
        self._format_name = get_template_format(comparator)
        self._lock = threading.Lock()
        self._capacity = _MIN_CAPACITY
        self._references = OrderedDict[int, Reference]()
        self._quarantined: dict[int, str] = {}

    @property
    def quarantined(self) -> dict[int, str]:
        """The person ID of each sample whose template and ROI were found corrupt, by sample ID."""
        return self._quarantined.copy()

    def load_references(
        self, sample_ids: Collection[int], checkpoint: Checkpoint
    ) -> dict[int, Reference]:
        """Return the references `sample_ids` in that order, without deleted and corrupt ones.

        Rebuilt templates are stored unless the gallery has been replaced after `checkpoint`.
        """
        with self._lock:
            references = {i: self._references[i] for i in sample_ids if i in self._references}
        missing_ids = [i for i in sample_ids if i not in references and i not in self._quarantined]
        for batch in self.gallery.references.load_templates(missing_ids):
            references |= self._decode_batch(batch, checkpoint)
        with self._lock:
            self._capacity = max(self._capacity, len(references))
            for sample_id, reference in references.items():
                self._references[sample_id] = reference
                self._references.move_to_end(sample_id)
            while len(self._references) > self._capacity:
                self._references.popitem(last=False)
        return {i: references[i] for i in sample_ids if i in references}

    def discard(self, sample_ids: Iterable[int]) -> None:
        """Remove all that is known of `sample_ids` from memory."""
        with self._lock:
            for sample_id in sample_ids:
                self._references.pop(sample_id, None)
                self._quarantined.pop(sample_id, None)

    def _decode_batch(
        self, batch: Sequence[StoredTemplate], checkpoint: Checkpoint
    ) -> dict[int, Reference]:
        references, rebuilt_templates = {}, []
        for sample_id, person_id, format_name, content in batch:
            if content is not None and format_name == self._format_name:
                with suppress(InputError):
                    template = self.comparator.deserialize_template(content, self.trait)
                    references[sample_id] = Reference(person_id, template)
                    continue
            try:
                template = self.comparator.extract_template(self.gallery.load_roi(sample_id))
            except GalleryCorruptError:
                self._quarantined[sample_id] = person_id
            except UnknownSampleError:
                pass  # Deleted after the batch was read.
            else:
                references[sample_id] = Reference(person_id, template)
                serialized = self.comparator.serialize_template(template)
                rebuilt_templates.append(
                    StoredTemplate(sample_id, person_id, self._format_name, serialized)
                )
        if rebuilt_templates and not self.read_only:
            with suppress(GalleryUnavailableError):  # The next load rebuilds them again.
                self.gallery.references.replace_templates(rebuilt_templates, checkpoint)
        return references
