"""Fitting each problem with a clone's `fit` method, validating X only once."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import clone, config_context
from sklearn.utils import check_array, indexable

from ovx._inputs.array import copy_input, drop_empty_columns, is_noncanonical_sparse
from ovx._training import backends
from ovx._training.base_fitter import BaseFitter
from ovx._training.fit_params import Kwargs
from ovx._training.svm.support_indices import fix_support_indices, needs_support_fix
from ovx._utils.constant_model import ConstantModel, infer_feature_attributes
from ovx._utils.estimator_inspection import is_defined_in
from ovx._utils.estimator_side_effects import (
    can_mutate_input,
    lock_random_state,
    shares_random_state,
)
from ovx._utils.parameter_routing import get_zero_weight_targets, is_pairwise
from ovx._utils.sklearn_compat import select_indices
from ovx._utils.thread_limits import limit_blas_threads

# Estimators that convert X to a numeric matrix, so X is validated only once.
_NUMERIC_ESTIMATOR_NAMES = frozenset(
    "LogisticRegression RidgeClassifier SGDClassifier Perceptron MultinomialNB "
    "ComplementNB BernoulliNB GaussianNB LinearSVC SVC NuSVC DecisionTreeClassifier "
    "KNeighborsClassifier".split()
)
# The fraction of non-empty columns below which the empty columns are dropped.
_MAX_NONEMPTY_FRACTION = 0.9
_MAX_FLOAT32_MAGNITUDE = 1e38  # larger values can overflow in a float32 model


def _get_exact_sklearn_name(estimator: Any) -> str | None:
    """Return the name of the estimator's class, if scikit-learn itself defines it.

    Accelerator packages can patch their classes into scikit-learn at any time.
    """
    return type(estimator).__name__ if is_defined_in(estimator, ("sklearn",)) else None


def _is_invariant_to_empty_columns(estimator: Any) -> bool:
    """Whether an all-zero column has coefficient 0 and affects no other coefficient."""
    name = _get_exact_sklearn_name(estimator)
    penalty = getattr(estimator, "penalty", "")
    if name == "LogisticRegression":
        solver = estimator.solver
        return solver == "lbfgs" or (solver == "liblinear" and penalty == "l2")
    return name == "LinearSVC" and (penalty, estimator.multi_class) == ("l2", "ovr")


def _is_finite_in_float32(X: Any) -> bool:
    if getattr(X, "format", "csr") not in ("csr", "csc"):
        return False
    values = X.data if sp.issparse(X) else X
    magnitude = max(-float(values.min(initial=0)), values.max(initial=0))
    return bool(magnitude < _MAX_FLOAT32_MAGNITUDE)


@dataclass(eq=False, repr=False)
class CloneFitter(BaseFitter):
    """Fits a clone of `estimator` for each problem.

    With `models`, it calls `partial_fit` on a copy of each instead. A None in `models`
    denotes a problem that has no fitted model.
    """

    models: Sequence[Any] = ()

    def __post_init__(self) -> None:
        estimator, X, problems = self.estimator, self.X, self.problems
        self.feature_attributes = attributes = infer_feature_attributes(X)
        sign = problems.empty_problem_sign
        self.models = [
            ConstantModel._from_sign(sign, attributes) if model is None else model
            for model in self.models
        ]
        self.is_pairwise = is_pairwise(estimator)
        if self.is_pairwise and attributes.get("n_features_in_") != problems.n_rows:
            raise ValueError(
                "A precomputed kernel X must be a square matrix, but it has "
                f"{problems.n_rows} rows and "
                f"n_features={attributes.get('n_features_in_')}."
            )
        self.is_prevalidated = (
            _get_exact_sklearn_name(estimator) in _NUMERIC_ESTIMATOR_NAMES
            and not callable(getattr(estimator, "kernel", None))
            # `partial_fit` compares the feature names with those of the last call.
            and not (self.models and "feature_names_in_" in attributes)
        )
        if self.is_prevalidated:
            X = check_array(
                X, accept_sparse=True, ensure_all_finite=False, input_name="X"
            )
        self.X = X = indexable(X)[0] if problems.has_row_subsets else X
        self.is_finite = self.is_prevalidated and _is_finite_in_float32(X)
        self.should_copy_X = can_mutate_input(estimator) or is_noncanonical_sparse(X)
        self.should_drop_columns = (
            not self.models
            and getattr(X, "format", None) == "csr"
            and _is_invariant_to_empty_columns(estimator)
            and (
                problems.has_row_subsets
                or len(drop_empty_columns(X)[1]) < _MAX_NONEMPTY_FRACTION * X.shape[1]
            )
        )
        self.are_params_validated = False
        self.requires_lock = shares_random_state(estimator)
        self.should_fix_support = needs_support_fix(estimator)
        self.zero_weight_targets = get_zero_weight_targets(estimator)
        if set(self.zero_weight_targets) >= set(problems.targets.tolist()):
            raise ValueError(
                "The base estimator's `class_weight` is zero for both binary classes, "
                f"{problems.targets.tolist()}. At least one weight must be positive."
            )
        validation, classes = self.params.validation, self.params.weighted_classes
        self.validation = validation and validation.bind_problems(problems)
        # The same problems, with one row for each class of nonzero `class_weight`.
        self.class_problems = None
        if self.models and classes is not None:
            self.class_problems = problems.with_targets(classes)

    def fit_all(self, callback: backends.BatchCallback) -> None:
        backends.run_job(self, len(self.problems), self.n_jobs, callback)

    def __call__(self, batch: range) -> list[Any]:
        with limit_blas_threads():
            return [self._train_problem(index) for index in batch]

    def _train_problem(self, index: int) -> Any:
        rows, y = self.problems.get_problem(index)
        weights = self.problems.get_weights(index)
        weighted_y = y if weights is None else y[weights != 0]
        if (model := self._get_trivial_model(index, rows, weighted_y)) is not None:
            return model
        X, kwargs = self._select_X(rows), self.params.slice_kwargs(self.X, rows)
        if weights is not None:
            kwargs[self.params.weight_key] = weights
        with self._configure_fit(index):
            if validation := self.validation:
                kwargs |= validation.build_kwargs(index, self.estimator, X, y, kwargs)
            if self.models:
                # Updating a copy leaves the model unchanged if `partial_fit` raises.
                is_new = isinstance(model := self.models[index], ConstantModel)
                model = clone(self.estimator) if is_new else copy.deepcopy(model)
                model.partial_fit(X, y, classes=np.array((0, 1)), **kwargs)
            else:
                model = self._fit_clone(rows, X, y, kwargs)
        if self.is_prevalidated and not self.is_pairwise:
            vars(model).update(self.feature_attributes)
        return self.pruner.prune_model(model) if self.pruner else model

    def _fit_clone(
        self, rows: np.ndarray | None, X: Any, y: np.ndarray, kwargs: Kwargs
    ) -> Any:
        """Return a clone fitted on `X`, which holds the `rows` of `self.X`."""
        fit = _fit_nonempty_columns if self.should_drop_columns else self._fit_model
        return fit(clone(self.estimator), X, y, kwargs)

    def _fit_model(self, model: Any, X: Any, y: np.ndarray, kwargs: Kwargs) -> Any:
        with fix_support_indices(model) if self.should_fix_support else nullcontext():
            model.fit(X, y, **kwargs)
        return model

    def _get_trivial_model(
        self, index: int, rows: np.ndarray | None, y: np.ndarray
    ) -> Any:
        """Return the model of problem `index` if it requires no training, or None."""
        if (has_weight := self.params.has_weight) is not None:
            y = y[has_weight if rows is None else has_weight[rows]]
        y, attributes = self._drop_zero_weight_targets(y), self.feature_attributes
        if not self.models:
            return ConstantModel._from_targets(
                y, attributes, self.problems.empty_problem_sign
            )
        # A single-class batch is valid for `partial_fit`. A problem is constant for
        # all future batches only if class weights exclude one of its targets.
        if isinstance(self.models[index], ConstantModel):
            targets = self.problems.targets
            if self.class_problems is not None:
                targets = self.class_problems.get_problem(index)[1]
            targets = self._drop_zero_weight_targets(targets)
            if constant := ConstantModel._from_targets(targets, attributes):
                return constant
        return None if len(y) else self.models[index]

    def _drop_zero_weight_targets(self, y: np.ndarray) -> np.ndarray:
        excluded_targets = self.zero_weight_targets
        return y[~np.isin(y, excluded_targets)] if excluded_targets else y

    def _select_X(self, rows: np.ndarray | None) -> Any:
        """Return the input of a fit on `rows`, or on all rows for None."""
        if rows is None:
            return copy_input(self.X) if self.should_copy_X else self.X
        X = select_indices(self.X, rows)
        return select_indices(X, rows, axis=1) if self.is_pairwise else X

    @contextmanager
    def _configure_fit(self, index: int) -> Iterator[None]:
        """Skip revalidation, lock the random state, and annotate exceptions."""
        config: AbstractContextManager = nullcontext()
        if self.is_prevalidated:
            # None leaves a setting unchanged. All clones have equal parameters, so
            # only the first fit validates them.
            config = config_context(
                assume_finite=self.is_finite or None,
                skip_parameter_validation=self.are_params_validated or None,
            )
        try:
            with config, lock_random_state(self.requires_lock):
                yield
        except Exception as error:
            error.add_note(f"Raised while fitting {self.problems.get_name(index)}.")
            raise
        self.are_params_validated = True


def _fit_nonempty_columns(model: Any, X: Any, y: np.ndarray, kwargs: Kwargs) -> Any:
    """Fit a linear `model` without the empty columns of `X`, and expand its `coef_`."""
    n_rows, n_features = X.shape
    X, columns = drop_empty_columns(X)
    # `dual="auto"` depends on the shape of X, so resolve it from the original shape.
    if is_dual_auto := getattr(model, "dual", None) == "auto":
        model.dual = n_rows < n_features or model.loss == "hinge"
    model.fit(X, y, **kwargs)
    coef = np.zeros((1, n_features), model.coef_.dtype)
    coef[:, columns] = model.coef_
    model.coef_ = coef
    if is_dual_auto:
        model.dual = "auto"
    return model
