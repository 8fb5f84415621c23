import shutil

from ridgelight import Gallery
from ridgelight.gallery import person_directory
from ridgelight.gallery.models import SampleBatch
from ridgelight.gallery.person_directory import PersonDirectory
from ridgelight.gallery.person_store import PersonStore
from tests.support.palms import create_palm_rois


def add_people(gallery, *names):
    batches = [SampleBatch(name, name, create_palm_rois(1, 1), [b""], "test") for name in names]
    gallery.references.add_samples(batches, gallery.get_version())


def search_names(directory, gallery, query="", offset=0, limit=10):
    total, people = directory.search(gallery, query, offset, limit)
    return total, [person.name for person in people]


def test_search_after_changes_decrypts_only_changed_names(gallery_location, monkeypatch):
    directory, decrypted_ids, decrypt_name = PersonDirectory(), [], PersonStore.decrypt_name

    def record_and_decrypt_name(store, person_id, ciphertext):
        decrypted_ids.append(person_id)
        return decrypt_name(store, person_id, ciphertext)

    monkeypatch.setattr(person_directory, "_NAMES_PER_TRANSACTION", 2)
    with Gallery.open(gallery_location, create=True) as gallery:
        add_people(gallery, "p10", "p9", "Ann", "Bob")
        assert search_names(directory, gallery, offset=1, limit=2) == (4, ["Bob", "p9"])
        gallery.delete("Bob")
        monkeypatch.setattr(PersonStore, "decrypt_name", record_and_decrypt_name)
        gallery.rename_person("Ann", "p11")
        add_people(gallery, "Cy")
        assert search_names(directory, gallery, "absent") == (0, [])
        assert set(decrypted_ids) == {"Ann", "Cy"}
        directory.evict("p9")
        assert search_names(directory, gallery) == (4, ["Cy", "p9", "p10", "p11"])
        assert search_names(directory, gallery, "1 P") == (2, ["p10", "p11"])


def test_search_replaced_gallery_reloads(tmp_path):
    directory, path = PersonDirectory(), tmp_path / "gallery.db"
    with Gallery.open(path, create=True) as gallery:
        add_people(gallery, "Ann")
        shutil.copy(path, tmp_path / "copy.db")
        gallery.rename("Ann", "Bob")
        assert search_names(directory, gallery, "bob") == (1, ["Bob"])
        (tmp_path / "copy.db").replace(path)
        assert search_names(directory, gallery, "ann") == (1, ["Ann"])
