"""The binarizers against scikit-learn, pandas, pyarrow and plain Python."""

from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from sklearn import preprocessing

import ovx
from benchmarks.comparison import is_equal
from benchmarks.harness import Case
from tests.reference import labels as reference

# (n_rows, n_labels, label_type)
SHAPES = [
    (300_000, 1000, str),
    (300_000, 1000, int),
    (30_000, 20, str),
    (100_000, 50_000, str),
    (10, 20, str),
]


def _generate_label_sets(n_rows, n_labels, label_type):
    rng = np.random.default_rng(0)
    labels = [f"label{i}" if label_type is str else i * 7 for i in range(n_labels)]
    indices = iter(rng.integers(n_labels, size=7 * n_rows).tolist())
    row_sizes = rng.integers(1, 8, n_rows)
    return [[labels[next(indices)] for _ in range(size)] for size in row_sizes]


def _build_indicator(codes, indptr):
    Y = sp.csr_array((np.ones(len(codes), int), codes, indptr))
    Y.sum_duplicates()
    Y.data[:] = 1
    return Y


def _binarize_with_pandas(rows):
    codes = pd.factorize(np.fromiter(chain.from_iterable(rows), object), sort=True)[0]
    return _build_indicator(codes, np.cumsum([0, *map(len, rows)]))


def _binarize_with_pyarrow(column):
    encoded_labels = pc.dictionary_encode(pc.list_flatten(column))
    ranks = pc.rank(encoded_labels.dictionary).to_numpy().astype(np.int32) - 1
    codes = ranks[encoded_labels.indices.to_numpy()]
    return _build_indicator(codes, column.offsets.to_numpy().copy())


def _is_same_output(actual, expected):
    if isinstance(expected, tuple):  # (classes, columns) from the Python reference
        return actual.indices.tolist() == [*chain.from_iterable(expected[1])]
    if isinstance(actual, list):
        return actual == expected
    return is_equal(actual, expected)


def _iter_workloads(rows, label_type):
    """Yield `(group, variant, run_workload, baselines)`.

    `run_workload` takes the module with the binarizers: `ovx` or `preprocessing`.
    """

    def make_binarizer(module, **options):
        return module.MultiLabelBinarizer(sparse_output=True, **options)

    binarizers = {
        module: make_binarizer(module).fit(rows) for module in (ovx, preprocessing)
    }
    Y = binarizers[ovx].transform(rows)
    arrow_column = pa.array(rows)
    first_labels = [row[0] for row in rows]
    allows_dense = Y.shape[0] * Y.shape[1] <= 3e7
    list_baselines = {
        "pandas.factorize": partial(_binarize_with_pandas, rows),
        "plain Python": partial(reference.binarize, rows),
    }
    yield (
        "label sets from lists",
        "fit_transform",
        lambda module: make_binarizer(module).fit_transform(rows),
        list_baselines,
    )
    yield (
        "label sets from lists",
        "transform",
        lambda module: binarizers[module].transform(rows),
        list_baselines,
    )
    for name, column in (("Arrow", arrow_column), ("polars", pl.Series(arrow_column))):
        yield (
            "label sets from a list column",
            name,
            lambda module, column=column: make_binarizer(module).fit_transform(
                column if module is ovx else rows
            ),
            {"pyarrow.compute": partial(_binarize_with_pyarrow, arrow_column)},
        )
    if label_type is str:
        strings = pd.Series(["|".join(row) for row in rows])

        def binarize_strings(module):
            if module is ovx:
                return make_binarizer(ovx, sep="|").fit_transform(strings)
            return make_binarizer(module).fit_transform(
                [string.split("|") for string in strings.tolist()]
            )

        baselines = {"str.get_dummies": lambda: strings.str.get_dummies().to_numpy()}
        yield (
            "label sets from delimited text",
            "pandas",
            binarize_strings,
            baselines if allows_dense else {},
        )
    yield (
        "inverse_transform",
        "CSR",
        lambda module: binarizers[module].inverse_transform(Y),
        {},
    )
    for name, y in (("list", first_labels), ("array", np.array(first_labels))):

        def binarize_labels(module, y=y):
            return module.LabelBinarizer(sparse_output=True).fit_transform(y)

        yield "LabelBinarizer", name, binarize_labels, {}
    if allows_dense:
        yield (
            "binarizers with dense output",
            "label sets",
            lambda module: module.MultiLabelBinarizer().fit_transform(rows),
            {},
        )
        yield (
            "binarizers with dense output",
            "one label",
            lambda module: module.LabelBinarizer().fit_transform(first_labels),
            {},
        )


def iter_cases(datasets, is_selected):
    for n_rows, n_labels, label_type in SHAPES:
        rows = _generate_label_sets(n_rows, n_labels, label_type)
        shape = f"{n_rows:,} rows, {n_labels:,} {label_type.__name__} labels"
        for group, variant, run, extra_baselines in _iter_workloads(rows, label_type):
            name = f"{variant}, {shape}"
            baselines = {"scikit-learn": partial(run, preprocessing)}
            if n_rows == 10:
                group, name = "binarizers on ten rows", f"{group}, {variant}"
            else:
                baselines |= extra_baselines
            if is_selected(group, name):
                ovx_call = partial(run, ovx)
                yield Case(group, name, ovx_call, baselines, comparator=_is_same_output)
