from collections.abc import Callable, Iterable
from typing import Any

from numpy import dtype, ndarray

from ovx._core import RawCsr
from ovx._kernels.core.strings import ArrowStringView, InternTable

class InvalidDocumentError(Exception): ...
class SparseAccumulator: ...

class DocumentViews:
    size: int
    def add_texts(self, texts: list[Any]) -> bool: ...
    def add_strings(self, strings: ArrowStringView) -> None: ...
    def add_tokens(
        self, documents: list[Any], aliases: dict[Any, int] | None
    ) -> None: ...

class TextNormalizer:
    def __init__(
        self, lowercase: bool, get_page: Callable[[int], tuple[bytes, ...]]
    ) -> None: ...

class Tokenizer:
    def __init__(
        self,
        normalizer: TextNormalizer,
        stop_words: InternTable | None,
        joins_words: bool,
        allows_single_character_words: bool,
    ) -> None: ...

class TfidfWeighting:
    def __init__(
        self,
        binary: bool = False,
        sublinear: bool = False,
        idf: ndarray | None = None,
        norm: int = 0,
        factor: float = 1,
        is_float32: bool = False,
    ) -> None: ...

class NgramCounter:
    table: InternTable
    def __init__(
        self,
        tokenizer: Tokenizer,
        analyzer: str,
        min_n: int,
        max_n: int,
        check_interrupt: Callable[[], None],
    ) -> None: ...
    def use_table(
        self, table: InternTable, columns: ndarray, weighting: TfidfWeighting
    ) -> None: ...
    def use_dict(
        self,
        vocabulary: dict[Any, int],
        aliases: dict[Any, int],
        weighting: TfidfWeighting,
    ) -> None: ...
    def use_growing_table(self, weighting: TfidfWeighting) -> None: ...
    def get_term_frequencies(self) -> ndarray: ...

def encode_terms(
    terms: Iterable[Any], aliases: dict[Any, int]
) -> tuple[ndarray, ndarray]: ...
def build_intern_table(keys: ndarray, key_ends: ndarray) -> InternTable: ...
def decode_terms(
    table: InternTable, codes: ndarray, aliased_terms: list[Any]
) -> list[Any]: ...
def count_terms(
    counters: tuple[NgramCounter, ...],
    documents: DocumentViews,
    dtype: dtype,
    sort_indices: bool,
) -> RawCsr: ...
def remap_columns(
    counts: RawCsr,
    columns: ndarray,
    row: SparseAccumulator,
    n_columns: int,
    dtype: dtype,
) -> RawCsr: ...
