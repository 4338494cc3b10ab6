"""One binary model for each pair of classes or labels."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import multiclass
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ovx._core import FastPathMethod, Fingerprint
from ovx._estimators.base import SHARED_CONSTRAINTS, BaseReductionClassifier
from ovx._estimators.fit_data import (
    FitData,
    validate_fit_data,
    validate_partial_fit_data,
)
from ovx._estimators.predictor_cache import check_estimator_method, estimator_has
from ovx._ir.operators.pairwise import count_pairs
from ovx._ir.outputs import (
    ClassifierOutputs,
    build_coupling_outputs,
    build_label_ranking_outputs,
    build_vote_outputs,
)
from ovx._ir.scores import Scores
from ovx._training.problems import LabelRankingProblems, OneVsOneProblems
from ovx._utils.parameter_routing import is_pairwise
from ovx._utils.sklearn_compat import StrOptions, fit_context

MAX_PAIRS = 10_000_000


def _check_predict_proba(classifier: "OneVsOneClassifier", name: str) -> None:
    if classifier.combine != "coupling":
        raise AttributeError(
            f'predict_proba requires combine="coupling", got {classifier.combine!r}.'
        )
    check_estimator_method(classifier, name)


class OneVsOneClassifier(BaseReductionClassifier, multiclass.OneVsOneClassifier):
    """Fit one binary model for each pair of classes, and combine their votes.

    Multilabel targets get calibrated label ranking: a label is predicted when it gets
    more votes than a virtual label, whose pairwise models are one-vs-rest models.

    Parameters
    ----------
    estimator : estimator
        A classifier with `decision_function` or `predict_proba`, or a regressor.
    n_jobs : int, default=None
        The number of workers for `fit`, and the maximum number of threads for
        prediction. By default `fit` uses one worker, and compiled prediction all cores.
    verbose : int, default=0
        If nonzero, show a progress bar while fitting.
    combine : {"vote", "coupling"}, default="vote"
        Count votes, or couple the pairs' probabilities into `predict_proba`, from
        which `predict` and `decision_function` are then computed.
    class_weight : dict or "balanced", default=None
        The weight of each class of `y`, which multiplies `sample_weight`.
    fit_method : {"each", "joint"}, default="each"
        "each" calls `fit` on each clone. "joint" trains on all cores: linear models
        with ovx's solver, and `SVC` or `NuSVC` on a shared kernel matrix.

    Attributes
    ----------
    estimators_ : tuple of estimators
        The models of the pairs (0, 1), (0, 2), ..., (1, 2), ... For multilabel targets
        each label's one-vs-rest model comes before them.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes, or the column indices of a multilabel target.
    n_classes_ : int
        The number of classes or labels.
    multilabel_ : bool
        Whether the target was multilabel.
    label_names_ : ndarray of shape (n_labels,)
        The `label_names`, or the column names of a multilabel data frame.
    pairwise_indices_ : tuple of ndarray, or None
        If X is a precomputed kernel: the indices of each model's training rows.
    n_features_in_ : int
        The number of columns of the training data, if it has columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names of the training data, if all were strings.
    """

    _parameter_constraints: ClassVar[dict] = {
        **multiclass.OneVsOneClassifier._parameter_constraints,
        **SHARED_CONSTRAINTS,
        "combine": [StrOptions({"vote", "coupling"})],
    }
    _is_pairwise = True

    multilabel_: bool
    sparse_target_: bool

    def __init__(
        self,
        estimator: Any,
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
        combine: str = "vote",
        class_weight: Any = None,
        fit_method: str = "each",
    ) -> None:
        super().__init__(estimator, n_jobs=n_jobs)
        self.verbose, self.combine = verbose, combine
        self.class_weight, self.fit_method = class_weight, fit_method

    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self, X: Any, y: Any, *, label_names: Any = None, **fit_params: Any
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
        **fit_params : dict
            Passed to the `fit` method of `estimator`. `sample_weight` is always
            accepted; other keywords require metadata routing.

        Returns
        -------
        self : OneVsOneClassifier
            The fitted classifier.
        """
        data = validate_fit_data(self, X, y, fit_params, label_names)
        return self._fit_problems(data)

    @available_if(estimator_has("partial_fit"))
    @fit_context(prefer_skip_nested_validation=False)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        *,
        label_names: Any = None,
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
        **params : dict
            Passed to the `partial_fit` method of `estimator`. `sample_weight` is always
            accepted; other keywords require metadata routing.

        Returns
        -------
        self : OneVsOneClassifier
            The fitted classifier.
        """
        data = validate_partial_fit_data(self, X, y, classes, params, label_names)
        return self._fit_problems(data)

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

    @partial(FastPathMethod, check_available=_check_predict_proba)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate the probability of each class by pairwise coupling.

        Available with `combine="coupling"`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows, with the same features as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. Rows sum to 1.
        """
        return self._get_compiled_model(X).run("predict_proba", X)

    @FastPathMethod
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the vote score of each class, or with coupling its probability.

        A vote score is the number of votes, plus a fraction that breaks ties. For
        multilabel targets it is the label's votes minus the virtual label's, minus a
        fraction that decreases with the confidence of the label's one-vs-rest model.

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

    def _fit_problems(self, data: FitData) -> Self:
        if (n_classes := len(data.classes)) == 1:
            raise ValueError(
                "OneVsOneClassifier can not be fit when only one class is present."
            )
        if (n_pairs := count_pairs(n_classes)) > MAX_PAIRS:
            raise ValueError(
                f"{n_classes:,} classes make {n_pairs:,} pairs, and the limit is "
                f"{MAX_PAIRS:,}. Check that y is not a column of IDs, or use "
                "one-vs-rest (OneVsRestClassifier)."
            )
        if self.combine == "coupling":
            self._check_coupling(data.is_multilabel, self.estimator)
        problems = (
            LabelRankingProblems(data.Y, data.output_names)
            if data.is_multilabel
            else OneVsOneProblems(data.y, data.output_names)
        )
        store = self._train_estimators(data, problems)
        attributes: dict[str, Any] = {
            "pairwise_indices_": None,
            "multilabel_": data.is_multilabel,
            "sparse_target_": data.has_sparse_target,
        }
        if is_pairwise(self.estimator):
            attributes["n_features_in_"] = problems.n_rows
            attributes["pairwise_indices_"] = tuple(
                np.arange(problems.n_rows) if rows is None else rows
                for rows, _ in map(problems.get_problem, range(len(problems)))
            )
        self._set_fitted_attributes(data, store, **attributes)
        return self

    @property
    def _has_sparse_target(self) -> bool:
        return self.sparse_target_

    def _check_coupling(self, is_multilabel: bool, estimator: object) -> None:
        if is_multilabel or not hasattr(estimator, "predict_proba"):
            actual = "a multilabel y" if is_multilabel else type(estimator).__name__
            raise ValueError(
                'combine="coupling" needs one class per row, and a base estimator with '
                f"predict_proba, got {actual}."
            )

    def _build_outputs(
        self, scores: Scores, fingerprint: Fingerprint
    ) -> ClassifierOutputs:
        if self.combine == "vote" and self.multilabel_:
            return build_label_ranking_outputs(scores, self.sparse_target_)
        if self.combine == "vote":
            return build_vote_outputs(scores)
        if self.combine != "coupling":
            raise ValueError(
                f'`combine` must be "vote" or "coupling", not {self.combine!r}.'
            )
        self._check_coupling(self.multilabel_, self._get_prototype_estimator())
        return build_coupling_outputs(scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self.combine == "vote"
        return tags
