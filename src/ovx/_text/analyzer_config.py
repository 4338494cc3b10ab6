"""The settings with which the kernel converts a document to terms."""

from functools import lru_cache, partial
from typing import NamedTuple

from ovx._kernels import labels as label_kernels
from ovx._kernels import text as text_kernels
from ovx._text.unicode_tables import build_unicode_page
from ovx._utils.thread_pool import check_interrupt

# Approximate single-core costs, which determine the number of threads and whether the
# vocabulary is copied into a kernel table.
_SECONDS_PER_BYTE, _SECONDS_PER_TERM = 1e-9, 12e-9
_BYTES_PER_WORD = 6


@lru_cache(maxsize=8)
def _build_word_table(words: frozenset[str]) -> label_kernels.InternTable:
    return text_kernels.build_intern_table(*text_kernels.encode_terms(words, {}))


class AnalyzerConfig(NamedTuple):
    """Tokenization settings. The defaults pass tokens from Python through unchanged.

    Saved Predictors store the fields by position, so their order must not change.
    """

    analyzer: str = "word"  # "word", "char" or "char_wb"
    min_n: int = 1
    max_n: int = 1
    lowercase: bool = False
    accents: str | None = None  # the `strip_accents` mode: "ascii" or "unicode"
    allows_single_character: bool = False  # whether 1-character tokens are valid
    stop_words: frozenset[str] = frozenset()

    def create_counter(self) -> text_kernels.NgramCounter:
        """Create a counter for one thread, without a vocabulary."""
        build_page = partial(build_unicode_page, self.lowercase, self.accents)
        tokenizer = text_kernels.Tokenizer(
            text_kernels.TextNormalizer(self.lowercase, build_page),
            _build_word_table(self.stop_words) if self.stop_words else None,
            self.max_n > 1,
            self.allows_single_character,
        )
        return text_kernels.NgramCounter(
            tokenizer, self.analyzer, self.min_n, self.max_n, check_interrupt
        )

    @property
    def terms_per_byte(self) -> float:
        """The estimated number of terms per byte of text."""
        # Cap `n_lengths`, because few documents contain longer n-grams.
        n_lengths = min(self.max_n - self.min_n + 1, 16)
        return n_lengths / _BYTES_PER_WORD if self.analyzer == "word" else n_lengths

    @property
    def seconds_per_byte(self) -> float:
        """The estimated single-core time per byte of text."""
        return _SECONDS_PER_BYTE + self.terms_per_byte * _SECONDS_PER_TERM
