"""Partitioning a vectorizer's analysis between Python and the kernel."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from ovx._inputs.text import (
    DocumentBatch,
    TextDecoding,
    iter_text_batches,
    iter_token_batches,
)
from ovx._text.analyzer_config import AnalyzerConfig
from ovx._utils.estimator_inspection import get_library_class

# The token patterns that the kernel implements, which all match runs of word
# characters. The value is whether the pattern matches a single character.
_KERNEL_PATTERNS = {
    r"(?u)\b\w\w+\b": False,
    r"\b\w\w+\b": False,
    r"(?u)\b\w+\b": True,
    r"\b\w+\b": True,
    r"\w+": True,
}
_HOOK_NAMES = tuple(
    """decode build_analyzer build_preprocessor build_tokenizer get_stop_words
    _word_ngrams _char_ngrams _char_wb_ngrams _white_spaces""".split()
)


class AnalyzerPlan(NamedTuple):
    """Python applies `prepare` to each document, then the kernel applies `config`."""

    config: AnalyzerConfig
    prepare: Callable[[Any], Any] | None = None
    returns_tokens: bool = False  # whether `prepare` returns tokens instead of text
    python_step: str | None = None  # the parameter or feature that requires `prepare`

    def iter_batches(
        self, vectorizer: Any, raw_documents: Any, aliases: dict[Any, int]
    ) -> Iterator[DocumentBatch]:
        """Yield the prepared documents. `aliases` assigns ids to non-string tokens."""
        if self.prepare is not None and self.returns_tokens:
            is_unigram = self.config.max_n == 1  # only strings can form n-grams
            token_aliases = aliases if is_unigram else None
            return iter_token_batches(raw_documents, self.prepare, token_aliases)
        decoding = TextDecoding(vectorizer.encoding, vectorizer.decode_error)
        return iter_text_batches(raw_documents, decoding, self.prepare)


def is_binary(vectorizer: Any) -> bool:
    return bool(vectorizer.binary) or np.dtype(vectorizer.dtype).kind == "b"


def build_analyzer_plan(vectorizer: Any) -> AnalyzerPlan:
    """Return the plan for the current parameters of `vectorizer`."""
    analyze = vectorizer.build_analyzer()  # validates the parameters, and may warn
    if reason := _find_python_analyzer_reason(vectorizer):
        return AnalyzerPlan(AnalyzerConfig(), analyze, True, reason)
    min_n, max_n = (min(int(n), 1 << 31) for n in vectorizer.ngram_range)
    config = AnalyzerConfig(vectorizer.analyzer, min_n, max_n)
    decode, preprocess = vectorizer.decode, vectorizer.build_preprocessor()
    if vectorizer.analyzer == "word":
        config = config._replace(stop_words=vectorizer.get_stop_words() or frozenset())
        pattern = vectorizer.token_pattern
        if vectorizer.tokenizer is not None or pattern not in _KERNEL_PATTERNS:
            tokenize = vectorizer.build_tokenizer()
            reason = "token_pattern" if vectorizer.tokenizer is None else "tokenizer"
            return AnalyzerPlan(
                config, lambda doc: tokenize(preprocess(decode(doc))), True, reason
            )
        config = config._replace(allows_single_character=_KERNEL_PATTERNS[pattern])
    if vectorizer.preprocessor is not None or callable(vectorizer.strip_accents):
        reason = "strip_accents" if vectorizer.preprocessor is None else "preprocessor"
        return AnalyzerPlan(config, lambda doc: preprocess(decode(doc)), False, reason)
    config = config._replace(
        lowercase=bool(vectorizer.lowercase), accents=vectorizer.strip_accents or None
    )
    if vectorizer.input != "content":
        return AnalyzerPlan(config, decode, False, "reading of files")
    return AnalyzerPlan(config)


def _find_python_analyzer_reason(vectorizer: Any) -> str | None:
    """Return the reason that the entire analyzer must run in Python, or None."""
    if get_library_class(vectorizer, (CountVectorizer,), _HOOK_NAMES) is None:
        return "overridden method"
    if callable(vectorizer.analyzer):
        return "analyzer"
    min_n, max_n = vectorizer.ngram_range
    are_integers = hasattr(min_n, "__index__") and hasattr(max_n, "__index__")
    if not (are_integers and 0 < min_n <= max_n):
        return "ngram_range"
    stop_words = vectorizer.stop_words
    if vectorizer.analyzer != "word" or isinstance(stop_words, str | None):
        return None
    return None if all(isinstance(word, str) for word in stop_words) else "stop_words"
