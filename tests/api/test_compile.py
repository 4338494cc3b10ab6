"""Tests of `ovx.compile`, which returns an immutable snapshot of a fitted model."""

import copy
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, multiclass
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import ovx
from tests.helpers import (
    LABEL_NAMES,
    RESPONSE_METHODS,
    assert_same_predictions,
    compute_outputs,
    compute_scores,
    make_multiclass_data,
    make_multilabel_data,
    make_seeded_classifier,
)
from tests.internals import get_response_methods

X, y = make_multiclass_data(4, 120)
y = np.array(list("wxyz"))[y]
X_FRAME = pd.DataFrame(X, columns=list("abcdefg"))
Y_FRAME = pd.DataFrame(make_multilabel_data(n_rows=120)[1], columns=LABEL_NAMES)


class ReversedPredictClassifier(ovx.OneVsRestClassifier):
    def predict(self, X):
        return super().predict(X)[::-1]


class NegatedSklearnClassifier(multiclass.OneVsRestClassifier):
    def decision_function(self, X):
        return -super().decision_function(X)


class OverriddenFitClassifier(ovx.OneVsRestClassifier):
    def fit(self, X, y):
        return super().fit(X, y)


class OverriddenPredictPipeline(Pipeline):
    def predict(self, X):
        return super().predict(2 * X)


LOGISTIC_REGRESSION = LogisticRegression()
ONE_VS_REST = ovx.OneVsRestClassifier(LOGISTIC_REGRESSION)
# Each value holds a model, its expected path and a substring of the fallback reason.
MODELS = {
    "ovr": (ONE_VS_REST, "linear", None),
    "ovo": (ovx.OneVsOneClassifier(SVC()), "kernel", None),
    "coupling": (
        ovx.OneVsOneClassifier(LOGISTIC_REGRESSION, combine="coupling"),
        "linear",
        None,
    ),
    "output_code": (
        make_seeded_classifier(ovx.OutputCodeClassifier, RidgeClassifier()),
        "linear",
        None,
    ),
    "fallback": (ovx.OneVsRestClassifier(GaussianNB()), "generic", "GaussianNB is not"),
    "regressors": (ovx.OneVsRestClassifier(LinearRegression()), "linear", None),
    "sklearn_ovr": (
        multiclass.OneVsRestClassifier(LOGISTIC_REGRESSION),
        "linear",
        None,
    ),
    "sklearn_ovo": (multiclass.OneVsOneClassifier(LOGISTIC_REGRESSION), "linear", None),
    "sklearn_output_code": (
        make_seeded_classifier(multiclass.OutputCodeClassifier, SVC()),
        "kernel",
        None,
    ),
    "sklearn_fallback": (multiclass.OneVsRestClassifier(GaussianNB()), "generic", "NB"),
    "overridden_fit": (OverriddenFitClassifier(LOGISTIC_REGRESSION), "linear", None),
    "overridden_predict": (
        ReversedPredictClassifier(LOGISTIC_REGRESSION),
        "generic",
        "ReversedPredictClassifier has custom prediction methods",
    ),
    "sklearn_subclass": (
        NegatedSklearnClassifier(LOGISTIC_REGRESSION),
        "generic",
        "custom",
    ),
    "unsupported": (QuadraticDiscriminantAnalysis(), "generic", "Analysis is not"),
    "softmax": (LOGISTIC_REGRESSION, "linear", None),
    "libsvm": (SVC(), "kernel", None),
}
parametrize_models = pytest.mark.parametrize("name", MODELS)


def make_model(name):
    return clone(MODELS[name][0])


def make_pca_pipeline(name):
    return make_pipeline(
        StandardScaler(), "passthrough", KernelPCA(5), make_model(name)
    )


def fit_search(model):
    return GridSearchCV(model, {}, cv=[(np.arange(60), np.arange(60, 120))]).fit(X, y)


@cache
def get_fitted_model(name, nesting="none"):
    """Return a fitted model that is shared between tests and must not be modified."""
    if nesting == "none":
        return make_model(name).fit(X, y)
    if nesting == "pipeline":
        return make_pca_pipeline(name).fit(X, y)
    if nesting == "search":
        return fit_search(make_model(name))
    pipeline = make_pipeline(KernelPCA(5), make_pipeline(make_model(name)))
    return FrozenEstimator(fit_search(pipeline))


@parametrize_models
@pytest.mark.parametrize("nesting", ["none", "pipeline", "search", "frozen_search"])
def test_compile_nested_model_has_same_methods_and_outputs(name, nesting):
    _, path, reason = MODELS[name]
    model = get_fitted_model(name, nesting)
    predictor = ovx.compile(model)
    assert type(predictor) is ovx.Predictor
    for method in RESPONSE_METHODS:
        assert hasattr(predictor, method) == hasattr(model, method)
        assert (method in dir(predictor)) == hasattr(model, method)
    assert not hasattr(predictor, "fit") and not hasattr(predictor, "label_names_")
    assert_array_equal(predictor.classes_, model.classes_)
    for batch in (X[:1], X[1:2], X, X[:3].tolist()):
        assert_same_predictions(predictor, model, batch)
    description = ovx.describe(predictor)
    assert description.path == path
    assert reason in description.reason if reason else description.reason is None
    has_python_step = nesting in ("pipeline", "frozen_search")
    assert ("runs in Python" in description) == has_python_step


