"""The values that a gallery accepts and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from ridgelight_recognition.roi import Roi


EventKind = Literal[
    "identify", "verify", "suspected_fake", "late", "pause", "turned_away", "claim_refused",
    "claim_expired", "granted", "denied", "undelivered", "enroll", "enroll_refused", "rename",
    "credential", "remove", "delete", "export", "thresholds", "backup", "restore", "rotate_key",
    "retention", "pruned", "token_issued", "token_revoked",
]  # fmt: skip
DecisionFilter = Literal["match", "no_match", "retake", "refused"]


@dataclass(frozen=True)
class Sample:
    """An enrolled sample. `number` is its ID; `hand` and `finger` are None if unknown."""

    number: int
    trait: str
    hand: str | None
    finger: str | None

    @property
    def label(self) -> str:
        """The instance in words, such as ``left palm``."""
        return " ".join(filter(None, (self.hand, self.finger, self.trait)))


@dataclass(frozen=True)
class Person:
    """An enrolled person. Recordings and the audit log contain the opaque `id`, never the name."""

    id: str
    name: str
    enrolled: datetime
    samples: tuple[Sample, ...]
    credential: int | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Event:
    """An entry of the audit log.

    `kind` is an `EventKind`. `name` is None once `person` is deleted. `station` and `actor` are
    None in events that version 0.1.0 logged.
    """

    id: int
    time: datetime
    kind: str
    person: str | None
    name: str | None
    revision: int
    detail: dict[str, Any]
    station: str | None
    actor: str | None

    @property
    def claimed(self) -> bool:
        """Whether `person` is a claimed identity, which only a match confirms."""
        return self.kind == "verify" or self.detail.get("claimed", False)


@dataclass(frozen=True)
class EventFilter:
    """Conditions that an audit event must all satisfy. Each is off by default.

    Attributes
    ----------
    person_id, station, actor : str, optional
        Exact values.
    decision : {"match", "no_match", "retake", "refused"}, optional
        ``refused`` selects every event of a person who was not let in.
    kinds : sequence of str
        The permitted kinds.
    since, until : datetime, optional
        The inclusive start and the exclusive end.
    """

    person_id: str | None = None
    decision: DecisionFilter | None = None
    station: str | None = None
    actor: str | None = None
    kinds: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None


class GalleryVersion(NamedTuple):
    """A change counter, and a random `stamp` that distinguishes copies that have diverged."""

    revision: int
    stamp: str


class Checkpoint(NamedTuple):
    """A position in a gallery's history.

    A restored or copied gallery reuses revisions and sample IDs, but not the times of events.
    """

    version: GalleryVersion
    last_sample_id: int
    last_restore_time: float | None
    last_event_id: int | None
    last_event_time: float | None


class ChangeSet(NamedTuple):
    """The samples that were added and removed up to `checkpoint`."""

    checkpoint: Checkpoint
    added_sample_ids: list[int]
    removed_sample_ids: list[int]


class CodeFormat(NamedTuple):
    """The format of the templates that search codes derive from, and a code's size in bytes."""

    version: str
    code_size: int


class CodePage(NamedTuple):
    """The records of a page of search codes or, if it is unusable, the IDs of its samples."""

    records: bytes
    sample_ids: list[int]


class StoredTemplate(NamedTuple):
    """A serialized template. `content` is None if it is missing or fails authentication."""

    sample_id: int
    person_id: str
    format_name: str | None
    content: bytes | None


class SampleBatch(NamedTuple):
    """ROIs of one trait to add to a person, who is created under `name` if the ID is new."""

    person_id: str
    name: str
    rois: Sequence[Roi]
    templates: Sequence[bytes]
    format_name: str
    search_codes: Sequence[bytes] | None = None
