import pytest

from ridgelight import Gallery, rotate_key
from ridgelight.gallery import code_page_store
from ridgelight.gallery.models import CodeFormat, SampleBatch
from tests.support.galleries import execute_sql, flip_bit
from tests.support.palms import create_palm_rois, read_directory_tree

CODE_FORMAT = CodeFormat("test", 40)


@pytest.fixture
def gallery(gallery_location, monkeypatch):
    """Ann has the samples 1 to 3, and Bob 4 to 6. The second page starts at sample 5."""
    monkeypatch.setattr(code_page_store, "IDS_PER_PAGE", 5)
    with Gallery.open(gallery_location, create=True) as gallery:
        for name in ("Ann", "Bob"):
            add_person(gallery, name, [create_code(name)] * 3)
        yield gallery


def create_code(name):
    return name.encode().ljust(CODE_FORMAT.code_size)


def create_records(name, *sample_ids):
    return b"".join(each.to_bytes(8, "little") + create_code(name) for each in sample_ids)


def add_person(gallery, name, codes):
    batch = SampleBatch(name, name, create_palm_rois(1), [b""] * 3, CODE_FORMAT.version, codes)
    gallery.references.add_samples([batch], gallery.get_version())


def list_pages(gallery):
    return list(gallery.references.iter_code_pages("palm", CODE_FORMAT, 9))


def test_iter_code_pages_after_key_rotation_returns_all_codes(gallery):
    rotate_key(gallery)
    assert list_pages(gallery) == [
        (create_records("Ann", 1, 2, 3) + create_records("Bob", 4), []),
        (create_records("Bob", 5, 6), []),
    ]


@pytest.mark.parametrize("is_corrupt", [False, True])
def test_delete_erases_codes_from_storage(gallery, is_corrupt):
    if is_corrupt:
        flip_bit(gallery, "code_pages", "content", "number = 0")
    old_pages = execute_sql(gallery, "SELECT content FROM code_pages")
    gallery.delete("Bob")
    expected = (b"", [1, 2, 3]) if is_corrupt else (create_records("Ann", 1, 2, 3), [])
    assert list_pages(gallery) == [expected]
    assert len(execute_sql(gallery, "SELECT * FROM code_pages")) == (not is_corrupt)
    if path := gallery.database.path:
        stored_bytes = b"".join(read_directory_tree(path.parent).values())
        assert not any(content[-32:] in stored_bytes for (content,) in old_pages)


def test_add_samples_without_codes_invalidates_only_their_page(gallery):
    add_person(gallery, "Cy", None)
    assert [page.sample_ids for page in list_pages(gallery)] == [[], [5, 6, 7, 8, 9]]


def test_store_code_page_outdated_by_enrollment_stores_nothing(gallery):
    checkpoint, codes = gallery.get_checkpoint(), dict.fromkeys([5, 6], create_code("Bob"))
    add_person(gallery, "Cy", None)
    gallery.references.store_code_page("palm", CODE_FORMAT, codes, checkpoint)
    assert list_pages(gallery)[1].sample_ids == [5, 6, 7, 8, 9]