def test_compile_overridden_pipeline_or_instance_method_is_used():
    steps = [("scale", StandardScaler()), ("classify", make_model("ovr"))]
    pipeline = OverriddenPredictPipeline(steps).fit(X + 3, y)
    patched_model = make_model("ovr").fit(X, y)
    patched_model.predict = lambda X: np.full(len(X), "z")
    for model in (pipeline, patched_model):
        assert_same_predictions(ovx.compile(model), model, X)


def get_predict_error(model, X):
    with pytest.raises((ValueError, TypeError)) as error_info:
        model.predict(X)
    return error_info.type, str(error_info.value)


@parametrize_models
def test_predictor_invalid_input_raises_same_error_as_model(name):
    model = get_fitted_model(name)
    predictor = ovx.compile(model)
    wrong_shape_inputs = X[:, 1:], X[:0], X[0], X[:, :, None]
    for X_invalid in (*wrong_shape_inputs, X * np.nan, X + 1j, [["a"] * 7]):
        actual_type, actual_message = get_predict_error(predictor, X_invalid)
        expected_type, expected_message = get_predict_error(model, X_invalid)
        assert actual_type is expected_type
        # Non-ovx estimators raise different messages for some errors.
        if type(model).__module__ == "ovx":
            assert actual_message == expected_message


@parametrize_models
def test_predictor_feature_name_mismatch_warns_or_raises(name):
    named_predictor = ovx.compile(make_model(name).fit(X_FRAME, y))
    unnamed_predictor = ovx.compile(get_fitted_model(name))
    assert_array_equal(named_predictor.predict(X_FRAME), unnamed_predictor.predict(X))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        named_predictor.predict(X)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        unnamed_predictor.predict(X_FRAME)
    with pytest.raises(ValueError, match="same order"):
        named_predictor.predict(X_FRAME[list("gfedcba")])


@parametrize_models
def test_predictor_dask_input_returns_lazy_array(name):
    da = pytest.importorskip("dask.array")
    predictor = ovx.compile(get_fitted_model(name, "pipeline"))
    X_dask = da.from_array(X, chunks=(120, 4))
    for method, expected in compute_outputs(predictor, X).items():
        actual = getattr(predictor, method)(X_dask)
        assert isinstance(actual, da.Array)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(actual.compute(scheduler="sync"), expected)


@pytest.mark.parametrize(
    "name", ["ovr", "ovo", "fallback", "sklearn_ovr", "unsupported"]
)
def test_predictor_multiclass_supports_top_k_and_sklearn_scorers(name):
    model = get_fitted_model(name, "pipeline")
    predictor = ovx.compile(model)
    labels, scores = ovx.predict_top_k(predictor, X, 2)
    all_scores = compute_scores(model, X)
    assert_array_equal(labels, model.classes_[np.argsort(-all_scores)[:, :2]])
    assert_allclose(scores, -np.sort(-all_scores)[:, :2])
    metrics = ["accuracy", "f1_macro", "top_k_accuracy"]
    metrics += ["neg_log_loss", "roc_auc_ovr"] * hasattr(model, "predict_proba")
    for scorer in map(get_scorer, metrics):
        assert_allclose(scorer(predictor, X, y), scorer(model, X, y))


@pytest.mark.parametrize("name", ["ovr", "ovo", "sklearn_ovr", "unsupported"])
def test_predictor_binary_supports_top_k_and_sklearn_scorers(name):
    y_binary = y > "x"
    model = make_model(name).fit(X, y_binary)
    predictor = ovx.compile(model)
    labels, scores = ovx.predict_top_k(predictor, X, 2, "decision_function")
    assert_array_equal(labels[:, 0], model.predict(X))
    assert (scores[:, 0] >= scores[:, 1]).all()
    scorer = get_scorer("roc_auc")
    assert_allclose(scorer(predictor, X, y_binary), scorer(model, X, y_binary))


@pytest.mark.parametrize(
    "name", ["ovr", "ovo", "fallback", "sklearn_ovr", "overridden_predict"]
)
def test_predictor_multilabel_supports_predict_labels_and_sklearn_scorers(name):
    model = make_model(name).fit(X, Y_FRAME)
    predictor = ovx.compile(model)
    names = np.arange(5) if name == "sklearn_ovr" else np.array(LABEL_NAMES)
    if name != "sklearn_ovr":
        assert_array_equal(predictor.label_names_, names)
    assert_same_predictions(predictor, model, X)
    masks, scores = model.predict(X) == 1, compute_scores(model, X)
    label_lists = ovx.predict_labels(predictor, X)
    for pairs, mask, row in zip(label_lists, masks, scores, strict=True):
        expected = dict(zip(names[mask], row[mask], strict=True))
        assert dict(pairs) == pytest.approx(expected)
    for scorer in map(get_scorer, ["f1_micro", "average_precision"]):
        assert_allclose(scorer(predictor, X, Y_FRAME), scorer(model, X, Y_FRAME))


