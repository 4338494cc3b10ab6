"""Unicode normalization of labels from delimited strings.

Visually identical strings become the same label. Only the distinct labels are
processed, so the cost does not depend on the number of rows.
"""

import re
import unicodedata
from collections.abc import Container
from typing import Any

from ovx._kernels import labels as label_kernels
from ovx._labels.encoded import EncodedLabels

# Zero-width spaces, soft hyphens and directional marks. The joiners U+200C and U+200D
# are excluded, because they are significant in Persian and in emoji.
_INVISIBLE_CHARACTERS = re.compile(
    "[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
)
_NON_ASCII_SPACES = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_BRACKET_PAIRS = "<>", "[]", "()", "{}"


def _normalize_text(text: str) -> str:
    text = _NON_ASCII_SPACES.sub(" ", _INVISIBLE_CHARACTERS.sub("", text))
    return unicodedata.normalize("NFC", text)


def normalize_labels(encoded: EncodedLabels, sep: str) -> EncodedLabels:
    """Return `encoded` as if the input had been normalized before it was split."""
    changed_labels = {
        code: text
        for code in label_kernels.find_non_ascii(encoded.labels)
        if (text := _normalize_text(encoded.labels[code])) != encoded.labels[code]
    }
    if not changed_labels:
        return encoded
    # A normalized label can be empty or contain `sep`, as "a,\xa0b" does for ", ".
    replacements = [[label] for label in encoded.labels]
    for code, text in changed_labels.items():
        # A label that already contained `sep` came from a list, so it is not split.
        parts = [text] if sep in encoded.labels[code] else text.split(sep)
        replacements[code] = [label for part in parts if (label := part.strip())]
    if all(len(replacements[code]) == 1 for code in changed_labels):
        return encoded._replace(labels=[label for (label,) in replacements])
    return encoded.expand_labels(replacements)


def strip_outer_brackets(
    encoded: EncodedLabels, sep: str, known_labels: Container[Any]
) -> EncodedLabels:
    """Strip the leading and trailing brackets that remain after a split at "><".

    "<git><bash>" splits into "<git" and "bash>". The same applies to a `sep` of other
    `_BRACKET_PAIRS`. `known_labels` are not changed.
    """
    opening, closing = sep.strip()[-1:], sep.strip()[:1]
    if opening + closing not in _BRACKET_PAIRS:
        return encoded

    def strip_label(label: Any) -> list[Any]:
        if not isinstance(label, str) or label in known_labels:
            return [label]
        balance = label.count(opening) - label.count(closing)
        is_enclosed = label.startswith(opening) and label.endswith(closing)
        if balance > 0 or (is_enclosed and not balance):
            label = label.removeprefix(opening)
        if balance < 0 or (is_enclosed and not balance):
            label = label.removesuffix(closing)
        return [label.strip()] if label.strip() else []

    return encoded.expand_labels(list(map(strip_label, encoded.labels)))


def to_normalized_string(label: Any) -> str:
    """Return the normalized string that denotes class `label` in delimited input."""
    if isinstance(label, str):
        return (label if label.isascii() else _normalize_text(label)).strip()
    return label_kernels.format_number_label(label) or str(label)


def add_string_aliases(class_index: dict[Any, int]) -> dict[Any, int]:
    """Return `class_index` with each class's string forms as additional keys.

    An existing key takes precedence over an alias.
    """
    aliases = {}
    for label, index in class_index.items():
        is_canonical = type(label) is str and label.isascii() and label == label.strip()
        if not is_canonical and label is not None:
            aliases[to_normalized_string(label)] = aliases[str(label)] = index
    return aliases | class_index if aliases else class_index
