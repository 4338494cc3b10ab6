"""Character property tables for the kernel, derived from the running interpreter.

The results therefore match scikit-learn's for any version of the Unicode database.
"""

import re
from functools import cache
from itertools import accumulate

import numpy as np
from sklearn.feature_extraction.text import strip_accents_ascii, strip_accents_unicode

from ovx._core import CASE_IGNORABLE, CASED, SPACE_CLASS, WORD_CLASS

# These functions can be applied per character, because Unicode normalization reorders
# only the combining marks, which they remove.
ACCENT_STRIPPERS = {
    None: str,
    "ascii": strip_accents_ascii,
    "unicode": strip_accents_unicode,
}
_WORD_CHARACTER = re.compile(r"\w")
_SIGMA = "\N{GREEK CAPITAL LETTER SIGMA}"
_FINAL_SIGMA = "\N{GREEK SMALL LETTER FINAL SIGMA}"


def _encode_utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _get_byte_classes(character: str) -> bytes:
    """Return the class of `character`, repeated for each of its UTF-8 bytes."""
    is_word = _WORD_CHARACTER.match(character)
    character_class = WORD_CLASS if is_word else SPACE_CLASS * character.isspace()
    return bytes([character_class]) * len(_encode_utf8(character))


def _get_case_property(character: str) -> int:
    """Return CASED, CASE_IGNORABLE or 0.

    Python exposes these properties only through how it lowercases a following sigma.
    """
    if (character + _SIGMA).lower().endswith(_FINAL_SIGMA):
        return CASED
    return CASE_IGNORABLE * ("A" + character + _SIGMA).lower().endswith(_FINAL_SIGMA)


@cache
def build_unicode_page(
    lowercase: bool, accents: str | None, page_index: int
) -> tuple[bytes, ...]:
    """Return the tables for the 256 code points from `256 * page_index`.

    They are each character's offset into the normalized text, each character's case
    property, the normalized text in UTF-8, and the class of each byte of that text.
    """
    characters = list(map(chr, range(256 * page_index, 256 * (page_index + 1))))
    strip_accents = ACCENT_STRIPPERS[accents]
    texts = [strip_accents(c.lower() if lowercase else c) for c in characters]
    utf8_texts = list(map(_encode_utf8, texts))
    return (
        np.array([0, *accumulate(map(len, utf8_texts))], np.uint32).tobytes(),
        bytes(map(_get_case_property, characters)),
        b"".join(utf8_texts),
        b"".join(map(_get_byte_classes, "".join(texts))),
    )
