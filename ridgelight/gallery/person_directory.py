"""The sorted and searchable list of people. Names are encrypted, so SQL can do neither."""

import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import batched

from ridgelight.gallery import audit_log
from ridgelight.gallery.models import Checkpoint, Person
from ridgelight.gallery.name_search import compute_search_key, compute_sort_key, parse_query
from ridgelight.gallery.repository import Gallery

# Short transactions, so that loading a large gallery does not block a station's writes.
_NAMES_PER_TRANSACTION = 5000


class PersonDirectory:
    """Decrypts all names on first use, and afterwards only those that change. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._checkpoint: Checkpoint | None = None
        # Parallel lists in order of name. Plain strings, which the garbage collector does not scan.
        self._entries: list[str] = []
        self._search_keys: list[str] = []
        self._entry_by_id: dict[str, str] = {}
        self._evicted_ids: set[str] = set()

    def search(
        self, gallery: Gallery, query: str, offset: int, limit: int
    ) -> tuple[int, list[Person]]:
        """Return the number of people who match `query`, and one page of them in order of name."""
        with self._lock:
            self._synchronize(gallery)
            keys = self._search_keys
            indices: Sequence[int] = range(len(keys))
            for word in parse_query(query):
                indices = [index for index in indices if word in keys[index]]
            person_ids = [
                _get_person_id(self._entries[i]) for i in indices[offset : offset + limit]
            ]
        person_by_id = {person.id: person for person in gallery.get_people(person_ids)}
        return len(indices), [person_by_id[each] for each in person_ids if each in person_by_id]

    def evict(self, person_id: str) -> None:
        """Remove the name of `person_id` from memory. The next search reads it again, if any."""
        with self._lock:
            self._remove_entry(person_id)
            self._evicted_ids.add(person_id)

    def _synchronize(self, gallery: Gallery) -> None:
        with gallery.begin_read() as (connection, *_):
            since, current = self._checkpoint, gallery.select_checkpoint(connection)
            changed_ids = None
            if since and audit_log.is_ancestor(connection, since, current):
                revision = since.version.revision
                changed_ids = audit_log.select_changed_person_ids(connection, revision)
        if changed_ids is None:
            self._load_all_entries(gallery)
        else:
            self._reload_entries(gallery, changed_ids | self._evicted_ids)
        self._checkpoint, self._evicted_ids = current, set()

    def _load_all_entries(self, gallery: Gallery) -> None:
        entry_by_id, name_by_entry = {}, {}
        for person_id, name in _iter_names(gallery):
            entry_by_id[person_id] = entry = _create_entry(person_id, name)
            name_by_entry[entry] = name
        self._entry_by_id, self._entries = entry_by_id, sorted(name_by_entry)
        # Allocated after the sort, so that a search reads memory sequentially.
        self._search_keys = [compute_search_key(name_by_entry[entry]) for entry in self._entries]

    def _reload_entries(self, gallery: Gallery, person_ids: set[str]) -> None:
        for batch_ids in batched(person_ids, _NAMES_PER_TRANSACTION, strict=False):
            with gallery.begin_read() as (connection, _, person_store, _):
                names = person_store.select_names(connection, batch_ids)
            for person_id in batch_ids:
                self._remove_entry(person_id)
            for person_id, name in names.items():
                self._entry_by_id[person_id] = entry = _create_entry(person_id, name)
                index = bisect_left(self._entries, entry)
                self._entries.insert(index, entry)
                self._search_keys.insert(index, compute_search_key(name))

    def _remove_entry(self, person_id: str) -> None:
        if entry := self._entry_by_id.pop(person_id, None):
            index = bisect_left(self._entries, entry)
            del self._entries[index], self._search_keys[index]


def _create_entry(person_id: str, name: str) -> str:
    """Return a unique string that sorts by `name`. No sort key contains the separator."""
    return f"{compute_sort_key(name)}\0\0{person_id}"


def _get_person_id(entry: str) -> str:
    return entry.rpartition("\0")[2]


def _iter_names(gallery: Gallery) -> Iterator[tuple[str, str]]:
    """Yield the ID and the name of every person."""
    cursor = None
    while True:
        with gallery.begin_read() as (connection, _, person_store, _):
            names, cursor = person_store.select_name_page(
                connection, cursor, _NAMES_PER_TRANSACTION
            )
        yield from names.items()
        if cursor is None:
            return
