"""Tests of the importers of pipelines, and of the scalers that precede a model."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import clone, multiclass
from sklearn.decomposition import KernelPCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import (
    FLOAT_DTYPES,
    IGNORE_CONVERGENCE,
    LAYOUTS,
    ReferenceOutputs,
    assert_compiles,
    assert_same_predictions,
    assert_scores_close,
    make_documents,
    make_multiclass_data,
)

pytestmark = pytest.mark.filterwarnings(IGNORE_CONVERGENCE)

X, y = make_multiclass_data(4, 210, 11)
X = X.clip(0) * np.arange(1, 12)
X[7] = 0
SPARSE_SCALERS = {
    "standard_without_mean": StandardScaler(with_mean=False),
    "identity": StandardScaler(with_mean=False, with_std=False),
    "robust_without_centering": RobustScaler(with_centering=False),
    "max_abs": MaxAbsScaler(),
    **{f"{norm}_norm": Normalizer(norm) for norm in ("l1", "l2", "max")},
    "max_abs_then_norm": make_pipeline(MaxAbsScaler(), Normalizer()),
    "norm_then_max_abs": make_pipeline(Normalizer(), MaxAbsScaler()),
}
DENSE_SCALERS = {
    "standard": StandardScaler(),
    "robust": RobustScaler(),
    "min_max": MinMaxScaler((-1, 2)),
    "min_max_clipped": MinMaxScaler(clip=True),
    "standard_then_min_max": make_pipeline(StandardScaler(), MinMaxScaler()),
}
SCALERS = SPARSE_SCALERS | DENSE_SCALERS
CLASSIFIERS = {
    "linear": LogisticRegression(max_iter=20),
    "kernel": SVC(),
    "binarizing": BernoulliNB(binarize=0.25),
    "ovo": ovx.OneVsOneClassifier(RidgeClassifier()),
    "sklearn_ovr": multiclass.OneVsRestClassifier(LogisticRegression(max_iter=20)),
}


@pytest.mark.parametrize(
    ("scaler_name", "classifier_name"),
    [
        *product(SCALERS, ["linear", "kernel", "binarizing"]),
        # These use the same linear operator, so test one scaler of each type.
        *product(
            ["max_abs", "l2_norm", "norm_then_max_abs", "standard", "min_max_clipped"],
            ["ovo", "sklearn_ovr"],
        ),
    ],
)
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_scaler_before_classifier_matches_sklearn(scaler_name, classifier_name, dtype):
    model = clone(make_pipeline(SCALERS[scaler_name], CLASSIFIERS[classifier_name]))
    path = "kernel" if classifier_name == "kernel" else "linear"
    tolerance = 1e-3 if dtype is np.float32 else 1e-9
    X_dense = X.astype(dtype)
    model.fit(X_dense[:100], y[:100])
    inputs = X_dense, np.asfortranarray(X_dense), X_dense.astype(np.int16)
    assert_compiles(model, path, *inputs, tolerance=tolerance)
    if scaler_name in SPARSE_SCALERS:
        model.fit(sp.csr_matrix(X_dense[:100]), y[:100])
        inputs = sp.csr_matrix(X_dense), LAYOUTS["unsorted CSR"](X_dense), X_dense
        assert_compiles(model, path, *inputs, tolerance=tolerance)


@cache
def get_offset_reference(scaler_name, fit_dtype):
    model = make_pipeline(clone(SCALERS[scaler_name]), SVC())
    model.fit(X.astype(fit_dtype) + 999, y)
    return ReferenceOutputs(model, X.astype(np.float32) + 999)


@pytest.mark.parametrize("scaler_name", [*DENSE_SCALERS][:4] + [*SPARSE_SCALERS][:4])
@pytest.mark.parametrize("fit_dtype", FLOAT_DTYPES)
def test_scaler_float32_input_rounds_like_sklearn(
    instruction_set, scaler_name, fit_dtype
):
    get_offset_reference(scaler_name, fit_dtype).assert_compiles("kernel")


def test_scaler_float16_input_computes_in_float32():
    model = make_pipeline(StandardScaler(), SVC()).fit(X, y)
    X_float16 = X.astype(np.float16)
    actual = ovx.compile(model).decision_function(X_float16)
    assert_scores_close(actual, model.decision_function(X_float16.astype(np.float32)))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_scaler_large_mean_keeps_precision(offset):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X + offset, y)
    assert_compiles(model, "linear", X + offset)


@pytest.mark.parametrize(
    "scaler", [StandardScaler(), MinMaxScaler(), Normalizer()], ids=repr
)
@pytest.mark.parametrize("classifier", [SVC(), LinearSVC()], ids=repr)
def test_scaler_fitted_per_class_pair_matches_sklearn(scaler, classifier):
    model = multiclass.OneVsOneClassifier(make_pipeline(scaler, classifier)).fit(X, y)
    reference = ReferenceOutputs(model, X)
    reference.assert_compiles("kernel" if type(classifier) is SVC else "linear")
    reference.assert_matches(ovx.from_sklearn(model))


@pytest.mark.parametrize(
    "scaler", [MinMaxScaler(clip=True), Normalizer("max")], ids=repr
)
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")], ids=["nan", "inf"]
)
def test_scaler_non_finite_input_raises(instruction_set, scaler, value, message):
    predictor = ovx.compile(make_pipeline(clone(scaler), LinearSVC()).fit(X, y))
    X_invalid = X.copy()
    X_invalid[100, 10] = value
    with pytest.raises(ValueError, match=message):
        predictor.predict(X_invalid)


@pytest.mark.parametrize(
    ("scaler", "error_type"),
    [
        (StandardScaler(), ValueError),
        (RobustScaler(), ValueError),  # scikit-learn silently skips the centering.
        (MinMaxScaler(), TypeError),
    ],
)
def test_scaler_with_offset_sparse_input_raises(scaler, error_type):
    predictor = ovx.compile(make_pipeline(clone(scaler), LinearSVC()).fit(X, y))
    with pytest.raises(error_type, match=r"[Ss]parse"):
        predictor.predict(sp.csr_array(X))


def test_scaler_dataframe_input_is_validated_and_not_modified():
    frame = pd.DataFrame(X).add_prefix("x")
    model = make_pipeline(Normalizer(copy=False), SVC()).fit(frame.copy(), y)
    predictor = ovx.compile(model)
    assert_array_equal(predictor.predict(frame), model.predict(frame.copy()))
    assert_array_equal(frame, X)
    with pytest.raises(ValueError, match="same order"):
        predictor.predict(frame.iloc[:, ::-1])


def test_scaler_after_other_transformer_is_compiled():
    model = make_pipeline(MaxAbsScaler(), KernelPCA(4), StandardScaler(), SVC()).fit(
        X, y
    )
    predictor = ovx.compile(model)
    description = ovx.describe(predictor)
    assert "MaxAbsScaler runs in Python" in description
    assert description.python_steps == ["MaxAbsScaler", "KernelPCA"]
    assert_same_predictions(predictor, model, X)


def test_scaler_after_vectorizer_is_compiled():
    documents, topics = make_documents()
    model = make_pipeline(TfidfVectorizer(), MaxAbsScaler(), LinearSVC())
    assert_compiles(model.fit(documents, topics), "linear", documents)


@pytest.mark.filterwarnings("ignore:The parameter 'token_pattern' will not be used")
@pytest.mark.parametrize(
    ("transformers", "path"),
    [
        ([TfidfVectorizer(stop_words="english")], "shared steps, then linear"),
        ([TfidfVectorizer(), SelectKBest(k=9)], "shared steps, then generic"),
        ([TfidfVectorizer(tokenizer=lambda text: text.split())], "generic"),
    ],
)
def test_pipeline_steps_are_shared_only_if_provably_equal(transformers, path):
    documents, topics = make_documents()
    estimator = make_pipeline(*transformers, LogisticRegression())
    model = ovx.OneVsRestClassifier(estimator).fit(documents, topics)
    assert ovx.describe(model).path == path
    assert_same_predictions(model, ovx.to_sklearn(model), documents)
    vocabulary = model.estimators_[1][0].vocabulary_
    vocabulary["w5"], vocabulary["w30"] = vocabulary["w30"], vocabulary["w5"]
    assert_same_predictions(model, ovx.to_sklearn(model), documents)
