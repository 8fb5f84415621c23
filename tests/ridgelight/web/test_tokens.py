import stat

import pytest

from ridgelight import InputError
from ridgelight.web.tokens import load_or_create_tokens

DUPLICATE_TOKENS = f'{{"operator": "{"a" * 32}", "kiosk": "{"a" * 32}", "door": "{"b" * 32}"}}'


def test_load_or_create_tokens_new_file_is_private_and_persistent(server):
    assert stat.S_IMODE(server.tokens_path.stat().st_mode) == 0o600
    assert load_or_create_tokens(server.tokens_path) == server.tokens
    assert server.tokens.operator not in repr(server)


@pytest.mark.parametrize(
    "content",
    ["", "{", "[" * 200_000, '{"operator": "", "kiosk": "", "door": ""}', DUPLICATE_TOKENS],
    ids=["empty", "truncated", "deeply nested", "short tokens", "duplicate tokens"],
)
def test_load_or_create_tokens_invalid_file_raises_and_is_unchanged(tmp_path, content):
    (path := tmp_path / "gallery.tokens").write_text(content)
    with pytest.raises(InputError, match=r"gallery\.tokens"):
        load_or_create_tokens(path)
    assert path.read_text() == content
