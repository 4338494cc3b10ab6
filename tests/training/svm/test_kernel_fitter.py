"""The joint fit of SVC matches `fit_method="each"` for every kernel source."""

import threading
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, NuSVC

from ovx import (
    ConstantModel,
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from ovx._training.svm import gram_matrix, kernel_fitter
from ovx._training.svm.gram_strategy import GramStrategy
from tests.helpers import (
    make_multiclass_data,
    make_multilabel_data,
    make_seeded_classifier,
)
from tests.training.svm.helpers import (
    TOL,
    assert_joint_fit_matches,
    assert_same_estimators,
    make_sparse_data,
)

parametrize_source = pytest.mark.parametrize(
    ("meta_estimator", "source"),
    [
        (OneVsRestClassifier, "shared"),
        (OneVsOneClassifier, "shared"),
        (OneVsOneClassifier, "per_problem"),
        (OneVsRestClassifier, "libsvm"),
    ],
)
parametrize_data = pytest.mark.parametrize(
    "data",
    [make_multiclass_data(3, 120), make_sparse_data(120, 3)],
    ids=["dense", "sparse"],
)
parametrize_meta_estimator = pytest.mark.parametrize(
    "meta_estimator", [OneVsRestClassifier, OneVsOneClassifier]
)


@pytest.fixture
def force_source(monkeypatch):
    """Return a function that forces the kernel source and a small tile size."""

    def set_source(source):
        strategy = GramStrategy(source, "threads")
        monkeypatch.setattr(gram_matrix, "TILE_SIZE", 48)
        monkeypatch.setattr(kernel_fitter, "select_gram_strategy", lambda *_: strategy)

    return set_source


@parametrize_source
@parametrize_data
@pytest.mark.parametrize(
    "estimator",
    [
        SVC(tol=TOL),
        SVC(gamma="auto", C=3, class_weight="balanced", tol=TOL),
        SVC(kernel="linear", C=0.1, tol=TOL),
        SVC(kernel="poly", degree=5, coef0=0.5, tol=TOL),
        SVC(kernel="sigmoid", gamma=0.01, coef0=-0.2, tol=TOL),
        NuSVC(nu=0.3, tol=TOL),
    ],
    ids=["rbf", "balanced", "linear", "poly", "sigmoid", "nu"],
)
def test_joint_fit_any_kernel_matches_clone_fit(
    force_source, estimator, data, meta_estimator, source
):
    force_source(source)
    assert_joint_fit_matches(meta_estimator(estimator), *data)


@parametrize_source
@parametrize_data
def test_joint_fit_zero_weight_rows_match_clone_fit(
    force_source, data, meta_estimator, source
):
    force_source(source)
    weights = np.random.default_rng(0).integers(3, size=120)
    model = meta_estimator(SVC(tol=TOL), class_weight={0: 2.5})
    assert_joint_fit_matches(model, *data, sample_weight=weights)


def test_joint_fit_output_codes_match_clone_fit(force_source):
    force_source("shared")
    model = make_seeded_classifier(OutputCodeClassifier, SVC(tol=TOL))
    assert_joint_fit_matches(model, *make_multiclass_data(4, 120))


def test_joint_fit_label_pairs_match_clone_fit(force_source):
    force_source("shared")
    assert_joint_fit_matches(OneVsOneClassifier(SVC(tol=TOL)), *make_multilabel_data(3))


def test_joint_fit_constant_and_added_labels_match_clone_fit():
    X, Y = make_multilabel_data(4)
    Y[:, 2] = 0
    reference = OneVsRestClassifier(SVC(tol=TOL))
    with pytest.warns(UserWarning, match="Label not 2"):
        model = assert_joint_fit_matches(reference, X, Y)
    assert isinstance(model.estimators_[2], ConstantModel)
    assert_same_estimators(
        *(m.add_label(X[:90], X[:90, 0] > 0) for m in (model, reference))
    )


def to_dataframe(X):
    return pytest.importorskip("pandas").DataFrame(X).add_prefix("x")


@parametrize_meta_estimator
@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.int64,
        np.asfortranarray,
        np.ndarray.tolist,
        to_dataframe,
        sp.coo_array,
    ],
)
def test_joint_fit_any_container_matches_clone_fit(
    force_source, convert, meta_estimator
):
    force_source("shared")
    X, y = make_multiclass_data(3, 100)
    assert_joint_fit_matches(meta_estimator(SVC(tol=TOL)), convert(10 * X), y)


