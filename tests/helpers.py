"""Data generators, memory layouts and assertions shared by several test files."""

import pickle
from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import multiclass
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler, normalize

import ovx
from ovx import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier

META_ESTIMATORS = [OneVsRestClassifier, OneVsOneClassifier, OutputCodeClassifier]
# These implement `partial_fit` and accept multilabel targets.
INCREMENTAL_META_ESTIMATORS = META_ESTIMATORS[:2]
RESPONSE_METHODS = ("predict", "decision_function", "predict_proba")
LABEL_NAMES = ["pop", "rock", "jazz", "folk", "soul"]
X_1D = np.arange(6.0)[:, None]
Y_BINARY = np.array([0, 0, 0, 1, 1, 1])
FLOAT_DTYPES = [np.float32, np.float64]
# Sizes at the boundaries of SIMD vectors, register blocks, panels and tiles.
ROW_COUNTS = [1, 2, 7, 15, 16, 17, 95, 96, 97, 200]
CLASS_COUNTS = [3, 4, 8, 9, 16, 17, 33, 49, 64, 65, 130]
# Arguments for `pytest.mark.filterwarnings`.
IGNORE_CONSTANT_LABELS = "ignore:Labels? .* in all training examples"
IGNORE_CONVERGENCE = "ignore::sklearn.exceptions.ConvergenceWarning"
IGNORE_PLATT_DEPRECATION = (
    "ignore:.*(`probability` parameter|prob[AB]_.*) was deprecated"
)


class OverriddenPredictClassifier(LogisticRegression):
    """A classifier that ovx cannot import: `predict` uses a nonzero threshold."""

    def predict(self, X):
        return (self.decision_function(X) > 0.7).astype(int)


def make_logistic_regression(C, **params):
    """Create a `LogisticRegression`; scikit-learn 1.10 replaces `C` with `alpha`."""
    has_alpha = "alpha" in LogisticRegression().get_params()
    return LogisticRegression(**{"alpha": 1 / C} if has_alpha else {"C": C}, **params)


def make_multiclass_data(
    n_classes=5, n_rows=200, n_features=7, seed=0, cluster_std=1.5
):
    """Generate one Gaussian cluster per class."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    centers = rng.normal(size=(n_classes, n_features))
    return centers[y] + cluster_std * rng.normal(size=(n_rows, n_features)), y


def make_multilabel_data(n_labels=5, n_rows=200, n_features=7, seed=0):
    """Generate Gaussian features and an indicator matrix from a noisy linear model."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    noise = rng.normal(size=(n_rows, n_labels))
    return X, (X @ rng.normal(size=(n_features, n_labels)) + noise > 1).astype(int)


def make_sparse_topic_data(n_rows=600, n_labels=40, n_words=800, seed=0):
    """Generate unit-norm sparse rows with label-specific words and frequent words."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n_rows) % n_labels)[:, None]
    words_by_label = rng.integers(30, n_words, (n_labels, 10))
    topic_words = words_by_label[labels, rng.integers(10, size=(n_rows, 5))]
    frequent_words = (n_words ** rng.random((n_rows, 15))).astype(int) - 1
    column_indices = np.c_[topic_words, frequent_words].ravel()
    coordinates = np.arange(n_rows).repeat(20), column_indices
    X = sp.csr_matrix((np.log(column_indices + 2), coordinates), (n_rows, n_words))
    return normalize(X), sp.csr_matrix(labels == np.arange(n_labels), dtype=int)


def make_documents(n_rows=120):
    """Generate documents of four classes with overlapping vocabularies."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % 4
    word_ids = rng.integers(20, size=(n_rows, 8)) + 5 * y[:, None]
    return [" ".join(f"w{word_id}" for word_id in row) for row in word_ids.tolist()], y


def make_exact_floats(rng, *shape, dtype=np.float64):
    """Draw small multiples of 1/8: sums are exact in any order, and ties are common."""
    return (rng.integers(-8, 9, shape) / 8).astype(dtype)


def make_seeded_classifier(meta_estimator, base_estimator, **params):
    """Instantiate the class `meta_estimator`, with a fixed code book if it has one."""
    if "Code" in meta_estimator.__name__:
        params |= {"random_state": 0, "code_size": 3}
    return meta_estimator(base_estimator, **params)


def iter_ovx_and_sklearn(meta_estimator, base_estimator):
    """Yield an instance of `meta_estimator`, then one of scikit-learn's equivalent."""
    for cls in (meta_estimator, getattr(multiclass, meta_estimator.__name__)):
        yield make_seeded_classifier(cls, base_estimator)


def compute_reference_votes(model, X):
    """Compute one-vs-one vote scores by calling each estimator of `model`.

    Without `decision_function`, the confidence is the probability minus 0.5.
    """
    votes, confidence_sums = np.zeros((2, len(model.classes_), np.shape(X)[0]))
    pairs = combinations(range(len(model.classes_)), 2)
    for (i, j), estimator in zip(pairs, model.estimators_, strict=True):
        if hasattr(estimator, "decision_function"):
            confidences = estimator.decision_function(X)
        else:
            confidences = estimator.predict_proba(X)[:, 1] - 0.5
        predictions = estimator.predict(X)
        votes[j] += predictions == 1
        votes[i] += predictions == 0
        confidence_sums[j] += confidences
        confidence_sums[i] -= confidences
    return (votes + confidence_sums / (3 * (abs(confidence_sums) + 1))).T


