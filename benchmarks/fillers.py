"""Large stored galleries of distinct simulated palm templates, with other palms among them.

The pool has the templates of 500 simulated palms in two poses, each also mirrored left to right.
A filler joins the upper half of one pool template to the lower half of another, and no pair is
used twice. Its key codes are those of both halves, merged by their rank in their own template, so
they lie along creases as in a whole palm. A filler is one person with one sample, and has no ROI.
"""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.galleries import FIRST_GALLERY_SUBJECT, create_sample_batch
from ridgelight import Gallery, Roi, cut_depth, make_template
from ridgelight.gallery import schema
from ridgelight.gallery.code_page_store import get_page_number
from ridgelight.gallery.encrypted_database import GalleryTransaction
from ridgelight.gallery.models import CodeFormat
from ridgelight.gallery.person_store import generate_person_id
from ridgelight.station.stored_index import encode_search_codes
from ridgelight.station.template_cache import get_template_format
from ridgelight_recognition.comparison.block_snd.pose_table import get_key_grid
from ridgelight_recognition.comparison.block_snd.template import Template
from ridgelight_recognition.comparison.selection import DEFAULT_COMPARATOR
from ridgelight_recognition.traits import get_trait

POOL_SUBJECT_COUNT = 500
_FILLERS_PER_CHUNK = 4096
_SEGMENT_COUNT = 10
_TEMPLATE_FORMAT = get_template_format(DEFAULT_COMPARATOR)


class FillerPool:
    """The templates whose halves make up the fillers."""

    def __init__(self, subject_count: int = POOL_SUBJECT_COUNT) -> None:
        subjects = range(FIRST_GALLERY_SUBJECT, FIRST_GALLERY_SUBJECT + subject_count)
        depths = (cut_depth("palm", subject, seed) for subject in subjects for seed in (0, 1))
        self._templates = [
            make_template(Roi.from_depth(each))
            for depth in depths
            for each in (depth, depth[:, ::-1])
        ]
        spec = get_trait("palm")
        grid = get_key_grid(spec.shape, spec.block_snd)
        key_codes = np.array([template.key_codes for template in self._templates])
        is_upper = np.isin(key_codes, grid.indices[:, :, grid.rows < spec.shape[0] // 2])
        self._upper_codes, self._lower_codes = key_codes * is_upper, key_codes * ~is_upper

    def choose_pairs(self, count: int) -> np.ndarray:
        """Return (count, 2) distinct pairs of indices of pool templates."""
        size = len(self._templates)
        return np.column_stack(
            np.divmod(np.random.default_rng(0).choice(size**2, count, False), size)
        )

    def join_halves(self, pairs: np.ndarray) -> list[Template]:
        """Return the filler of each of `pairs`."""
        ranked = np.dstack([self._upper_codes[pairs[:, 0]], self._lower_codes[pairs[:, 1]]])
        merged = ranked.reshape(len(pairs), -1)
        order = np.argsort(merged == 0, axis=1, kind="stable")[:, : ranked.shape[1]]
        fillers = []
        for pair, key_codes in zip(
            pairs.tolist(), np.take_along_axis(merged, order, 1), strict=True
        ):
            upper, lower = (self._templates[index] for index in pair)
            code_bits, labels = upper.code_bits.copy(), upper.labels.copy()
            # Blocks are in row-major order.
            word, row = code_bits.shape[1] // 2, len(labels) // 2
            code_bits[:, word:], labels[row:] = lower.code_bits[:, word:], lower.labels[row:]
            fillers.append(replace(upper, code_bits=code_bits, key_codes=key_codes, labels=labels))
        return fillers


def create_large_gallery(
    path: Path, palm_count: int, pool: FillerPool, roi_by_name: Mapping[str, Roi]
) -> Gallery:
    """Create `palm_count` palms: fillers, and `roi_by_name` in ten groups among them."""
    gallery, names = Gallery.open(path, create=True), list(roi_by_name)
    segments = np.array_split(pool.choose_pairs(palm_count - len(names)), _SEGMENT_COUNT)
    for index, pairs in enumerate(segments):
        with gallery.begin_change() as transaction:
            transaction.connection.exec_driver_sql("PRAGMA cache_size=-200000")
            for start in range(0, len(pairs), _FILLERS_PER_CHUNK):
                chunk = pairs[start : start + _FILLERS_PER_CHUNK]
                _insert_fillers(transaction, pool.join_halves(chunk))
        batches = [
            create_sample_batch(name, [roi_by_name[name]]) for name in names[index::_SEGMENT_COUNT]
        ]
        gallery.references.add_samples(batches, gallery.get_version())
    return gallery


def _insert_fillers(transaction: GalleryTransaction, templates: list[Template]) -> None:
    """Write the rows of an enrollment for each of `templates`, except the ROI's, in bulk."""
    connection, key, _, reference_store = transaction
    header, now = connection.execute(schema.header.select()).one(), time.time()
    rows: dict[str, list[tuple[object, ...]]] = {
        "people (id, name_tag, look_alike_tag, name, enrolled)": [],
        "samples (id, person, trait, origin_tag, revision)": [],
        "templates (sample, version, content)": [],
        "events (time, kind, person, revision, detail)": [],
    }
    people, samples, stored_templates, events = rows.values()
    search_codes = encode_search_codes(DEFAULT_COMPARATOR, "palm", templates) or []
    codes_by_page: dict[int, dict[int, bytes]] = {}
    for sample_id, (template, code) in enumerate(
        zip(templates, search_codes, strict=True), header.last_sample + 1
    ):
        person_id, name = generate_person_id(), b"filler-%d" % sample_id
        tag = key.compute_hmac(name)
        people.append((person_id, tag, tag, key.encrypt(name, f"name {person_id}"), now))
        samples.append((sample_id, person_id, "palm", secrets.token_bytes(16), header.revision))
        content = key.encrypt(template.to_bytes(), f"template {sample_id} {person_id}")
        stored_templates.append((sample_id, _TEMPLATE_FORMAT, content))
        events.append((now, "enroll", person_id, header.revision, "{}"))
        codes_by_page.setdefault(get_page_number(sample_id), {})[sample_id] = code
    for table, values in rows.items():
        placeholders = ", ".join("?" * len(values[0]))
        connection.exec_driver_sql(f"INSERT INTO {table} VALUES ({placeholders})", values)
    connection.execute(schema.header.update().values(last_sample=sample_id))
    code_format = CodeFormat(_TEMPLATE_FORMAT, len(code))
    for number, codes in codes_by_page.items():
        reference_store.page_store.update_page(connection, "palm", number, code_format, codes)
