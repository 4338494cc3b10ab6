"""Scoring a model by its top-k classes or labels."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from ovx._api.ranking import check_integer, resolve_model
from ovx._estimators.label_alignment import align_label_columns
from ovx._estimators.sample_weights import validate_sample_weight
from ovx._labels.factorize import build_class_index, find_class_indices
from ovx._labels.targets import Target, validate_target
from ovx._predictor import requests
from ovx._predictor.compiled_model import CompiledModel


class PrecisionAtK:
    """A scorer of precision at `k`, as returned by `precision_at_k_scorer`.

    Parameters
    ----------
    k : int
        The number of top-ranked classes or labels to evaluate in each row.
    """

    def __init__(self, k: int) -> None:
        self.k = k
        self._weight_request: bool | str | None = None

    def __call__(
        self, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None
    ) -> float:
        """Compute the mean precision at `k` of `estimator` on `X`.

        Parameters
        ----------
        estimator : estimator or Predictor
            Any fitted model that `predict_top_k` accepts.
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows.
        y_true : array-like or sparse matrix
            The true classes, of shape (n_samples,), or a 0/1 matrix of the true labels,
            of shape (n_samples, n_labels).
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the mean.

        Returns
        -------
        float
            The mean fraction of each row's top `k` classes or labels that are true.
        """
        target = validate_target(y_true)
        model, X = resolve_model(estimator, X)
        columns, _ = model.run((requests.build_top_k_indices, self.k), X)
        if len(columns) != target.n_rows:
            raise ValueError(f"X has {len(columns)} rows, but y has {target.n_rows}.")
        if sample_weight is not None:
            sample_weight = validate_sample_weight(sample_weight, len(columns))
        precisions = _mask_true_columns(columns, target, model).mean(axis=1)
        return float(np.average(precisions, weights=sample_weight))

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Set whether metadata routing passes `sample_weight` to this scorer.

        Parameters
        ----------
        sample_weight : bool, str or None
            True requests the weights, and False ignores them. A string requests them
            under that alias. With None, passing weights is an error.

        Returns
        -------
        self : PrecisionAtK
            This scorer.
        """
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Describe the metadata that this scorer requests.

        Returns
        -------
        MetadataRequest
            The request for `sample_weight`, as set by `set_score_request`.
        """
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Return True. A multi-metric search calls this hook on each scorer."""
        return True

    def __repr__(self) -> str:
        return f"precision_at_k_scorer({self.k})"


def _get_string_flags(labels: Iterable[Any]) -> set[bool]:
    return {isinstance(label, str) for label in labels}


def _mask_true_columns(
    columns: np.ndarray, target: Target, model: CompiledModel
) -> np.ndarray:
    """Return a mask of each row's `columns` that are its true class or labels."""
    if model.is_multilabel and target.is_column:
        target = target.to_single_label_indicator()
    if (target.encoded is None) != model.is_multilabel:
        raise ValueError(
            "Either both y and the model are multilabel, or neither is, but only "
            f"{'the model' if target.encoded else 'y'} is."
        )
    if target.encoded:  # an unknown class gets the index -1, which matches no column
        index = build_class_index(model.classes)
        indices, extras = find_class_indices(target.encoded.labels, index)
        if extras and _get_string_flags(extras).isdisjoint(_get_string_flags(index)):
            raise ValueError(
                f"y contains {extras[0]!r}, but the model has classes such as "
                f"{next(iter(index))!r}. Convert y to the type of `classes_`."
            )
        return columns == indices[target.encoded.codes, None]
    Y = align_label_columns(target, model.label_names, len(model.classes), "y").tocsr()
    rows = np.arange(len(columns)).repeat(columns.shape[1])
    return np.asarray(Y[rows, columns.ravel()]).reshape(columns.shape) != 0


def precision_at_k_scorer(k: int) -> PrecisionAtK:
    """Return a scorer of precision at `k`, for `scoring=` in scikit-learn.

    It computes the fraction of each row's top `k` classes or labels that are true, and
    averages over the rows. For multiclass targets that is at most 1 / `k`. It accepts
    any model that `predict_top_k` does and a dense or sparse y, and allocates no score
    matrix.

    Parameters
    ----------
    k : int
        The number of top-ranked classes or labels, from 1 to `n_classes`.

    Returns
    -------
    PrecisionAtK
        A callable with the signature `scorer(model, X, y, sample_weight=None)`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import ovx
    >>> X, Y = [[0, 9], [9, 0], [9, 9]], [[0, 1], [1, 0], [1, 1]]
    >>> model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, Y)
    >>> ovx.precision_at_k_scorer(1)(model, X, Y)
    1.0
    """
    if (k := check_integer("k", k)) < 1:
        raise ValueError(f"k must be at least 1, not {k}.")
    return PrecisionAtK(k)