def overwrite_arrays(value, visited_by_id):
    """Overwrite, in place, every array that is reachable from `value`."""
    if id(value) in visited_by_id:
        return
    visited_by_id[id(value)] = value
    if isinstance(value, np.ndarray) and value.size:
        value[...] = value.flat[0]
    elif isinstance(value, list | tuple):
        for item in value:
            overwrite_arrays(item, visited_by_id)
    elif hasattr(value, "get_params"):
        children = [*vars(value).values(), getattr(value, "estimators_", ())]
        overwrite_arrays(children, visited_by_id)


@parametrize_models
@pytest.mark.parametrize("is_exposed", [False, True])
def test_predictor_model_mutated_or_refitted_keeps_outputs(name, is_exposed):
    model = make_pca_pipeline(name).fit(X, y)
    if is_exposed:
        getattr(model[-1], "estimators_", None)
    expected, predictor = compute_outputs(ovx.compile(model), X), ovx.compile(model)
    overwrite_arrays(model, {})
    np.testing.assert_equal(compute_outputs(predictor, X), expected)
    model.fit(-X[:, 1:], y > "x")
    np.testing.assert_equal(compute_outputs(predictor, X), expected)


def test_predictor_thresholds_and_label_names_mutated_keeps_outputs():
    model = make_model("ovr").set_params(threshold=np.full(5, 0.3)).fit(X, Y_FRAME)
    expected, predictor = ovx.predict_labels(model, X), ovx.compile(model)
    model.threshold[:], model.label_names_[:] = 1, list("vwxyz")
    assert ovx.predict_labels(predictor, X) == expected


def test_compile_sklearn_model_is_not_modified():
    model = make_model("sklearn_ovr").fit(X, y)
    original_state = pickle.dumps(model)
    ovx.compile(model).predict(X)
    assert pickle.dumps(model) == original_state


def test_predictor_mutation_raises():
    predictor = ovx.compile(make_model("ovr").fit(X, Y_FRAME))
    for attribute in ("classes_", "label_names_", "predict", "new_attribute"):
        with pytest.raises(AttributeError):
            setattr(predictor, attribute, None)
    with pytest.raises(AttributeError):
        del predictor.classes_
    for instance in (predictor, copy.copy(predictor), copy.deepcopy(predictor)):
        for labels in (instance.classes_, instance.label_names_):
            with pytest.raises(ValueError, match="read-only"):
                labels[0] = 1
    assert ovx.compile(predictor) is predictor


@pytest.mark.parametrize("position", ["before", "inside"])
def test_predictor_in_place_transformer_does_not_modify_input(position):
    transformers = [StandardScaler(copy=False), KernelPCA(5)]
    model = make_pipeline(*transformers, make_model("ovr"))
    if position == "inside":
        model = ovx.OneVsRestClassifier(
            make_pipeline(*transformers, LOGISTIC_REGRESSION)
        )
    X_copy = X.copy()
    ovx.compile(model.fit(X.copy(), y)).predict(X_copy)
    assert_array_equal(X_copy, X)


@pytest.mark.parametrize("name", ["ovr", "ovo", "fallback"])
def test_predictor_concurrent_calls_return_correct_scores(name):
    model = get_fitted_model(name)
    predictor, barrier = ovx.compile(model), threading.Barrier(4)
    method = get_response_methods(predictor)[-1]
    expected = getattr(model, method)(X)

    def check_random_batches(seed):
        barrier.wait()
        for indices in np.random.default_rng(seed).integers(120, size=(100, 40)):
            actual = getattr(predictor, method)(X[indices])
            assert_allclose(actual, expected[indices], atol=1e-12)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_random_batches, range(4)))


@pytest.mark.parametrize("name", ["ovr", "sklearn_ovr"])
def test_predictor_sparse_target_returns_sparse_predictions(name):
    model = make_model(name).fit(X, sp.csr_matrix(Y_FRAME))
    assert_same_predictions(ovx.compile(model), model, X)


@parametrize_models
def test_compile_unfitted_model_raises(name):
    model = make_model(name)
    for estimator in (model, make_pipeline(PCA(), model), GridSearchCV(model, {})):
        with pytest.raises(NotFittedError):
            ovx.compile(estimator)


@pytest.mark.parametrize("model", [None, LinearRegression().fit(X, X[:, 0])], ids=repr)
def test_compile_non_classifier_raises(model):
    with pytest.raises(TypeError, match="fitted classifier"):
        ovx.compile(model)


def test_predictor_dir_and_signature_show_no_internals():
    predictor = ovx.compile(ovx.OneVsRestClassifier(SVC()).fit(X, y))
    names = [name for name in dir(predictor) if not name.startswith("__")]
    assert names == ["classes_", "decision_function", "n_features_in_", "predict"]
    assert not inspect.signature(ovx.Predictor).parameters
    with pytest.raises(TypeError, match=r"ovx\.compile"):
        ovx.Predictor()
