"""Every factorization of the Hessian solves its linear system."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from ovx._training.linear import hessian_factorization
from ovx._training.linear.design_matrix import DesignMatrix
from ovx._training.linear.hessian_factorization import FactorizedHessian

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("storage", ["dense", "densified", "sparse"])
@pytest.mark.parametrize("penalty", [None, 0.0, 3.0])
@pytest.mark.parametrize("shape", [(9000, 9), (30, 70)])
@pytest.mark.parametrize("uses_qr", [False, True])
def test_solve_any_factorization_inverts_hessian(
    storage, penalty, shape, uses_qr, monkeypatch
):
    gram_ns = (1, 0) if storage == "sparse" else (0, 1)
    monkeypatch.setattr(hessian_factorization, "_estimate_gram_ns", lambda *_: gram_ns)
    if uses_qr:
        monkeypatch.setattr(hessian_factorization, "_MAX_CANCELLATION", 0)
        monkeypatch.setattr(hessian_factorization, "_MAX_WOODBURY_TRACE", 0)
    rng, (n_rows, n_features) = np.random.default_rng(0), shape
    X, hessians = rng.normal(2, size=shape), rng.integers(6, size=n_rows) / 2
    has_intercept = penalty is not None
    design_matrix = DesignMatrix(
        X if storage == "dense" else sp.csr_array(X), has_intercept
    )
    # Select the feature and intercept entries, and skip the padding.
    indices = [*range(n_features), -1][: n_features + has_intercept]
    A = np.c_[X - design_matrix.center[:n_features], np.ones(n_rows)][:, : len(indices)]
    hessian = A.T * hessians @ A + np.diag(np.arange(len(indices)) < n_features)
    hessian += (penalty or 0) * np.outer(
        design_matrix.origin[indices], design_matrix.origin[indices]
    )
    rhs = np.zeros((design_matrix.n_columns + 1, 2))
    rhs[indices] = rng.normal(size=(len(indices), 2))
    solution = FactorizedHessian(design_matrix, hessians, penalty).solve(rhs)
    assert_allclose(hessian @ solution[indices], rhs[indices], atol=1e-9)
    assert not np.delete(solution, indices, axis=0).any()