def test_joint_fit_noncanonical_csr_matches_canonical_and_is_unchanged(force_source):
    force_source("shared")
    X, y = make_sparse_data()
    coo = X.tocoo()
    order = np.lexsort((-np.tile(coo.col, 2), np.tile(coo.row, 2)))
    data, indices = np.tile(X.data / 2, 2)[order], np.tile(X.indices, 2)[order]
    X_noncanonical = sp.csr_matrix((data, indices, 2 * X.indptr), X.shape, copy=True)
    model = OneVsRestClassifier(SVC(tol=TOL), fit_method="joint").fit(X_noncanonical, y)
    assert_same_estimators(model, OneVsRestClassifier(SVC(tol=TOL)).fit(X, y))
    assert_array_equal(X_noncanonical.indices, indices)


def test_joint_fit_large_offset_or_outlier_causes_no_cancellation(force_source):
    force_source("shared")
    X, y = make_multiclass_data(3, 100)
    estimator = SVC(gamma=0.1, tol=TOL)
    model = OneVsRestClassifier(estimator, fit_method="joint").fit(X + 1e8, y)
    reference = OneVsRestClassifier(estimator).fit(X, y)
    for actual, expected in zip(model.estimators_, reference.estimators_, strict=True):
        assert_allclose(actual.dual_coef_, expected.dual_coef_, atol=1e-5)
    X[0] = 1e12  # Mean centering would move all other rows far from 0.
    assert_joint_fit_matches(reference, X, y)


@parametrize_meta_estimator
def test_joint_fit_precomputed_or_callable_kernel_matches_clone_fit(meta_estimator):
    X, y = make_multiclass_data(4, 100)
    gram = np.float32(X @ X.T)
    assert_joint_fit_matches(meta_estimator(SVC(kernel="precomputed")), gram, y)
    assert_joint_fit_matches(meta_estimator(SVC(kernel=rbf_kernel)), X, y)


def test_joint_fit_callable_kernel_is_called_once():
    shapes = []

    def compute_kernel(A, B):
        shapes.append((len(A), len(B)))
        return A @ B.T

    model = OneVsRestClassifier(SVC(kernel=compute_kernel), fit_method="joint")
    model.fit(*make_multiclass_data(4, 100))
    assert shapes.count((100, 100)) == 1


def test_joint_fit_any_n_jobs_gives_same_scores(force_source):
    force_source("shared")
    X, y = make_sparse_data()
    serial_model, parallel_model = (
        OneVsRestClassifier(SVC(), fit_method="joint", n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 2)
    )
    assert_array_equal(
        parallel_model.decision_function(X), serial_model.decision_function(X)
    )


def test_joint_fit_on_threads_reports_warnings_and_progress(force_source, capsys):
    force_source("shared")
    model = OneVsRestClassifier(SVC(max_iter=2), fit_method="joint", verbose=1)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        filters = list(warnings.filters)
        model.fit(*make_multiclass_data())
        assert warnings.filters == filters
    assert "5/5" in capsys.readouterr().err


def test_joint_fit_interrupt_stops_early_and_keeps_model(force_source, monkeypatch):
    force_source("shared")
    X, Y = make_multilabel_data(60)
    model = OneVsRestClassifier(SVC(), fit_method="joint").fit(X, Y[:, :3])
    expected, original_fit, started_estimators = model.decision_function(X), SVC.fit, []

    def fit_or_interrupt(self, *args):
        started_estimators.append(self)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        return original_fit(self, *args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SVC, "fit", fit_or_interrupt)
        model.fit(-X, Y)
    assert len(started_estimators) < 60
    assert_array_equal(model.decision_function(X), expected)


@pytest.mark.parametrize(
    ("estimator", "scale", "message"),
    [
        (SGDClassifier(), 1, "SVC and NuSVC"),
        (type("SVC", (SVC,), {"__module__": "my"})(), 1, "my.SVC"),
        (SVC(kernel="cubic"), 1, "'kernel' parameter"),
        (SVC(), np.nan, "contains NaN"),
        (SVC(kernel="poly", gamma=1, degree=9), 1e30, "not finite"),
        (NuSVC(nu=0.9), 1, "nu is infeasible"),
    ],
)
def test_joint_fit_invalid_estimator_or_input_raises(estimator, scale, message):
    X, y = make_multiclass_data()
    with pytest.raises(ValueError, match=message):
        OneVsRestClassifier(estimator, fit_method="joint").fit(scale * X, y)
