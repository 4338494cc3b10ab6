"""Detecting labels that indicate an incorrect `sep` or inconsistent input strings.

Each check yields messages that name the problem and a fix. It receives the new
`labels` and `text`, which is those labels joined by newlines, so that the common case
costs one substring search.
"""

import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ovx._labels.encoded import EncodedLabels

_QUOTES = '""', "''", "\u201c\u201d", "\u2018\u2019", "\xab\xbb"
_BRACKETS = "{}", "[]", "()"
_COMMON_SEPARATORS = ",;|\t"
_NON_ASCII_COMMAS = "\uff0c\u3001\u060c"  # full-width, ideographic and Arabic
_FULL_WIDTH_OFFSET = 0xFEE0
# Maps each type of near-duplicate to a function that normalizes one label or
# newline-separated labels, and to the suggested fix.
_NORMALIZERS: dict[str, tuple[Callable[[str], str], str]] = {
    "case": (str.casefold, "Use `column.str.casefold()`."),
    "Unicode compatibility form": (
        partial(unicodedata.normalize, "NFKC"),
        "Use `column.str.normalize('NFKC')`.",
    ),
    "spaces": (
        lambda text: re.sub("  +", " ", text) if " " in text else text,
        "Use `column.str.replace(' +', ' ', regex=True)`.",
    ),
    "a trailing period": (
        lambda text: text.replace(".\n", "\n").removesuffix("."),
        "Use `column.str.removesuffix('.')`.",
    ),
}


def find_label_warnings(
    labels: list[Any], known_labels: Sequence[Any], encoded: EncodedLabels, sep: str
) -> list[str]:
    """Return a warning message for each issue in the new `labels`, split at `sep`."""
    try:
        text = "\n".join(labels)
    except TypeError:
        text = "\n".join(labels := _filter_strings(labels))
    return [
        *_check_angle_brackets(labels, text, sep),
        *_check_separators(labels, text, encoded, sep),
        *_check_enclosing_pairs(labels, text),
        *_check_near_duplicates(labels, text, _filter_strings(known_labels)),
    ]


def _filter_strings(labels: Sequence[Any]) -> list[str]:
    return [label for label in labels if isinstance(label, str)]


def _check_angle_brackets(labels: list[str], text: str, sep: str) -> Iterator[str]:
    """Detect strings such as "<git><bash>", the tag format of Stack Exchange."""
    if "<" not in text and ">" not in text:
        return
    left, right = ("" if bracket in sep else bracket for bracket in "<>")
    tags = [
        label for label in labels if label.startswith(left) and label.endswith(right)
    ]
    joined_tags = [label for label in tags if "><" in label.replace(" ", "")]
    if joined_tags or ((left or right) and len(tags) == len(labels)):
        yield (
            f"With sep={sep!r}, the label {reprlib.repr((joined_tags or tags)[0])} "
            "contains angle brackets. The strings look like '<a><b>': pass sep='><'."
        )


def _check_separators(
    labels: list[str], text: str, encoded: EncodedLabels, sep: str
) -> Iterator[str]:
    """Detect labels that contain a likely separator."""

    def format_example(separator: str) -> str:
        label = next((label for label in labels if separator in label), separator)
        return f"The label {reprlib.repr(label)} contains {separator!r}"

    bare_sep = sep.strip()
    if bare_sep not in ("", sep) and bare_sep in text:
        yield (
            f"{format_example(bare_sep)} without the space of sep={sep!r}. Pass "
            f"sep={bare_sep!r}: whitespace around a label is always stripped."
        )
    elif char := next((c for c in _COMMON_SEPARATORS if c in text and c != sep), None):
        assert encoded.indptr is not None
        fix = f"Pass sep={char!r}."
        if np.diff(encoded.indptr).max(initial=0) <= 1:
            yield f"{format_example(char)}, and sep={sep!r} splits no string. {fix}"
        elif not bare_sep and f"{char}\n" in text:
            yield f"{format_example(char)} before sep={sep!r}. {fix}"
    variants = {",", "\uff0c"} if bare_sep in set(_NON_ASCII_COMMAS) else {"\uff0c"}
    if bare_sep == ",":
        variants |= set(_NON_ASCII_COMMAS)
    elif len(bare_sep) == 1 and bare_sep.isascii():
        variants.add(chr(ord(bare_sep) + _FULL_WIDTH_OFFSET))
    for variant in sorted(variants - {bare_sep}):
        if variant in text:
            charset = "an ASCII" if variant == "," else "a full-width or non-ASCII"
            yield (
                f"{format_example(variant)}, {charset} separator that differs from "
                f"sep={sep!r}. Use `column.str.replace({variant!r}, {sep!r})`."
            )


def _check_enclosing_pairs(labels: list[str], text: str) -> Iterator[str]:
    """Detect quotes or brackets that enclosed the labels in the input strings."""
    for left, right in (tuple(pair) for pair in (*_QUOTES, *_BRACKETS)):
        if left not in text or right not in text:
            continue
        openers = [label for label in labels if label.startswith(left)]
        closers = [label for label in labels if label.endswith(right)]
        if left in "[(":  # "[draft]" and "(1999)" are valid labels
            openers = [label for label in openers if right not in label]
            closers = [label for label in closers if left not in label]
        if not (openers and closers):
            continue
        if left + right in _BRACKETS:
            cause, fix = "brackets", f"strip({left + right!r})"
        else:
            pattern = f"\\B{left}|{right}\\B"  # `\B` excludes apostrophes.
            cause, fix = "quotes", f"replace({pattern!r}, '', regex=True)"
        yield (
            f"The label {reprlib.repr(openers[0])} includes enclosing {cause} from the "
            f"input. Remove them with `column.str.{fix}`."
        )


def _check_near_duplicates(
    labels: list[str], text: str, known_labels: list[str]
) -> Iterator[str]:
    """Detect labels that are equal after one of the `_NORMALIZERS`."""
    text = "\n".join([*known_labels, text, ""])
    for difference, (normalize, fix) in _NORMALIZERS.items():
        if normalize(text) != text and (
            pair := _find_collision(labels, known_labels, normalize)
        ):
            first, second = map(reprlib.repr, pair)
            yield f"The labels {first} and {second} differ only in {difference}. {fix}"


def _find_collision(
    labels: list[str], known_labels: list[str], key: Callable[[str], str]
) -> tuple[str, str] | None:
    """Return the first two labels with equal `key`, the second being in `labels`."""
    if not known_labels and len(set(map(key, labels))) == len(labels):
        return None
    label_by_key = {key(label): label for label in known_labels}
    for label in labels:
        if (other_label := label_by_key.setdefault(key(label), label)) != label:
            return other_label, label
    return None
