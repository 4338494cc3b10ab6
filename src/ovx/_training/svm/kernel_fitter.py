"""Fitting `SVC` and `NuSVC` on precomputed kernel values."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import clone, config_context
from sklearn.utils import check_array

from ovx._inputs.array import to_canonical_csr, to_dense
from ovx._training import backends
from ovx._training.clone_fitter import CloneFitter
from ovx._training.fit_params import Kwargs
from ovx._training.svm.gram_matrix import (
    apply_kernel,
    compute_gram_matrix,
    resolve_gamma,
)
from ovx._training.svm.gram_strategy import KernelSource, select_gram_strategy
from ovx._training.svm.support_indices import get_support_indices
from ovx._utils.constant_model import infer_feature_attributes
from ovx._utils.estimator_side_effects import lock_random_state
from ovx._utils.thread_limits import get_max_threads, limit_blas_threads


def _convert_for_libsvm(X: Any) -> Any:
    """Apply the conversion of `SVC.fit` to `X` once, for all problems."""
    X = check_array(X, accept_sparse="csr", dtype=np.float64, order="C", input_name="X")
    if sp.issparse(X):
        X = to_canonical_csr(X)
        # This constructor downcasts the indices to int32 if they fit.
        X = sp.csr_matrix((X.data, X.indices, X.indptr), X.shape)
    return X


class KernelSVMFitter(CloneFitter):
    """Fits each clone on precomputed kernel values, and then restores its kernel."""

    def __post_init__(self) -> None:
        self.estimator._validate_params()
        X = self.X
        self.X = X if callable(self.estimator.kernel) else _convert_for_libsvm(X)
        super().__post_init__()
        self.feature_attributes = infer_feature_attributes(X)
        self.source: KernelSource = "libsvm"
        self.shared_matrix: Any = None
        self.shared_gamma: float | None = None  # set if every problem has all rows
        self.sparse_class: Any = None  # the class of a sparse `support_vectors_`

    def fit_all(self, callback: backends.BatchCallback) -> None:
        """Fit all problems on all cores, or on the active Dask cluster."""
        n_problems, n_threads = len(self.problems), get_max_threads(self.n_jobs)
        client = backends.get_dask_client() if self.n_jobs != 1 else None
        # Every fit seeds libsvm's random state, which another thread may be using.
        with lock_random_state(True):
            with limit_blas_threads():
                n_workers = max(1, len(client.nthreads())) if client else 1
                strategy = select_gram_strategy(self, n_workers)
            self.source = strategy.source
            if not client:
                self._build_caches(n_threads)
                if strategy.backend == "threads":
                    self.requires_lock = False  # these fits draw no random numbers
                    batches = backends.split_into_batches(n_problems, 1)
                    # Input validation replaces the global warning filters, and
                    # concurrent threads can restore them in the wrong order.
                    with limit_blas_threads(), warnings.catch_warnings():
                        backends.run_on_threads(self, batches, n_threads, callback)
                    return
        if client:
            n_jobs = self.n_jobs or -1
        else:
            n_jobs = n_threads if strategy.backend == "processes" else 1
        backends.run_job(self, n_problems, n_jobs, callback)

    def _build_caches(self, n_threads: int) -> None:
        """Compute the attributes that the problems share, unless they are cached."""
        svm = self.estimator
        if sp.issparse(self.X) and self.source != "libsvm" and not self.sparse_class:
            # The sparse class depends on scikit-learn's version and configuration.
            probe = type(svm)(random_state=0).fit(sp.csr_matrix(np.eye(2)), [0, 1])
            self.sparse_class = type(probe.support_vectors_)
        if self.source != "shared" or self.shared_matrix is not None:
            return
        if callable(svm.kernel):
            X = self._select_X(None)
            matrix = to_dense(clone(svm).kernel(X, X))
            self.shared_matrix = np.asarray(matrix, np.float64, order="C")
            return
        transform_tile = None
        if not self.problems.has_row_subsets:  # Row subsets can differ in gamma.
            self.shared_gamma = gamma = resolve_gamma(svm, self.X)
            transform_tile = partial(apply_kernel, svm, gamma)
        with limit_blas_threads():
            self.shared_matrix = compute_gram_matrix(
                self.X, svm.kernel == "rbf", transform_tile, n_threads
            )

    def _fit_clone(
        self, rows: np.ndarray | None, X: Any, y: np.ndarray, kwargs: Kwargs
    ) -> Any:
        if self.source == "libsvm":
            return super()._fit_clone(rows, X, y, kwargs)
        self._build_caches(n_threads=1)  # A Dask worker builds its caches lazily.
        model = clone(self.estimator)
        kernel = model.kernel
        if callable(kernel):
            model.kernel = lambda *_: self.shared_matrix
            self._fit_model(model, X, y, kwargs)
        else:
            values, gamma = self._compute_kernel_values(rows, X)
            model.kernel = "precomputed"
            with config_context(assume_finite=True):
                model.fit(values, y, **kwargs)
            model._gamma = gamma
            self._restore_support_vectors(model, X, kwargs.get("sample_weight"))
        model.kernel = kernel
        return model

    def _compute_kernel_values(
        self, rows: np.ndarray | None, X: Any
    ) -> tuple[np.ndarray, float | None]:
        """Return the kernel matrix and gamma of `X`, which is `self.X[rows]`."""
        svm, gram = self.estimator, self.shared_matrix
        if not self.problems.has_row_subsets:
            return gram, self.shared_gamma
        if self.source == "per_problem":
            values = compute_gram_matrix(X, svm.kernel == "rbf")
        else:
            values = gram.copy() if rows is None else gram[rows[:, None], rows]
        apply_kernel(svm, gamma := resolve_gamma(svm, X), values)
        return values, gamma

    def _restore_support_vectors(self, model: Any, X: Any, sample_weight: Any) -> None:
        """Set the attributes of `model` that a fit on `X` itself would have set."""
        support = get_support_indices(model, sample_weight)
        model.support_vectors_, model.shape_fit_ = X[support], X.shape
        model.n_features_in_ = X.shape[1]
        if sp.issparse(X):
            model._sparse, n_support = True, len(support)
            model.support_vectors_ = self.sparse_class(model.support_vectors_)
            for name in "dual_coef_", "_dual_coef_":
                arrays = getattr(model, name)[0], np.arange(n_support), [0, n_support]
                setattr(model, name, self.sparse_class(arrays, (1, n_support)))
