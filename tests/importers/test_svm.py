"""Tests of the importers of `SVC` and `NuSVC`, alone and as base estimators."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, multiclass
from sklearn.svm import SVC, NuSVC

import ovx
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    IGNORE_PLATT_DEPRECATION,
    LAYOUTS,
    ReferenceOutputs,
    assert_compiles,
    assert_same_predictions,
    make_multiclass_data,
    make_multilabel_data,
)
from tests.importers.helpers import MetaEstimatorReferences
from tests.internals import disable_svm_densification

pytestmark = pytest.mark.filterwarnings(IGNORE_PLATT_DEPRECATION)


def get_expected_path(svm):
    return "linear" if svm.kernel == "linear" else "kernel"


@cache
def get_standalone_references(svm, n_classes):
    """Return the references for `svm` fitted on dense and on sparse input."""
    X, y = make_multiclass_data(n_classes, 330, 9)
    X, class_names = np.where(abs(X) > 1.5, X, 0), np.char.add("c", y.astype(str))
    dense_model = clone(svm).fit(X[:130], class_names[:130])
    sparse_model = clone(svm).fit(sp.csr_matrix(X[:130]), y[:130])
    return (
        ReferenceOutputs(dense_model, X, X.astype(np.float32), X.astype(int)),
        ReferenceOutputs(sparse_model, sp.csr_matrix(X), X),
    )


@pytest.mark.parametrize(
    "svm",
    [
        SVC(),
        SVC(break_ties=True),
        SVC(decision_function_shape="ovo", gamma=0.3),
        SVC(probability=True, random_state=0),
        NuSVC(nu=0.2, probability=True, random_state=0, break_ties=True),
        SVC(kernel="poly", coef0=1),
        SVC(kernel="sigmoid", gamma=0.02),
        SVC(kernel="linear", probability=True, random_state=0),
        SVC(kernel="linear", break_ties=True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 3, 13])
def test_svm_compiled_matches_libsvm(instruction_set, svm, n_classes):
    for reference in get_standalone_references(svm, n_classes):
        reference.assert_compiles(get_expected_path(svm))


@cache
def get_meta_estimator_references(svm, is_sparse):
    X, y = make_multiclass_data(4, n_rows=113, n_features=19)
    X = np.where(abs(X) > 1.7, X, 0)
    if is_sparse:
        X_unsorted = LAYOUTS["unsorted CSR"](X)
        return MetaEstimatorReferences(svm, sp.csr_matrix(X), y, X, X_unsorted)
    return MetaEstimatorReferences(svm, X, y, np.asfortranarray(X[:3]))


@pytest.mark.parametrize(
    "svm",
    [
        SVC(),
        SVC(gamma=0.3, C=10),
        NuSVC(nu=0.1),
        SVC(kernel="poly", degree=4, coef0=1),
        SVC(kernel="sigmoid", gamma=0.02),
        SVC(kernel="linear"),
        SVC(probability=True, random_state=0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_svm_in_meta_estimators_matches_sklearn(instruction_set, svm, is_sparse):
    get_meta_estimator_references(svm, is_sparse).assert_imports(get_expected_path(svm))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_rbf_kernel_large_offset_keeps_precision(container):
    X, y = make_multiclass_data(4)
    X[:, 0] += 1e8
    MetaEstimatorReferences(SVC(gamma=0.2), container(X), y).assert_imports("kernel")


def test_svm_fitted_on_dense_input_rejects_sparse_input():
    X, y = make_multiclass_data()
    model = ovx.OneVsOneClassifier(SVC()).fit(X, y)
    with pytest.raises(ValueError, match="sparse"):
        model.predict(sp.csr_matrix(X))


def test_svm_tied_votes_follow_break_ties():
    X, y = make_multiclass_data(6, 900, cluster_std=4)
    models = [SVC(break_ties=flag).fit(X[:90], y[:90]) for flag in (False, True)]
    predictions = [model.predict(X) for model in models]
    assert (predictions[0] != predictions[1]).any()
    for model, expected in zip(models, predictions, strict=True):
        assert_array_equal(ovx.compile(model).predict(X), expected)
        assert_array_equal(ovx.predict_top_k(model, X, 2)[0][:, 0], expected)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("break_ties", [False, True])
def test_svm_zero_decision_value_matches_libsvm(n_classes, break_ties):
    corners = 2.0 * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[:n_classes]
    model = SVC(kernel="linear", break_ties=break_ties).fit(corners, range(n_classes))
    midpoints = np.array([[1, 0], [1, 1], [0, 1], [2, 1]])
    assert_same_predictions(ovx.compile(model), model, midpoints)


def test_linear_svm_many_sparse_features_keeps_sparse_weights(monkeypatch):
    disable_svm_densification(monkeypatch)
    X = sp.random(80, 3000, 0.002, "csr", random_state=0)
    X, y = sp.hstack([X, np.arange(80)[:, None] % 7], "csr"), np.arange(80) % 4
    assert_compiles(SVC(kernel="linear").fit(X, y), "pruned linear", X)


@pytest.mark.parametrize(
    ("svm", "sample_weight"),
    [(SVC(kernel=lambda a, b: a @ b.T), None), (SVC(), np.arange(60) % 4 > 0)],
    ids=["callable_kernel", "zero_weight_class"],
)
def test_svm_unsupported_fit_falls_back(svm, sample_weight):
    X, y = make_multiclass_data(4, 60)[0], np.arange(60) % 4
    model = clone(svm).fit(X, y, sample_weight=sample_weight)
    predictor = ovx.compile(model)
    assert ovx.describe(predictor).path == "generic"
    assert_array_equal(predictor.predict(X), model.predict(X))


def test_svm_conflicting_parameters_raise_sklearn_error():
    X, y = make_multiclass_data()
    model = SVC(break_ties=True, decision_function_shape="ovo").fit(X, y)
    with pytest.raises(ValueError, match="break_ties"):
        ovx.compile(model).predict(X)


@cache
def get_platt_reference():
    X, Y = make_multilabel_data(11)
    Y[:, 3], Y[:, 7] = 0, 1
    svm = SVC(probability=True, random_state=0)
    return ReferenceOutputs(multiclass.OneVsRestClassifier(svm).fit(X, Y), 3 * X)


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
def test_platt_scaling_in_one_vs_rest_calls_no_estimator(instruction_set, record_calls):
    reference = get_platt_reference()
    model = ovx.from_sklearn(reference.model)
    assert "own predict_proba" not in ovx.describe(model)
    row_counts = record_calls(SVC, "_validate_for_predict")
    actual = model.predict_proba(reference.inputs[0])
    assert_allclose(actual, reference.outputs[0]["predict_proba"], rtol=1e-9)
    assert not row_counts
