"""Export of everything that a gallery and this machine's recordings contain on one person."""

import json
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np

from ridgelight.gallery.errors import GalleryCorruptError
from ridgelight.gallery.models import EventFilter, Sample
from ridgelight.gallery.repository import Gallery
from ridgelight.recording.session_store import SessionStore


def export_person(gallery: Gallery, person_id: str, file: BinaryIO) -> None:
    """Write an unencrypted ZIP archive of one person's data, and log the export.

    It contains ``person.json`` (name, credential, samples and audit events), each sample's ROI
    and template under ``samples/``, and this machine's sessions under ``recordings/``. A failed
    verification is among the events only, because its recording may show another person's hand.

    Parameters
    ----------
    gallery : Gallery
        The open gallery.
    person_id : str
        The person's ID.
    file : binary file
        Open for writing.

    Raises
    ------
    InputError
        If `person_id` is unknown.
    """
    person = gallery.get_person(person_id)
    gallery.log_event("export", person_id)  # First, so that no export is unlogged.
    events = gallery.list_events(None, event_filter=EventFilter(person_id=person_id))
    with ZipFile(file, "w", strict_timestamps=False) as archive:
        record = asdict(person) | {
            "credential": None if person.credential is None else str(person.credential),
            "samples": [_write_sample(archive, gallery, sample) for sample in person.samples],
            "events": [asdict(event) for event in reversed(events)],
        }
        content = json.dumps(record, indent=1, ensure_ascii=False, default=datetime.isoformat)
        archive.writestr("person.json", content)
        for directory in gallery.list_recording_directories():
            for session in SessionStore(directory, gallery).list_subject_sessions(person_id):
                _write_session(archive, session)


def _write_sample(archive: ZipFile, gallery: Gallery, sample: Sample) -> dict[str, Any]:
    """Write the parts of `sample` that are not corrupt, and return its metadata."""
    metadata, prefix = asdict(sample), f"samples/{sample.number}"
    with suppress(GalleryCorruptError):
        roi = gallery.load_roi(sample.number)
        metadata["pixel_mm"] = float(roi.pixel_mm)
        for name in ("depth", "normals", "valid", "albedo"):
            if (array := getattr(roi, name)) is not None:
                with archive.open(f"{prefix}/{name}.npy", "w") as member:
                    np.save(member, array)
    for template in next(gallery.references.load_templates([sample.number])):
        if template.content is not None:
            metadata["template_format"] = template.format_name
            archive.writestr(f"{prefix}/template.bin", template.content)
    return metadata


def _write_session(archive: ZipFile, session: Path) -> None:
    with suppress(FileNotFoundError):  # The session has expired meanwhile.
        for path in sorted(session.iterdir()):
            archive.write(path, f"recordings/{session.name}/{path.name}")
