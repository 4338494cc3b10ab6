"""Data and assertions for the tests of the kernel SVM fitter."""

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone

from tests.helpers import make_multiclass_data

# At this tolerance, the solution is independent of the solver's iteration order.
TOL = 1e-9


def make_sparse_data(n_rows=120, n_classes=4):
    """Return CSR data with dense, sparse and empty columns, and one empty row."""
    X, y = make_multiclass_data(n_classes, n_rows, 60)
    X *= np.random.default_rng(0).random(X.shape) < np.geomspace(0.9, 0.01, 60)
    X[:, 7] = X[3] = 0
    return sp.csr_matrix(X), y


def assert_same_attribute(actual, expected, name):
    assert type(actual) is type(expected), name
    if sp.issparse(actual):
        assert name != "support_vectors_" or actual.indices.dtype == np.int32
        actual, expected = actual.toarray(), expected.toarray()
    if not isinstance(actual, np.ndarray | float):
        assert actual == expected, name
        return
    if isinstance(actual, np.ndarray):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
        assert actual.flags.c_contiguous == expected.flags.c_contiguous, name
    if name in ("n_iter_", "_num_iter"):
        return  # Rounding can change the iteration count.
    if np.asarray(actual).dtype.kind == "f":
        assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, err_msg=name)
    else:
        assert_array_equal(actual, expected, err_msg=name)


def assert_same_estimators(model, reference):
    for actual, expected in zip(model.estimators_, reference.estimators_, strict=True):
        assert type(actual) is type(expected)
        assert vars(actual).keys() == vars(expected).keys()
        for name, value in vars(expected).items():
            assert_same_attribute(vars(actual)[name], value, name)


def assert_joint_fit_matches(reference, X, y, **kwargs):
    """Fit `reference` and a clone with `fit_method="joint"`, and return the clone."""
    model = clone(reference).set_params(fit_method="joint").fit(X, y, **kwargs)
    assert_same_estimators(model, reference.fit(X, y, **kwargs))
    assert_array_equal(model.predict(X), reference.predict(X))
    return model
