"""Labels of every type, in every container, round-trip without loss."""

import datetime as dt
import enum
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import ovx
from tests.labels.containers import ArrowStream, import_or_skip, make_chunked_array

pl = pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.DataConversionWarning"
)
DAY, NOON = dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 12)
NANOSECOND = np.timedelta64(1, "ns")
Color = enum.Enum("Color", {"RED": "r", "GREEN": "gr", "BLUE": "blu"}, type=str)


def make_progression(start, step):
    return [start + count * step for count in range(3)]


# Each value is (sorted classes, NumPy dtype, Arrow type or None).
LABEL_TYPES = {
    "strings": (["setosa", "versicolor", "virginica"], str, pa.string()),
    "digits": (["1", "10", "11"], str, pa.large_string()),
    "non-ASCII": (["", "e\u0301 ", "\xe9" * 40], str, pa.string()),
    "trailing NULs": (["a", "a\0", "a\0\0"], object, pa.string()),
    "bytes": ([b"a", b"a\0", b"bc"], object, pa.binary()),
    "int8": ([-128, 0, 127], np.int8, pa.int8()),
    "int64": ([-(2**63), 2**63 - 2, 2**63 - 1], np.int64, pa.int64()),
    "uint64": ([5, 2**63 + 1, 2**63 + 2], np.uint64, pa.uint64()),
    "negative and uint64": ([-1, 2**63 + 1, 2**63 + 2], object, None),
    "big integers": ([1, 10**30, 10**30 + 1], object, None),
    "float and integers": ([1.0, 2**53 + 1, 2**53 + 2], object, None),
    "bools": ([False, True], bool, pa.bool_()),
    "float64": ([-1.0, 2.0, 1e300], float, pa.float64()),
    "float32": ([0.0, 3.0, 2.0**30], np.float32, pa.float32()),
    "decimals": (
        make_progression(Decimal("0.1"), Decimal("0.1")),
        object,
        pa.decimal128(3, 1),
    ),
    "dates": ([dt.date(1, 1, 1), DAY, dt.date(9999, 1, 1)], "M8[D]", pa.date32()),
    "times": (
        make_progression(NOON, dt.timedelta(0, 0, 1)),
        "M8[us]",
        pa.timestamp("us"),
    ),
    "aware times": (
        make_progression(NOON.replace(tzinfo=dt.UTC), dt.timedelta(1)),
        object,
        pa.timestamp("us", "UTC"),
    ),
    "nanoseconds": (
        make_progression(np.datetime64(NOON), NANOSECOND),
        "M8[ns]",
        pa.timestamp("ns"),
    ),
    "durations": (
        make_progression(NANOSECOND, NANOSECOND),
        "m8[ns]",
        pa.duration("ns"),
    ),
    "enum": ([Color.BLUE, Color.GREEN, Color.RED], object, None),
}


def to_series(array):
    return pd.Series(array, dtype=object if array.dtype == object else None)


def to_categorical(array):
    classes, codes = np.unique(array, return_inverse=True)
    return pd.Categorical.from_codes(codes, pd.Index(to_series(classes)))


def to_dask_frame(array):
    with import_or_skip("dask").config.set({"dataframe.convert-string": False}):
        frame = to_series(array).to_frame("y")
        return import_or_skip("dask.dataframe").from_pandas(frame, 2)


