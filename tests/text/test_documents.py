"""Tests of each supported document container, and of invalid documents."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.feature_extraction import text as sklearn_text

from ovx.feature_extraction import text
from tests.text.helpers import (
    VECTORIZER_NAMES,
    assert_same_matrix,
    make_corpus,
)

pl = pytest.importorskip("polars")
DOCUMENTS = [
    *make_corpus()[0],
    "\u039f\u0394\u039f\u03a3 \u4e2d\u6587 \U0001d400\U0001d400",
    "",
]
COLUMNS = {
    "pandas": pd.Series,
    "pandas objects": lambda documents: pd.Series(documents, dtype=object),
    "pandas categories": lambda documents: pd.Series(documents, dtype="category"),
    "pandas frame": pd.DataFrame,
    "polars": pl.Series,
    "Arrow": pa.array,
    "Arrow slice": lambda documents: pa.array(
        [None, *documents, "x"], pa.large_string()
    )[1:-1],
    "Arrow chunks": lambda documents: pa.chunked_array(
        [documents[:1], [], documents[1:]], pa.string()
    ),
    "Arrow dictionary": lambda documents: pa.array(documents).dictionary_encode(),
    "polars categories": lambda documents: pl.Series(documents, dtype=pl.Categorical),
    "Arrow bytes": lambda documents: pa.array(documents, pa.binary()),
    "float index": lambda documents: pd.Series(
        documents, np.arange(len(documents)) / 2, object
    ),
}
CONTAINERS = COLUMNS | {
    "tuple": tuple,
    "generator": iter,
    "objects": lambda documents: np.array(documents, object),
    "NumPy strings": np.array,
    "bytes": lambda documents: [document.encode() for document in documents],
}


@pytest.fixture(scope="module")
def expected():
    return sklearn_text.TfidfVectorizer().fit_transform(DOCUMENTS)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("preprocessor", [None, str.lower], ids=["kernel", "python"])
def test_documents_any_container_matches_sklearn(
    container, preprocessor, expected, force_threads, monkeypatch
):
    force_threads(3)
    monkeypatch.setattr("ovx._inputs.text._MAX_BATCH_ROWS", 100)
    vectorizer = text.TfidfVectorizer(preprocessor=preprocessor)
    assert_same_matrix(
        vectorizer.fit_transform(CONTAINERS[container](DOCUMENTS)), expected
    )
    assert_same_matrix(vectorizer.transform(CONTAINERS[container](DOCUMENTS)), expected)


@pytest.mark.parametrize("container", ["pandas", "polars", "Arrow chunks"])
def test_documents_arrow_strings_create_no_python_objects(container, monkeypatch):
    if container == "pandas" and pd.Series(DOCUMENTS).dtype == object:
        pytest.skip("before pandas 3, strings are Python objects by default")
    monkeypatch.delattr("ovx._inputs.text._wrap_objects")
    assert text.CountVectorizer().fit_transform(COLUMNS[container](DOCUMENTS)).nnz


def test_documents_file_input_is_decoded(tmp_path):
    (tmp_path / "a").write_bytes("caf\xe9 noir".encode("latin-1"))
    for input_type, files in (
        ("filename", [tmp_path / "a"]),
        ("file", [io.BytesIO(b"caf\xe9 noir")]),
    ):
        vectorizer = text.CountVectorizer(input=input_type, encoding="latin-1").fit(
            files
        )
        assert list(vectorizer.vocabulary_) == ["caf\xe9", "noir"]


@pytest.mark.parametrize("container", [*COLUMNS, "generator", "objects"])
@pytest.mark.parametrize(
    "options", [{}, {"token_pattern": r"\S+"}], ids=["kernel", "python"]
)
def test_documents_missing_value_raises_with_row_index(container, options):
    documents = CONTAINERS[container]([*DOCUMENTS[:77], None, "last"])
    with pytest.raises(ValueError, match=r"np.nan is an invalid document.* Row 77 "):
        text.CountVectorizer(**options).fit(documents)


def make_invalid_utf8_array():
    offsets = pa.py_buffer(np.int32([0, 2, 4]))
    return pa.Array.from_buffers(
        pa.string(), 2, [None, offsets, pa.py_buffer(b"aba\xe2")]
    )


@pytest.mark.parametrize("class_name", VECTORIZER_NAMES)
@pytest.mark.parametrize(
    ("documents", "error", "message"),
    [
        ("one string", ValueError, "string object received"),
        (["fine", b"caf\xe9"], UnicodeDecodeError, "in row 1"),
        (["fine", 3], TypeError, "row 1 is of type int"),
        (
            make_invalid_utf8_array(),
            ValueError,
            "Row 1 cannot be read: its bytes are not UTF-8",
        ),
        (
            pd.DataFrame({"title": ["x"], "body": ["y"]}),
            ValueError,
            "Select the column",
        ),
    ],
    ids=["string", "bytes", "number", "Arrow", "frame"],
)
def test_documents_invalid_input_raises_and_preserves_fit(
    class_name, documents, error, message
):
    vectorizer = getattr(text, class_name)().fit(DOCUMENTS)
    expected = vectorizer.transform(DOCUMENTS)
    for method in (vectorizer.fit, vectorizer.fit_transform, vectorizer.transform):
        with pytest.raises(error, match=message):
            method(documents)
    assert_same_matrix(vectorizer.transform(DOCUMENTS), expected)


@pytest.mark.parametrize("documents", [[], ["", "a"], pl.Series([], dtype=pl.String)])
def test_documents_without_terms_raises(documents):
    with pytest.raises(ValueError, match="empty vocabulary"):
        text.TfidfVectorizer().fit(documents)


def test_documents_invalid_bytes_follow_decode_error():
    vectorizer = text.CountVectorizer(decode_error="ignore").fit([b"ca\xe9fe"])
    assert vectorizer.vocabulary_ == {"cafe": 0}


def test_documents_polars_list_column_passes_series_to_analyzer():
    vectorizer = text.CountVectorizer(analyzer=pl.Series.to_list)
    assert vectorizer.fit(pl.Series([["b", "a"], ["a"]])).vocabulary_ == {
        "a": 0,
        "b": 1,
    }
