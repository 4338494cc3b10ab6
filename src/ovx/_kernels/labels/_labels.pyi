from collections.abc import Iterable
from typing import Any

from numpy import ndarray

from ovx._kernels.core.strings import ArrowStringView, InternTable

class ArrowArrayView:
    format: str
    length: int
    offset: int
    null_count: int
    n_buffers: int
    child: ArrowArrayView | None
    dictionary: ArrowArrayView | None
    def has_buffer(self, index: int) -> bool: ...
    def get_buffer(self, index: int, size: int) -> ndarray: ...

def import_arrow_chunks(source: object) -> list[Any]: ...
def is_missing(value: object) -> bool: ...
def format_number_label(value: object) -> str | None: ...
def find_non_ascii(labels: list[Any]) -> list[int]: ...
def sort_labels(labels: list[Any]) -> tuple[list[Any], ndarray]: ...
def lookup_columns(labels: list[Any], class_index: dict[Any, int]) -> ndarray: ...
def factorize_objects(labels: list[Any]) -> tuple[list[Any], ndarray]: ...
def factorize_object_rows(
    rows: Iterable[Any], sep: str | None
) -> tuple[list[Any], ndarray, ndarray]: ...
def factorize_array(table: InternTable, values: ndarray) -> ndarray: ...
def factorize_strings(table: InternTable, strings: ArrowStringView) -> ndarray: ...
def remap_codes(codes: ndarray, mapping: ndarray, out: ndarray) -> None: ...
def split_strings(
    table: InternTable, strings: ArrowStringView, sep: str
) -> tuple[ndarray, ndarray]: ...
def encode_sparse(
    codes: ndarray,
    indptr: ndarray,
    columns: ndarray,
    n_columns: int,
    indices: ndarray,
    row_ends: ndarray,
    start: int,
    stop: int,
) -> None: ...
def encode_sparse_multiclass(
    codes: ndarray, columns: ndarray, row_ends: ndarray
) -> ndarray: ...
def encode_dense(
    codes: ndarray,
    indptr: ndarray | None,
    columns: ndarray,
    value: ndarray,
    out: ndarray,
    start: int,
    stop: int,
) -> None: ...
def is_canonical_csr(
    indices: ndarray, indptr: ndarray, n_rows: int, n_columns: int
) -> bool: ...
def decode_tuples(
    indices: ndarray, indptr: ndarray, labels: list[Any]
) -> list[tuple[Any, ...]]: ...
def argmax_csr(
    data: ndarray, indices: ndarray, indptr: ndarray, n_columns: int
) -> ndarray: ...
def assign_folds(
    indices: ndarray,
    indptr: ndarray,
    order: ndarray,
    label_weights: ndarray,
    n_folds: int,
) -> ndarray: ...
