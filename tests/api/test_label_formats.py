"""Tests of the output formats and the label count limits of `ovx.predict_labels`."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import ovx
from ovx._kernels.dispatch import get_kernel_module
from ovx.feature_extraction.text import TfidfVectorizer
from tests.helpers import (
    FLOAT_DTYPES,
    IGNORE_CONSTANT_LABELS,
    LABEL_NAMES,
    compute_scores,
    make_documents,
    make_multilabel_data,
)

pl = pytest.importorskip("polars")


def compute_expected_entries(model, X, min_labels, max_labels):
    """Return `(row, column, score)` per selected label, from the dense outputs."""
    scores = compute_scores(model, X)
    ranking_keys = (
        model.decision_function(X) if hasattr(model, "decision_function") else scores
    )
    entries = []
    for row, indicator in enumerate(model.predict(X).tolist()):
        order = np.argsort(-ranking_keys[row], kind="stable").tolist()
        n_missing = max(0, min_labels - sum(indicator))
        padding = [j for j in order if not indicator[j]][:n_missing]
        selected_indices = [j for j in order if indicator[j] or j in padding][
            :max_labels
        ]
        entries += [(row, j, scores[row, j]) for j in selected_indices]
    return entries


def assert_all_formats_match(model, X, min_labels, max_labels):
    expected = compute_expected_entries(model, X, min_labels, max_labels)
    names = getattr(model, "label_names_", model.classes_).tolist()
    records = [(row, names[j], score) for row, j, score in expected]
    label_lists, pandas_frame, polars_frame, matrix = (
        ovx.predict_labels(model, X, min_labels, max_labels, output)
        for output in ("list", "pandas", "polars", "sparse")
    )
    assert len(label_lists) == X.shape[0]
    assert [
        (i, *pair) for i, pairs in enumerate(label_lists) for pair in pairs
    ] == records
    assert list(pandas_frame) == polars_frame.columns == ["row", "label", "score"]
    assert list(pandas_frame.itertuples(index=False, name=None)) == records
    assert pandas_frame["label"].cat.categories.tolist() == names
    assert polars_frame.rows() == [(i, str(name), score) for i, name, score in records]
    assert polars_frame["label"].dtype == pl.Enum(map(str, names))
    assert (matrix.format, matrix.shape) == ("csr", (X.shape[0], len(names)))
    coo = matrix.tocoo()
    assert list(zip(coo.row, coo.col, coo.data, strict=True)) == sorted(expected)


@cache
def get_many_label_model(estimator, dtype):
    """Return a cached model with 90 labels (label 17 is constant) and its `X`."""
    X, Y = make_multilabel_data(90, 130, 30)
    X, Y[:, 17] = X.astype(dtype), 0
    return ovx.OneVsRestClassifier(estimator, fit_method="joint").fit(X, Y), X


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("threshold", [None, 0.6])
@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()], ids=repr)
def test_predict_labels_with_limits_all_formats_match(
    instruction_set, force_threads, estimator, threshold, dtype
):
    model, X = copy.deepcopy(get_many_label_model(estimator, dtype))
    model.set_params(threshold=threshold)
    force_threads(2)
    for limits in ((0, None), (0, 1), (36, 40), (3, 3), (0, 1000)):
        assert_all_formats_match(model, X, *limits)


@pytest.mark.parametrize(
    "model",
    [
        ovx.OneVsRestClassifier(GaussianNB()),
        ovx.OneVsRestClassifier(SGDClassifier("modified_huber", random_state=0)),
        ovx.OneVsRestClassifier(LinearSVC(), threshold=np.inf),
        ovx.OneVsOneClassifier(LinearSVC()),
    ],
    ids=["fallback", "hard_sigmoid", "infinite_threshold", "one_vs_one"],
)
def test_predict_labels_batch_and_single_row_all_formats_match(model):
    X, Y = make_multilabel_data()
    model.fit(X, Y, label_names=LABEL_NAMES)
    for batch in (X, X[:1], X[1:2]):
        assert_all_formats_match(model, batch, 0, 2)


@pytest.fixture(scope="module")
def quantizable_model_and_input():
    X = np.random.default_rng(0).normal(size=(300, 130))
    Y = np.eye(300, dtype=int) | np.eye(300, k=1, dtype=int)
    model = ovx.OneVsRestClassifier(LogisticRegression(), fit_method="joint")
    return model.fit(X, Y), X


def test_predict_labels_quantized_product_reports_exact_scores(
    instruction_set, created_kernels, quantizable_model_and_input
):
    model, X = copy.deepcopy(quantizable_model_and_input)
    expected = compute_expected_entries(model, X, 0, None)
    created_kernels.clear()
    frame = ovx.predict_labels(model, X, output="pandas")
    assert list(frame.itertuples(index=False, name=None)) == expected != []
    is_quantized = bool(created_kernels["QuantizedLinearStage"])
    assert is_quantized == get_kernel_module(X.dtype).supports_quantization


def test_predict_labels_document_iterator_returns_single_frame():
    documents, y = make_documents(40_000)
    classifier = ovx.OneVsRestClassifier(LogisticRegression())
    pipeline = make_pipeline(TfidfVectorizer(), classifier)
    pipeline.fit(documents[:99], np.c_[y < 2, y % 2][:99])
    actual = ovx.predict_labels(ovx.compile(pipeline), iter(documents), output="pandas")
    expected = ovx.predict_labels(pipeline, documents, output="pandas")
    pd.testing.assert_frame_equal(actual, expected)


def test_predict_labels_duplicate_names_share_one_category():
    X, Y = make_multilabel_data(3)
    model = ovx.OneVsRestClassifier(LinearSVC())
    model.fit(X, pd.DataFrame(Y, columns=list("aba")))
    expected = [name for row in ovx.predict_labels(model, X) for name, _ in row]
    for output in ("pandas", "polars"):
        frame = ovx.predict_labels(model, X, output=output)
        assert frame["label"].to_list() == expected


def test_predict_labels_sparse_output_tunes_same_thresholds_as_dense():
    X, Y = make_multilabel_data()
    model = ovx.OneVsRestClassifier(LinearSVC(), threshold=-1.0).fit(X, Y)
    scores = ovx.predict_labels(model, X, output="sparse")
    assert scores.nnz < 0.8 * Y.size
    assert_array_equal(
        ovx.tune_thresholds(sp.csr_array(Y), scores),
        ovx.tune_thresholds(Y, model.decision_function(X)),
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "arrow"}, "output must be one of"),
        ({"max_labels": 0}, "at least 1"),
        ({"max_labels": 1.5}, "an integer"),
        ({"min_labels": 3, "max_labels": 2}, "at least min_labels"),
    ],
)
def test_predict_labels_invalid_options_raise(options, message):
    X, Y = make_multilabel_data()
    model = ovx.OneVsRestClassifier(LinearSVC()).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        ovx.predict_labels(model, X, **options)
