"""Search and ordering of names for an operator whose keyboard may have only ASCII letters."""

import re
import unicodedata

import regex
from anyascii import anyascii

from ridgelight.gallery.names import compute_name_key

_DIACRITICS = regex.compile(r"[\u0300-\u036f]")
# U+02BB and U+02BC are letters that are typed as apostrophes.
_NON_ASCII_LATIN = regex.compile(r"(?:(?!\p{ASCII})[\p{Latin}\p{P}\u02bb\u02bc])+")
_IGNORED_PUNCTUATION = re.compile(r"['`.-]")
_QUERY_SEPARATORS = regex.compile(r"[\s,-]+")
_NUMBER = re.compile(r"0*([0-9]+)")


def compute_sort_key(name: str) -> str:
    """Return a key for the natural order of transliterated names.

    A number sorts before any character, and then by its length. One string is several times
    faster to build and to compare than the tuples of natsort.
    """
    return _NUMBER.sub(lambda match: f"\0{len(match[1]):c}{match[1]}", anyascii(name).lower())


def compute_search_key(name: str) -> str:
    """Return the text that must contain every word of `parse_query` for `name` to match.

    Case, diacritics, hyphens and apostrophes are ignored. A Latin word also matches the
    transliteration of another script, but not the reverse: one ideograph would match many names.
    """
    return _remove_punctuation(
        name.lower() if name.isascii() else _fold_text(f"{name} {anyascii(name)}")
    )


def parse_query(query: str) -> list[str]:
    """Return the words of `query`, in the form of `compute_search_key`."""
    return list(filter(None, map(_remove_punctuation, _QUERY_SEPARATORS.split(_fold_text(query)))))


def _fold_text(text: str) -> str:
    """Fold case, remove diacritics, and convert Latin letters and punctuation to ASCII."""
    text = _DIACRITICS.sub("", unicodedata.normalize("NFD", compute_name_key(text).casefold()))
    return _NON_ASCII_LATIN.sub(lambda match: anyascii(match[0]).lower(), text)


def _remove_punctuation(text: str) -> str:
    return _IGNORED_PUNCTUATION.sub("", text)
