import pytest

from ridgelight.sources.discovery import find_sources
from ridgelight_core.errors import InputError


def test_find_sources_directory_with_several_links_is_searched_once(tmp_path):
    for level in range(20):
        (tmp_path / str(level)).mkdir()
        for name in "first", "second":
            (tmp_path / str(level) / name).symlink_to(f"../{level + 1}")
    (tmp_path / "19" / "palm.npy").touch()
    assert [path.resolve() for path in find_sources(tmp_path / "0")] == [tmp_path / "19/palm.npy"]


def test_find_sources_excessive_depth_raises(tmp_path):
    tmp_path.joinpath(*["level"] * 40).mkdir(parents=True)
    with pytest.raises(InputError, match="nesting exceeds"):
        find_sources(tmp_path)