LIST_CONVERTERS = {"list": list, "tuple": tuple, "nested": lambda y: [[x] for x in y]}
NUMPY_CONVERTERS = {
    "NumPy": lambda array: array,
    "scalars": list,
    "pandas": to_series,
    "pandas frame": lambda array: to_series(array).to_frame(),
    "pandas index": lambda array: pd.Index(to_series(array)),
    "Dask array": lambda array: import_or_skip("dask.array").from_array(array, 2),
    "Dask series": lambda array: to_dask_frame(array)["y"],
    "Dask frame": to_dask_frame,
    "xarray": lambda array: import_or_skip("xarray").DataArray(array),
    "Array API": lambda array: import_or_skip("array_api_strict").asarray(array),
    "categories": lambda array: pd.Series(to_categorical(array)),
    "Categorical": to_categorical,
}
ARROW_CONVERTERS = {
    "Arrow": lambda column: column,
    "chunks": make_chunked_array,
    "dictionary": lambda column: column.dictionary_encode(),
    "table": lambda column: pa.table({"y": make_chunked_array(column)}),
    "batch": lambda column: pa.record_batch({"y": column}),
    "reader": lambda column: pa.table({"y": make_chunked_array(column)}).to_reader(),
    "stream": ArrowStream,
    "Arrow-backed pandas": lambda column: pd.Series(
        pd.arrays.ArrowExtensionArray(column)
    ),
    "polars": pl.Series,
    "polars frame": lambda column: pl.DataFrame({"y": column}),
    "polars categories": lambda column: pl.Series(column).cast(pl.Categorical),
}
CONTAINERS = [*LIST_CONVERTERS, *NUMPY_CONVERTERS, *ARROW_CONVERTERS]
CLASSIFIERS = [
    ovx.OneVsRestClassifier(GaussianNB()),
    ovx.OneVsOneClassifier(GaussianNB()),
    ovx.OutputCodeClassifier(GaussianNB(), code_size=4, random_state=0),
]


def can_store(container, label_type):
    classes, dtype, arrow_type = LABEL_TYPES[label_type]
    if container == "Array API":
        return np.dtype(dtype).kind in "biuf"
    if container == "xarray":
        return label_type != "enum"  # xarray converts the members to `str`
    if container == "polars categories":
        return type(classes[0]) is str
    return container not in ARROW_CONVERTERS or arrow_type is not None


def is_one_dimensional(container):
    table_containers = "nested", "reader", "table", "batch"
    return container not in table_containers and "frame" not in container


def can_store_label_sets(container):
    is_categorical = container == "dictionary" or "categor" in container.lower()
    return container != "nested" and not is_categorical


CASES = [
    (container, label_type)
    for container in CONTAINERS
    for label_type in LABEL_TYPES
    if can_store(container, label_type)
]


def make_labels(container, label_type):
    """Return `(classes, labels, one_hot)`, where `one_hot` encodes `labels`."""
    classes = LABEL_TYPES[label_type][0]
    rng = np.random.default_rng(len(container + label_type))
    codes = rng.permutation(np.arange(9) % len(classes))
    labels = [classes[code] for code in codes]
    return classes, labels, np.eye(len(classes), dtype=int)[codes]


def to_container(container, label_type, labels):
    _, dtype, arrow_type = LABEL_TYPES[label_type]
    if container in LIST_CONVERTERS:
        return LIST_CONVERTERS[container](labels)
    if container in NUMPY_CONVERTERS:
        return NUMPY_CONVERTERS[container](np.array(labels, dtype))
    return ARROW_CONVERTERS[container](pa.array(labels, arrow_type))


def to_label_sets(container, label_type, labels):
    """Return a container whose row `i` is `[labels[i], labels[i]]`."""
    _, dtype, arrow_type = LABEL_TYPES[label_type]
    rows = [[label, label] for label in labels]
    if container in LIST_CONVERTERS:
        return LIST_CONVERTERS[container](rows)
    if container in ("NumPy", "scalars", "Dask array", "xarray", "Array API"):
        return NUMPY_CONVERTERS[container](np.array(rows, dtype))
    if container in NUMPY_CONVERTERS:
        return NUMPY_CONVERTERS[container](np.fromiter(rows, object))
    return ARROW_CONVERTERS[container](pa.array(rows, pa.list_(arrow_type)))


def assert_same_labels(actual_labels, expected_labels):
    """Compare values and types, except that a time may have a NumPy or pandas type."""
    for actual, expected in zip(actual_labels, expected_labels, strict=True):
        if isinstance(actual, pd.Timestamp | pd.Timedelta):
            timezone = getattr(actual, "tz", None)
            actual = actual.to_pydatetime() if timezone else actual.to_numpy()
        if isinstance(actual, np.datetime64 | np.timedelta64):
            assert actual == type(actual)(expected)
        else:
            actual = actual.item() if isinstance(actual, np.generic) else actual
            assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize(("container", "label_type"), CASES)
