"""Magnitude pruning of each linear model's weights, directly after its fit."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import check_array, indexable

from ovx._utils.linear_record import LinearRecord, create_template
from ovx._utils.sklearn_compat import count_rows, select_indices

_N_SAMPLE_ROWS = 128
# A warning is issued if pruning changes more than these fractions of the predictions
# on the sample, and more than `_MAX_IGNORED_CHANGES` predictions.
_MAX_CHANGED_CLASSES, _MAX_CHANGED_LABELS, _MAX_LOST_TOP_LABELS = 0.1, 0.25, 0.15
_MAX_IGNORED_CHANGES = 5


@dataclass(frozen=True)
class WeightPruner:
    """Drops weights of magnitude below `threshold`, and scores a sample of X."""

    threshold: float
    sample_rows: np.ndarray
    X_sample: Any
    Y_sample: Any  # a CSR indicator with one column per model
    is_multiclass: bool  # whether the prediction is the argmax over the models

    @classmethod
    def from_training_data(
        cls, threshold: float, X: Any, Y: Any, is_multiclass: bool
    ) -> Self:
        """Create a pruner with a seeded sample of the rows of `X` and `Y`."""
        rows = np.random.RandomState(0).permutation(count_rows(X))[:_N_SAMPLE_ROWS]
        rows = np.sort(rows).astype(np.int64)
        X_sample = select_indices(indexable(X)[0], rows)
        X_sample = check_array(X_sample, "csr", dtype=np.float64, input_name="X")
        return cls(float(threshold), rows, X_sample, Y[rows].tocsr(), is_multiclass)

    def prune_model(self, model: Any) -> LinearRecord:
        coef, threshold = np.ravel(model.coef_), self.threshold
        coef = coef.astype(np.float64, copy=False)
        columns = np.flatnonzero(abs(coef) >= threshold if threshold else coef)
        with np.errstate(over="ignore"):
            weights = coef[columns].astype(np.float32)
        if not np.isfinite(weights).all() or np.isnan(coef.sum()):
            raise ValueError(
                f"prune={threshold:g} requires weights that are finite in float32, but "
                f"the largest magnitude in `coef_` is {abs(coef).max():g}. Scale X."
            )
        pruned_coef = np.zeros_like(coef)
        pruned_coef[columns] = weights
        scores = np.array([self.X_sample @ coef, self.X_sample @ pruned_coef])
        scores += np.ravel(model.intercept_)[0] - 0.5 * is_regressor(model)
        return LinearRecord(
            create_template(model), {}, columns.astype(np.int32), weights, scores
        )


class PruningImpactMonitor:
    """Compares the predictions on the pruner's sample before and after pruning."""

    def __init__(self, pruner: WeightPruner) -> None:
        self.pruner, shape = pruner, (2, len(pruner.sample_rows))
        # Each sample row's maximum score and model index, before and after pruning.
        self.top_scores, self.top_models = np.full(shape, -np.inf), np.zeros(shape, int)
        # Counts of binary predictions: changed, and positive before or after pruning.
        self.n_changed = self.n_positive = 0

    def add_models(self, indices: range, models: list[Any]) -> None:
        scores_by_index = {
            index: model.sample_scores
            for index, model in zip(indices, models, strict=True)
            if isinstance(model, LinearRecord) and model.sample_scores is not None
        }
        if not scores_by_index:
            return
        scores = np.stack(list(scores_by_index.values()), axis=1)
        top_models = np.array(list(scores_by_index))[scores.argmax(axis=1)]
        is_higher = scores.max(axis=1) > self.top_scores
        self.top_models[is_higher] = top_models[is_higher]
        np.maximum(self.top_scores, scores.max(axis=1), out=self.top_scores)
        self.n_changed += int(np.sum((scores[0] > 0) != (scores[1] > 0)))
        self.n_positive += int(np.sum((scores[0] > 0) | (scores[1] > 0)))

    def warn_if_excessive(self) -> None:
        """Warn about the first metric that exceeds its limit, if any does."""
        for n_changed, n_total, max_fraction, description in self._iter_metrics():
            if n_changed > max(_MAX_IGNORED_CHANGES, max_fraction * n_total):
                warnings.warn(
                    f"prune={self.pruner.threshold:g} changes "
                    f"{n_changed / n_total:.0%} of the {description} for a sample of "
                    "the training rows. Decrease `prune`: large row norms and strong "
                    "regularization make all weights small.",
                    stacklevel=4,
                )
                return

    def _iter_metrics(self) -> Iterator[tuple[int, int, float, str]]:
        """Yield (changed count, total count, maximum fraction, description)."""
        full_top1, pruned_top1 = self.top_models
        if self.pruner.is_multiclass:
            n_changed = int(np.sum(full_top1 != pruned_top1))
            yield n_changed, len(full_top1), _MAX_CHANGED_CLASSES, "classes predicted"
            return
        yield self.n_changed, self.n_positive, _MAX_CHANGED_LABELS, "labels predicted"
        # Thresholds and top-k depend on the ranking, even if no score is positive.
        rows, Y = np.arange(len(full_top1)), self.pruner.Y_sample
        n_before, n_after = (int(Y[rows, top].sum()) for top in self.top_models)
        yield n_before - n_after, n_before, _MAX_LOST_TOP_LABELS, "correct top-1 labels"
