"""Factories for the supported label containers."""

import importlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

pl = pytest.importorskip("polars")


class ArrowStream:
    """A third-party Arrow stream exporter, which can be read only once."""

    def __init__(self, column):
        self.unread_columns = [pa.chunked_array([column])]

    def __arrow_c_stream__(self, requested_schema=None):
        return self.unread_columns.pop().__arrow_c_stream__(requested_schema)


def import_or_skip(module_name):
    pytest.importorskip(module_name.partition(".")[0])
    return importlib.import_module(module_name)


def make_list_array(rows, list_type=pa.list_):
    return pa.array(rows, list_type(pa.array(rows).type.value_type))


def make_chunked_array(array, split_index=1):
    """Split `array` at `split_index`, with an empty chunk in between."""
    return pa.chunked_array([array[:split_index], array[:0], array[split_index:]])


# Each factory takes a list with one list of labels per row.
LABEL_SET_CONTAINERS = {
    "list": list,
    "tuples": lambda rows: tuple(map(tuple, rows)),
    "sets": lambda rows: list(map(set, rows)),
    "generators": lambda rows: (iter(row) for row in rows),
    "arrays": lambda rows: np.fromiter(map(np.array, rows), object),
    "pandas": pd.Series,
    "pandas frame": lambda rows: pd.DataFrame({"tags": rows}),
    "Arrow-backed pandas": lambda rows: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(rows))
    ),
    "polars": pl.Series,
    "polars frame": lambda rows: pl.DataFrame({"tags": rows}),
    "Arrow": pa.array,
    "Arrow table": lambda rows: pa.table({"tags": rows}),
    "Arrow large list": lambda rows: make_list_array(rows, pa.large_list),
    "Arrow slice": lambda rows: pa.array([rows[-1], *rows, rows[0]])[1:-1],
    "Arrow chunks": lambda rows: make_chunked_array(make_list_array(rows), 7),
    "Arrow dictionary": lambda rows: pa.ListArray.from_arrays(
        pa.array(rows).offsets, pa.array(rows).values.dictionary_encode()
    ),
}
# Each factory takes a list with one delimited string per row.
STRING_CONTAINERS = [
    list,
    pd.Series,
    pl.Series,
    pa.array,
    pd.DataFrame,
    pd.Index,
    lambda strings: pd.Series(strings, dtype="category"),
    lambda strings: pl.Series(strings, dtype=pl.Categorical),
    lambda strings: pa.array(strings).dictionary_encode(),
    lambda strings: np.array(strings, object)[:, None],
]
