"""Validation and comparison of people's names."""

import unicodedata

import regex

from ridgelight_core.errors import InputError

MAX_NAME_LENGTH = 200

_FORBIDDEN = regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]")
# U+2800, the blank braille pattern, is a symbol that renders as a space.
_SPACES = regex.compile(r"[\s\u2800]+")
_VISIBLE = regex.compile(r"[^\p{Default_Ignorable_Code_Point}\p{M}\p{Cf}\s]")
# Joiners, variation selectors and the Mongolian vowel separator select glyphs, so they are stored.
_NON_RENDERING = regex.compile(
    r"(?![\p{Join_Control}\p{Variation_Selector}\u180e])\p{Default_Ignorable_Code_Point}"
)
# The first group is a joiner where it changes the rendering: the CONTEXTJ rules of RFC 5892.
_IGNORED_IN_COMPARISON = regex.compile(
    r"""
    (
        (?<=\p{ccc=Virama}) \p{Join_Control}
        | (?<=[\p{jt=L}\p{jt=D}]\p{jt=T}*) \u200c (?=\p{jt=T}*[\p{jt=R}\p{jt=D}])
    )
    | \p{Default_Ignorable_Code_Point}
    """,
    regex.VERBOSE,
)


def normalize_name(name: str) -> str:
    """Return `name` as it is stored: in NFC, with single spaces and no invisible characters.

    Raises
    ------
    InputError
        If `name` is too long, contains a control character, or has no visible character.
    """
    if _FORBIDDEN.search(name.strip()):
        raise InputError("a name cannot contain line breaks, control characters or invalid text")
    name = unicodedata.normalize("NFC", _collapse_spaces(_NON_RENDERING.sub("", name)))
    if len(name) > MAX_NAME_LENGTH or not _VISIBLE.search(name):
        raise InputError(f"a name needs 1 to {MAX_NAME_LENGTH} characters, at least one visible")
    return name


def compute_name_key(name: str) -> str:
    """Return a string that is equal for look-alike names. Case is significant.

    It is the NFKC form without default-ignorable code points and with single spaces. Homoglyphs
    of different scripts stay distinct: the skeleton of UTS #39 would also equate "1" and "l".
    """
    visible_text = _IGNORED_IN_COMPARISON.sub(r"\1", _NON_RENDERING.sub("", name))
    return _collapse_spaces(unicodedata.normalize("NFKC", visible_text))


def _collapse_spaces(text: str) -> str:
    return _SPACES.sub(" ", text).strip()
