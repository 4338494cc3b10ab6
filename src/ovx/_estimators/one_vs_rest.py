"""One binary model for each class or label."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn import multiclass
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ovx._core import FastPathMethod, Fingerprint
from ovx._estimators.base import SHARED_CONSTRAINTS
from ovx._estimators.estimator_store import EstimatorStore
from ovx._estimators.fit_data import (
    FitData,
    validate_fit_data,
    validate_partial_fit_data,
)
from ovx._estimators.label_alignment import get_column_name
from ovx._estimators.packed_linear import (
    PackedLinearEstimators,
    stack_coefficients,
    stack_intercepts,
)
from ovx._estimators.predictor_cache import available_if_estimator_has, estimator_has
from ovx._estimators.thresholds import (
    DEFAULT_FOLDS,
    ThresholdMixin,
    add_thresholds_to_fingerprint,
    is_tuned,
    validate_thresholds,
)
from ovx._importers.linear import is_plain_linear
from ovx._inputs.array import materialize
from ovx._inputs.estimator_input import adapt_input
from ovx._ir.operators.linear import SparseLinear
from ovx._ir.outputs import (
    ClassifierOutputs,
    build_argmax_outputs,
    build_binary_outputs,
    build_multilabel_outputs,
)
from ovx._ir.scores import Scores
from ovx._labels import LabelBinarizer
from ovx._labels.dtypes import to_object_array
from ovx._labels.targets import validate_target
from ovx._training.problems import (
    BinaryProblemSet,
    OneVsRestProblems,
    WeightedOneVsRestProblems,
)
from ovx._training.pruning import WeightPruner
from ovx._training.threshold_tuner import AVERAGES
from ovx._utils.parameter_routing import is_pairwise
from ovx._utils.sklearn_compat import HasMethods, Interval, StrOptions, fit_context


def _validate_label_column(y: Any) -> np.ndarray:
    """Return `y` as a dense indicator of shape (n_samples, 1)."""
    Y = validate_target(y).to_single_label_indicator().indicator
    if Y is None or Y.shape[1] != 1:
        actual = "other values" if Y is None else f"{Y.shape[1]} columns"
        raise ValueError(f"y must be one column of 0 and 1, got {actual}.")
    return Y.toarray()


class OneVsRestClassifier(ThresholdMixin, multiclass.OneVsRestClassifier):
    """Fit one binary model for each class or label, against all other rows.

    Parameters
    ----------
    estimator : estimator
        A classifier with `decision_function` or `predict_proba`, or a regressor.
    n_jobs : int, default=None
        The number of workers for `fit`, and the maximum number of threads for
        prediction. By default `fit` uses one worker, and compiled prediction all cores.
    verbose : int, default=0
        If nonzero, show a progress bar while fitting.
    threshold : float, array-like, dict, "micro" or "macro", default=None
        For multilabel targets: predict a label whose score exceeds this value. Scores
        are probabilities if the model has them, else decision values. A dict or a
        pandas Series is matched by label name. By default each binary model applies
        its default threshold. A numeric change requires no refit. With "micro" or
        "macro", `fit` tunes the thresholds to maximize that F1 on held-out rows.
    cv : int, splitter or iterable of (train, test), default=3
        The cross-validation that tunes thresholds. An int is a count of seeded
        folds, which are stratified by label.
    class_weight : dict or "balanced", default=None
        The weight of each class of `y`, which multiplies `sample_weight`.
    fit_method : {"each", "joint", "hard_negatives"}, default="each"
        "each" calls `fit` on each clone. "joint" trains on all cores: blocks of linear
        problems together, and `SVC` or `NuSVC` on a shared kernel matrix.
        "hard_negatives" is a fast approximation for `LinearSVC` on sparse X with very
        many labels: each model trains on its positives and highest-scoring negatives.
    prune : float, default=None
        Drop linear weights of magnitude below `prune` after each fit, and store
        the rest as sparse float32. 0.1 suits `LinearSVC` on rows of unit norm.

    Attributes
    ----------
    estimators_ : list of estimators
        One model per class or label, or a single model for two classes.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes, or the column indices of a multilabel target.
    n_classes_ : int
        The number of classes or labels.
    multilabel_ : bool
        Whether the target was multilabel.
    label_names_ : ndarray of shape (n_labels,)
        The `label_names`, or the column names of a multilabel data frame.
    label_binarizer_ : LabelBinarizer
        Converts between classes and the 0/1 matrix of binary targets.
    thresholds_ : ndarray of shape (n_labels,) or None
        Each label's threshold, tuned or fixed; None if `threshold` is None.
    coef_ : ndarray or sparse matrix of shape (n_estimators, n_features)
        With a linear base estimator: a copy of all models' weights. It is read-only,
        or with `prune` a CSR matrix.
    intercept_ : ndarray of shape (n_estimators,)
        With a linear base estimator: a copy of all models' intercepts.
    n_features_in_ : int
        The number of columns of the training data, if it has columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names of the training data, if all were strings.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from ovx import OneVsRestClassifier
    >>> X, y = [[0, 9], [9, 0], [9, 9]], ["a", "b", "c"]
    >>> OneVsRestClassifier(LogisticRegression()).fit(X, y).predict([[8, 1]]).tolist()
    ['b']
    """

    _parameter_constraints: ClassVar[dict] = {
        **multiclass.OneVsRestClassifier._parameter_constraints,
        **SHARED_CONSTRAINTS,
        "fit_method": [StrOptions({"each", "joint", "hard_negatives"})],
        "prune": [Interval(Real, 0, None, closed="left"), None],
        "threshold": [Real, "array-like", Mapping, StrOptions(set(AVERAGES)), None],
        "cv": [
            Interval(Integral, 2, None, closed="left"),
            HasMethods("split"),
            Iterable,
            None,
        ],
    }
    _accepts_column_vector = True
    _preserves_label_dtype = False
    _subset_error_subject = "classes"
    _memory_error_hint = (
        "With `fit` and a linear base estimator, set `prune` to keep only the larger "
        "weights: 0.1 suits LinearSVC on rows of unit norm."
    )

    def __init__(
        self,
        estimator: Any,
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
        threshold: Any = None,
        cv: Any = DEFAULT_FOLDS,
        class_weight: Any = None,
        fit_method: str = "each",
        prune: float | None = None,
    ) -> None:
        super().__init__(estimator, n_jobs=n_jobs, verbose=verbose)
        self.threshold, self.class_weight = threshold, class_weight
        self.cv, self.fit_method, self.prune = cv, fit_method, prune

    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        label_names: Any = None,
        label_weight: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the binary models to multiclass or multilabel targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, in any format that `estimator` accepts, such as a list of
            documents for a text pipeline.
        y : array-like or sparse matrix of shape (n_samples,) or (n_samples, n_labels)
            The class of each row, or a 0/1 matrix with a column for each label.
        label_names : array-like of shape (n_labels,), default=None
            The names of the columns of `y`, such as a binarizer's `classes_`.
        label_weight : array-like or sparse matrix, default=None
            A weight for each row and label, in the shape of a multilabel `y`. It is
            multiplied by `sample_weight`. 0 excludes a row from the training and tuning
            of that label.
        **fit_params : dict
            Passed to the `fit` method of `estimator`. `sample_weight` is always
            accepted; other keywords require metadata routing.

        Returns
        -------
        self : OneVsRestClassifier
            The fitted classifier.
        """
        data = validate_fit_data(self, X, y, fit_params, label_names, label_weight)
        if is_tuned(self.threshold):
            return self._fit_problems(data, _tuned=self._tune_thresholds(data))
        return self._fit_with_threshold(data, self.threshold)

    @available_if(estimator_has("partial_fit"))
    @fit_context(prefer_skip_nested_validation=False)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        *,
        label_names: Any = None,
        label_weight: Any = None,
        **params: Any,
    ) -> Self:
        """Update the binary models with one batch of rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, in any format that `estimator` accepts, such as a list of
            documents for a text pipeline.
        y : array-like or sparse matrix of shape (n_samples,) or (n_samples, n_labels)
            The class of each row, or a 0/1 matrix with a column for each label.
            The matrix may have more columns than earlier ones; each adds a label.
        classes : array-like of shape (n_classes,), default=None
            The classes of all batches. The first call requires it, unless
            `y` is multilabel.
        label_names : array-like of shape (n_labels,), default=None
            The names of the columns of `y`, such as a binarizer's `classes_`.
        label_weight : array-like or sparse matrix, default=None
            A weight for each row and label, in the shape of a multilabel `y`. It is
            multiplied by `sample_weight`. 0 excludes a row from the training
            of that label.
        **params : dict
            Passed to the `partial_fit` method of `estimator`. `sample_weight` is always
            accepted; other keywords require metadata routing.

        Returns
        -------
        self : OneVsRestClassifier
            The fitted classifier.
        """
        if is_tuned(self.threshold):
            raise ValueError(
                f"partial_fit does not support threshold={self.threshold!r}, which is "
                "tuned by cross-validation on all rows. Set numeric thresholds, such "
                "as `thresholds_` of a fit or the result of ovx.tune_thresholds."
            )
        if self.prune is not None or self._is_pruned():
            raise ValueError(
                "partial_fit cannot continue from pruned weights "
                f"(prune={self.prune}), since each update needs all weights. Use `fit` "
                "with `prune`, or partial_fit on an unpruned model."
            )
        data = validate_partial_fit_data(
            self, X, y, classes, params, label_names, label_weight
        )
        return self._fit_with_threshold(data, self._extend_threshold(data.output_names))

    def add_label(
        self,
        X: Any,
        y: Any,
        name: Any = None,
        *,
        label_weight: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit a model for one more label, and append its column to the output.

        Its threshold is tuned if `threshold` is "micro" or "macro". Otherwise it is the
        value common to all labels, if any, or else the default decision threshold.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Any training rows, with the same features as in `fit`.
        y : array-like of shape (n_samples,)
            1 where a row has the label, and otherwise 0.
        name : object, default=None
            The label's entry in `label_names_`. By default the name of `y` if that is a
            Series, and otherwise the new column index.
        label_weight : array-like of shape (n_samples,) or (n_samples, 1), default=None
            A weight for each row, which is multiplied by `sample_weight`. 0 excludes a
            row from training and tuning.
        **fit_params : dict
            Passed to the `fit` method of `estimator`. `sample_weight` is always
            accepted; other keywords require metadata routing.

        Returns
        -------
        self : OneVsRestClassifier
            The fitted classifier.
        """
        check_is_fitted(self)
        if not self.multilabel_:
            raise ValueError(
                "add_label needs a model fitted on multilabel targets, but "
                "multilabel_=False."
            )
        n_labels, known_names = self.n_classes_, vars(self).get("label_names_")
        names = list(range(n_labels)) if known_names is None else known_names.tolist()
        if name is None:
            name = get_column_name(y)
            if known_names is None and isinstance(name, int):  # a column index
                name = None
        if (label := n_labels if name is None else name) in names:
            raise ValueError(f"The model already has the label {label!r}.")
        X = adapt_input(self, materialize(X))
        validate_data(self, X, skip_check_array=True, reset=False)
        y = _validate_label_column(y)
        data = validate_fit_data(self, X, y, fit_params, [label], label_weight)
        names = to_object_array([*names, label])
        if is_tuned(self.threshold):
            attributes = {"_tuned": self._tune_added_label(data)}
        else:
            attributes = {"threshold": self._extend_threshold(names)}
        store = self._fit_estimators(
            data, self._build_problems(data), self._get_store()
        )
        data.classes = np.arange(n_labels + 1)
        data.has_sparse_target = self._has_sparse_target
        data.label_names = None if name is None and known_names is None else names
        return self._store_fit(data, store, **attributes)

    @FastPathMethod
    def predict(self, X: Any) -> Any:
        """Predict the class, or the labels, of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows, with the same features as in `fit`.

        Returns
        -------
        ndarray or sparse matrix of shape (n_samples,) or (n_samples, n_labels)
            Values from `classes_`, or for multilabel targets a 0/1 matrix, which is
            sparse if the training `y` was.
        """
        return self._get_compiled_model(X).run("predict", X)

    @available_if_estimator_has
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate the probability of each class or label.

        Available if the binary models have `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows, with the same features as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. Rows sum to 1, unless the target is multilabel.
        """
        return self._get_compiled_model(X).run("predict_proba", X)

    @available_if_estimator_has
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the decision value of each binary model.

        Available if the binary models have `decision_function`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows, with the same features as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            In the order of `classes_`. For two classes, one value per row, which
            is positive for the second class.
        """
        return self._get_compiled_model(X).run("decision_function", X)

    @property
    def coef_(self) -> Any:
        """The weights, one row for each model. Modify them via `estimators_[i]`."""
        check_is_fitted(self)
        return stack_coefficients(self._get_fitted_store().estimators)

    @property
    def intercept_(self) -> np.ndarray:
        """The intercepts, one for each model."""
        check_is_fitted(self)
        return stack_intercepts(self._get_fitted_store().estimators)

    def _fit_with_threshold(self, data: FitData, threshold: Any) -> Self:
        """Validate the fixed `threshold`, then fit and store it with the models."""
        if threshold is not None:
            self._check_multilabel(data.is_multilabel)
            has_proba = hasattr(self.estimator, "predict_proba")
            validate_thresholds(
                threshold, len(data.classes), data.label_names, has_proba
            )
        return self._fit_problems(data, threshold=threshold)

    def _fit_problems(self, data: FitData, **attributes: Any) -> Self:
        store = self._train_estimators(data, self._build_problems(data))
        return self._store_fit(data, store, **attributes)

    def _build_problems(self, data: FitData) -> BinaryProblemSet:
        Y = data.build_indicator()
        names = data.output_names[-Y.shape[1] :]
        if data.weights is None or data.weights.ndim == 1:
            return OneVsRestProblems(Y, names)
        return WeightedOneVsRestProblems(
            Y, names, data.weights, is_pairwise(self.estimator)
        )

    def _create_pruner(self, data: FitData) -> WeightPruner | None:
        if self.prune is None:
            return None
        if not is_plain_linear(self.estimator):
            message = (
                "`prune` needs a base estimator with a plain `coef_`, such as "
                f"LinearSVC or LogisticRegression, got {type(self.estimator).__name__}."
            )
            if isinstance(self.estimator, Pipeline):
                message += " Move its transformers in front of the OneVsRestClassifier."
            raise ValueError(message)
        uses_argmax = not data.is_multilabel and len(data.classes) > 2
        return WeightPruner.from_training_data(
            self.prune, data.X, data.build_indicator(), uses_argmax
        )

    def _is_pruned(self) -> bool:
        store = self._get_store()
        if store and isinstance(store.estimators, PackedLinearEstimators):
            return isinstance(store.estimators.operator, SparseLinear)
        return sp.issparse(getattr(self._get_prototype_estimator(), "coef_", None))

    def _store_fit(
        self, data: FitData, store: EstimatorStore, **attributes: Any
    ) -> Self:
        binarizer = LabelBinarizer(sparse_output=True)
        binarizer._set_fitted_attributes(
            data.classes, data.is_multilabel, data.has_sparse_target
        )
        self._set_fitted_attributes(
            data, store, label_binarizer_=binarizer, **attributes
        )
        return self

    @property
    def _has_sparse_target(self) -> bool:
        return self.label_binarizer_.sparse_input_

    def _build_outputs(
        self, scores: Scores, fingerprint: Fingerprint
    ) -> ClassifierOutputs:
        names = vars(self).get("label_names_")
        add_thresholds_to_fingerprint(self.threshold, names, fingerprint)
        thresholds = self.thresholds_  # The property validates `threshold`.
        if self.multilabel_:
            is_sparse = fingerprint.add_attribute(
                self.label_binarizer_, "sparse_input_"
            )
            return build_multilabel_outputs(scores, bool(is_sparse), thresholds)
        is_binary = len(self.classes_) == 2 and scores.n_columns == 1
        return (
            build_binary_outputs(scores) if is_binary else build_argmax_outputs(scores)
        )