def test_classifier_any_container_and_label_type_round_trips(container, label_type):
    classes, labels, one_hot = make_labels(container, label_type)
    convert = partial(to_container, container, label_type)
    X = one_hot + np.random.default_rng(0).normal(0, 0.01, one_hot.shape)
    # The classifiers share target validation, so each case uses one, round-robin.
    # Each classifier is still tested with every container and every label type.
    index = CONTAINERS.index(container) + list(LABEL_TYPES).index(label_type)
    classifier = CLASSIFIERS[index % len(CLASSIFIERS)]
    models = [clone(classifier).fit(X, convert(labels))]
    if hasattr(classifier, "partial_fit"):
        models.append(clone(classifier))
        for ordered_classes in (classes, classes[::-1]):
            models[1].partial_fit(X, convert(labels), classes=convert(ordered_classes))
    for model in models:
        assert_same_labels(model.classes_, classes)
        assert_same_labels(model.predict(X), labels)


@pytest.mark.parametrize(("container", "label_type"), CASES)
def test_binarizers_any_container_and_label_type_round_trips(container, label_type):
    classes, labels, one_hot = make_labels(container, label_type)
    convert = partial(to_container, container, label_type)
    Y = one_hot if len(classes) > 2 else one_hot[:, 1:]
    single_label_rows = [[label] for label in labels]

    binarizer = ovx.LabelBinarizer()
    assert_array_equal(binarizer.fit_transform(convert(labels)), Y)
    assert_same_labels(binarizer.inverse_transform(Y), labels)
    assert_array_equal(binarizer.transform(labels), Y)
    assert_array_equal(binarizer.fit(labels).transform(convert(labels)), Y)
    assert_array_equal(ovx.label_binarize(convert(labels), classes=classes), Y)

    if is_one_dimensional(container):
        assert_array_equal(ovx.label_binarize(labels, classes=convert(classes)), Y)
        if container != "stream":  # a constructor parameter must be reusable
            binarizer = ovx.MultiLabelBinarizer(classes=convert(classes))
            assert_array_equal(binarizer.fit_transform(single_label_rows), one_hot)
            assert_same_labels(binarizer.classes_, classes)

    if can_store_label_sets(container):
        make_rows = partial(to_label_sets, container, label_type, labels)
        binarizer = ovx.MultiLabelBinarizer()
        assert_array_equal(binarizer.fit_transform(make_rows()), one_hot)
        decoded_labels = [label for (label,) in binarizer.inverse_transform(one_hot)]
        assert_same_labels(decoded_labels, labels)
        assert_array_equal(binarizer.transform(single_label_rows), one_hot)
        binarizer.partial_fit(make_rows())
        assert_array_equal(binarizer.transform(make_rows()), one_hot)


def test_binarizer_list_of_numpy_scalars_preserves_values():
    string_binarizer = ovx.LabelBinarizer().fit([np.str_("a\0"), np.str_("a")])
    assert string_binarizer.classes_.tolist() == ["a", "a\0"]
    number_binarizer = ovx.LabelBinarizer().fit([2**53 + 1, np.float64(2**53)])
    assert number_binarizer.classes_.tolist() == [2**53, 2**53 + 1]


@pytest.mark.parametrize("dtype", [pl.Time, pl.Datetime("ns", "UTC")])
def test_binarizer_polars_nanoseconds_raises(dtype):
    rows = pl.Series([[1000, None], None, [], [2000]]).cast(pl.List(dtype))
    assert len(ovx.MultiLabelBinarizer().fit(rows).classes_) == 2
    with pytest.raises(ValueError, match="nanoseconds"):
        ovx.MultiLabelBinarizer().fit(pl.Series([[1, 2]]).cast(pl.List(dtype)))
    with pytest.raises(ValueError, match="nanoseconds"):
        ovx.LabelBinarizer().fit(pl.Series([1, 2]).cast(dtype))