def skip_unless_sklearn_supports_polars():
    """Skip the test if scikit-learn is too old to recognize this polars DataFrame."""
    pl = pytest.importorskip("polars")
    if not hasattr(StandardScaler().fit(pl.DataFrame({"a": [0]})), "feature_names_in_"):
        pytest.skip("the installed scikit-learn does not support the installed polars")


def to_dense(Y):
    return Y.toarray() if sp.issparse(Y) else np.asarray(Y)


def compute_scores(model, X):
    """Return `predict_proba(X)` if `model` has it, else `decision_function(X)`."""
    return (getattr(model, "predict_proba", None) or model.decision_function)(X)


def compute_outputs(model, X):
    """Return the output of each response method of `model`, by method name."""
    methods = (method for method in RESPONSE_METHODS if hasattr(model, method))
    return {method: getattr(model, method)(X) for method in methods}


def slice_outputs(outputs, row_slice):
    """Select `row_slice` from each entry of a result of `compute_outputs`."""
    return {
        method: [scores[row_slice] for scores in output]
        if type(output) is list
        else output[row_slice]
        for method, output in outputs.items()
    }


def assert_scores_close(actual, expected, tolerance=None):
    """Compare dtype, shape and values; `tolerance` is relative to the row maximum."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = tolerance or (1e-4 if expected.dtype == np.float32 else 1e-9)
    errors = abs(actual - expected)
    row_scales = abs(expected).max(axis=-1, keepdims=True)
    assert (errors <= tolerance * row_scales).all(), errors.max()


def assert_outputs_match(model, X, expected_outputs, tolerance=None):
    """Compare the outputs of `model` on `X` with a result of `compute_outputs`."""
    assert "predict" in expected_outputs
    for method, expected in expected_outputs.items():
        actual = getattr(model, method)(X)
        if method == "predict":
            assert sp.issparse(actual) == sp.issparse(expected)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert_array_equal(to_dense(actual), to_dense(expected))
            continue
        assert type(actual) is type(expected)
        if type(actual) is not list:
            actual, expected = [actual], [expected]
        for actual_scores, expected_scores in zip(actual, expected, strict=True):
            assert_scores_close(actual_scores, expected_scores, tolerance)


def assert_same_predictions(model, reference_model, X, tolerance=None):
    """Compare `model` with each response method of `reference_model` on `X`."""
    assert_outputs_match(model, X, compute_outputs(reference_model, X), tolerance)


class ReferenceOutputs:
    """A fitted `model` with its outputs on `inputs`, which several tests can share."""

    def __init__(self, model, *inputs):
        self.model, self.inputs = model, inputs
        self.outputs = [compute_outputs(model, X) for X in inputs]

    def assert_matches(self, other_model, tolerance=None):
        """Check that `other_model` returns the same outputs for all inputs."""
        for X, expected_outputs in zip(self.inputs, self.outputs, strict=True):
            assert_outputs_match(other_model, X, expected_outputs, tolerance)

    def assert_compiles(self, path, tolerance=None):
        """Check that the model compiles to `path` without a Python fallback.

        The Predictor, which is returned, must also match after a pickle round trip.
        """
        predictor = ovx.compile(self.model)
        description = ovx.describe(predictor)
        assert (description.path, description.python_steps) == (path, []), description
        for method in RESPONSE_METHODS:
            assert hasattr(predictor, method) == hasattr(self.model, method)
        np.testing.assert_equal(predictor.classes_, self.model.classes_)
        self.assert_matches(predictor, tolerance)
        loaded = pickle.loads(pickle.dumps(predictor))
        for row_slice in np.s_[:3, 3:6]:  # The second call uses the cached plan.
            expected = slice_outputs(self.outputs[0], row_slice)
            assert_outputs_match(loaded, self.inputs[0][row_slice], expected, tolerance)
        return predictor


def assert_compiles(model, path, *inputs, tolerance=None):
    """Run `ReferenceOutputs.assert_compiles` once, and return the Predictor."""
    return ReferenceOutputs(model, *inputs).assert_compiles(path, tolerance)


def _to_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def _to_unsorted_csr(X):
    X = sp.csr_matrix(X[:, ::-1])
    return sp.csr_matrix((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


def _to_csr_with_duplicates(X):
    X = sp.csr_array(X)
    csr_arrays = np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr
    return sp.csr_array(csr_arrays, X.shape)


def _to_int64_csr(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def _to_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


DENSE_LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "rows reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": _to_read_only,
    "unaligned": _to_unaligned,
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
}
LAYOUTS = DENSE_LAYOUTS | {
    "CSR": sp.csr_matrix,
    "unsorted CSR": _to_unsorted_csr,
    "CSR with duplicates": _to_csr_with_duplicates,
    "int64 CSR": _to_int64_csr,
    "CSC": sp.csc_array,
    "COO": sp.coo_matrix,
}
