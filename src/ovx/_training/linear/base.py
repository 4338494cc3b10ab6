"""The base class of the linear fitters, which return standard scikit-learn models."""

import inspect
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn import clone, config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import LinearSVC
from sklearn.utils import check_array, compute_class_weight

from ovx._inputs.array import to_canonical_csr
from ovx._kernels.dispatch import FLOAT64
from ovx._training import backends
from ovx._training.base_fitter import BaseFitter
from ovx._training.linear.objective import build_objective, make_unsupported_error
from ovx._utils.constant_model import infer_feature_attributes
from ovx._utils.sklearn_compat import check_sample_weight
from ovx._utils.thread_limits import get_max_threads, limit_blas_threads
from ovx._utils.warning_filters import suppress_warnings

FitResult = tuple[Any, bool]  # a model, and whether its solver converged

_CLASS_WEIGHT_USES_SAMPLE_WEIGHT = (
    "sample_weight" in inspect.signature(compute_class_weight).parameters
)


class BaseLinearFitter(BaseFitter):
    """Minimizes the objective of `estimator` for blocks of problems."""

    fit_method: ClassVar[str]
    display_name: ClassVar[str]  # the subject of the convergence warning
    block_size: int

    def __post_init__(self) -> None:
        X, params = self.X, self.params
        self.objective = build_objective(self.estimator, self.fit_method)
        if names := sorted(params.base_kwargs.keys() - {"sample_weight"}):
            raise make_unsupported_error(self.fit_method, f"the fit parameters {names}")
        self.feature_attributes = infer_feature_attributes(X)
        self.X = check_array(
            X, accept_sparse="csr", dtype=[FLOAT64, np.float32], input_name="X"
        )
        if sp.issparse(self.X):
            self.X = to_canonical_csr(self.X)
        self.sample_weight = check_sample_weight(
            params.base_kwargs.get("sample_weight"), self.X, dtype=FLOAT64
        )
        if (minimum := self.sample_weight.min()) < 0:
            feature = f"negative sample weights (sample_weight contains {minimum:g})"
            raise make_unsupported_error(self.fit_method, feature)

    @abstractmethod
    def _build_caches(self) -> None:
        """Compute the cached properties that threads share, before they start."""

    @abstractmethod
    def __call__(self, batch: Sequence[int]) -> list[FitResult]: ...

    def __getstate__(self) -> dict[str, Any]:
        """Omit the caches that hold kernel objects. Each worker rebuilds them."""
        caches = "full_design", "mining_index"
        return {name: value for name, value in vars(self).items() if name not in caches}

    def fit_all(self, callback: backends.BatchCallback) -> None:
        """Solve all blocks on threads or on Dask, passing the models to `callback`."""
        n_problems = len(self.problems)
        blocks = backends.split_into_batches(n_problems, self.block_size)
        _ = self.template  # Cache the template before threads or workers start.
        failed_indices: list[int] = []

        def store_results(block: range, results: list[FitResult]) -> None:
            for index, (_, is_converged) in zip(block, results, strict=True):
                if not is_converged:
                    failed_indices.append(index)
            callback(block, [model for model, _ in results])

        if client := backends.get_dask_client():
            backends.run_on_dask(client, self, blocks, store_results)
        else:
            n_threads = get_max_threads(self.n_jobs)
            with limit_blas_threads():
                self._build_caches()
                backends.run_on_threads(self, blocks, n_threads, store_results)
        if failed_indices:
            warnings.warn(
                f"{self.display_name} did not converge on {len(failed_indices)} of "
                f"{n_problems} problems, such as "
                f"{self.problems.get_name(min(failed_indices))}. Increase "
                f"max_iter={self.objective.max_iter}, or scale X.",
                ConvergenceWarning,
                stacklevel=2,
            )

    @cached_property
    def template(self) -> Any:
        """A clone fitted on a 2x1 matrix, which defines the fitted attribute types."""
        X = np.array([[0], [1]], self.X.dtype)
        X = sp.csr_array(X) if sp.issparse(self.X) else X
        model, overrides = clone(self.estimator), {"class_weight": None, "max_iter": 1}
        vars(model).update(overrides)
        config = config_context(assume_finite=True, skip_parameter_validation=True)
        with config, limit_blas_threads(), suppress_warnings(ConvergenceWarning):
            model.fit(X, self.problems.targets)
        vars(model).update({name: getattr(self.estimator, name) for name in overrides})
        vars(model).update(self.feature_attributes, n_features_in_=self.X.shape[1])
        return model

    def _compute_class_weights(
        self, y: np.ndarray, sample_weight: np.ndarray
    ) -> tuple[float, float]:
        """Return the base estimator's (negative, positive) class weights for `y`."""
        class_weight, kwargs = self.estimator.class_weight, {}
        is_ridge = isinstance(self.estimator, RidgeClassifier)
        if _CLASS_WEIGHT_USES_SAMPLE_WEIGHT and not is_ridge:
            kwargs["sample_weight"] = sample_weight
        neg_weight, pos_weight = compute_class_weight(
            class_weight, classes=self.problems.targets, y=y, **kwargs
        )
        if min(neg_weight, pos_weight) < 0 or not 0 < neg_weight + pos_weight < np.inf:
            raise make_unsupported_error(self.fit_method, f"{class_weight=}")
        return neg_weight, pos_weight

    def _build_attributes(self, intercept: float, n_iter: int) -> dict[str, Any]:
        """Return the attributes, other than `coef_`, that differ from the template."""
        is_svm = isinstance(self.template, LinearSVC)
        attributes: dict[str, Any] = {
            "n_iter_": n_iter if is_svm else np.array([n_iter], np.int32)
        }
        if self.estimator.fit_intercept:
            attributes["intercept_"] = np.full_like(self.template.intercept_, intercept)
        return attributes

    def _build_model(
        self, columns: Any, weights: np.ndarray, attributes: dict[str, Any]
    ) -> Any:
        """Return a fitted model whose `coef_` has `weights` in `columns`."""
        model = object.__new__(type(self.template))
        vars(model).update(vars(self.template) | attributes)
        shape = *model.coef_.shape[:-1], model.n_features_in_
        model.coef_ = np.zeros(shape, model.coef_.dtype)
        model.coef_[..., columns] = weights
        return model
