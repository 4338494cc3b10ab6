"""Choosing F1-optimal decision thresholds from held-out scores, in chunks of rows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from ovx._inputs.array import to_dense
from ovx._utils.constant_model import CONSTANT_DECISION_VALUE

AVERAGES = "micro", "macro"
# A label's threshold is shrunk toward the common threshold. At this count of held-out
# positives, it is the mean of the common threshold and the label's optimum.
_SHRINKAGE_POSITIVES = 10
# Only the highest-scoring negatives are stored. A threshold below all of them has an
# F1 score under 1/9.
_NEGATIVES_PER_POSITIVE, _MIN_NEGATIVES = 16, 1 << 18
_MAX_CHUNK_SCORES = 1 << 21


class ThresholdTuningResult(TypedDict):
    """The result of tuning. It is saved with a model, so its keys must not change."""

    average: str
    thresholds: np.ndarray
    common: float  # the F1-optimal shared threshold for all labels
    floor: float  # the lower bound of a per-label optimum


class _WeightedScores(NamedTuple):
    """Parallel arrays of scores, their label indices and their weights."""

    scores: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def concatenate(cls, chunks: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*chunks, strict=True)))

    def select(self, indices: np.ndarray | slice) -> "_WeightedScores":
        return _WeightedScores(*(values[indices] for values in self))

    def group_by_label(self, n_labels: int) -> Iterator["_WeightedScores"]:
        entries = self.select(np.argsort(self.labels, kind="stable"))
        offsets = entries.labels.searchsorted(np.arange(n_labels + 1))
        return (entries.select(slice(*bounds)) for bounds in pairwise(offsets.tolist()))


def iter_row_chunks(n_rows: int, n_labels: int) -> Iterator[slice]:
    """Yield row slices of at most `_MAX_CHUNK_SCORES` scores, or of a single row."""
    size = max(1, _MAX_CHUNK_SCORES // n_labels)
    return (slice(start, start + size) for start in range(0, n_rows, size))


class ThresholdTuner:
    """Accumulates the scores of all positives and of the highest-scoring negatives."""

    def __init__(self, n_labels: int, n_positives: int) -> None:
        self.n_labels = n_labels
        self.max_negatives = max(_MIN_NEGATIVES, _NEGATIVES_PER_POSITIVE * n_positives)
        self.positives: list[_WeightedScores] = []
        self.negatives: list[_WeightedScores] = []
        self.n_negatives = np.zeros(n_labels, np.int64)  # includes dropped negatives
        self.max_dropped_score = -np.inf  # Only higher-scoring negatives are stored.

    def add(self, scores: np.ndarray, Y: Any, weights: Any = None) -> None:
        """Add rows of `scores`, with their CSR indicator `Y`.

        `weights` has shape (n_rows,) or (n_rows, n_labels). A score of -inf denotes a
        label that is not a candidate for the row, and is below every threshold.
        """
        weights = np.ones(len(scores)) if weights is None else to_dense(weights)
        weights = weights.reshape(len(scores), -1)
        if weights.min() < 0:
            raise ValueError(
                "Thresholds cannot be tuned with negative weights, got a weight of "
                f"{weights.min():g}."
            )
        has_weight = weights != 0
        self.n_negatives += has_weight.sum(axis=0)
        weights = np.broadcast_to(weights, scores.shape)

        def gather_scores(rows: np.ndarray, labels: np.ndarray) -> _WeightedScores:
            entries = _WeightedScores(
                scores[rows, labels].astype(np.float64),
                labels.astype(np.int32),
                weights[rows, labels].astype(np.float64),
            )
            return entries if has_weight.all() else entries.select(entries.weights != 0)

        positive_indices = Y.nonzero()
        self.positives.append(gather_scores(*positive_indices))
        self.n_negatives -= np.bincount(self.positives[-1].labels, None, self.n_labels)
        is_stored = scores > self.max_dropped_score
        is_stored[positive_indices] = False
        negative_indices = divmod(np.flatnonzero(is_stored), self.n_labels)
        self.negatives.append(gather_scores(*negative_indices))
        if sum(len(chunk.scores) for chunk in self.negatives) > 2 * self.max_negatives:
            self._drop_lowest_negatives()

    def compute_thresholds(
        self, average: str, are_probabilities: bool, default: float
    ) -> ThresholdTuningResult:
        """Return the tuned thresholds, which are `default` if none has a nonzero F1."""
        positives, negatives = self._collect_scores()
        minimum = 0.0 if are_probabilities else -np.inf
        common = self._find_best_threshold(positives, negatives, minimum, default)
        if are_probabilities:
            floor = common / 2
        else:
            floor = _find_floor(np.r_[positives.scores, negatives.scores], common)
        result = ThresholdTuningResult(
            average=average, thresholds=np.empty(0), common=common, floor=floor
        )
        return self._append_thresholds(result, positives, negatives)

    def extend_thresholds(
        self, old_result: ThresholdTuningResult
    ) -> ThresholdTuningResult:
        """Return `old_result` with the new labels, reusing its common threshold."""
        return self._append_thresholds(old_result, *self._collect_scores())

    def _append_thresholds(
        self,
        old_result: ThresholdTuningResult,
        positives: _WeightedScores,
        negatives: _WeightedScores,
    ) -> ThresholdTuningResult:
        """Return a copy of `old_result` with one more threshold for each label.

        Each is the common threshold, shifted toward the label's optimum for "macro".
        """
        result, floor, n_labels = old_result.copy(), old_result["floor"], self.n_labels
        thresholds = np.full(n_labels, common := result["common"])
        if result["average"] == "macro":
            groups = (s.group_by_label(n_labels) for s in (positives, negatives))
            for label, (positive, negative) in enumerate(zip(*groups, strict=True)):
                optimum = self._find_best_threshold(positive, negative, floor, common)
                n_positives = len(positive.scores)
                weight = n_positives / (n_positives + _SHRINKAGE_POSITIVES)
                thresholds[label] += weight * (optimum - common)
        result["thresholds"] = np.r_[old_result["thresholds"], thresholds]
        return result

    def _drop_lowest_negatives(self) -> None:
        entries = _WeightedScores.concatenate(self.negatives)
        if (rank := len(entries.scores) - self.max_negatives - 1) >= 0:
            self.max_dropped_score = np.partition(entries.scores, rank)[rank]
            entries = entries.select(entries.scores > self.max_dropped_score)
        self.negatives = [entries]

    def _collect_scores(self) -> tuple[_WeightedScores, _WeightedScores]:
        """Return the positives and the negatives, without those of constant models.

        Thresholds do not affect a constant model. A model is treated as constant if all
        of its positives score `-CONSTANT_DECISION_VALUE`, or all of its negatives score
        `CONSTANT_DECISION_VALUE`.
        """
        self._drop_lowest_negatives()
        positives = _WeightedScores.concatenate(self.positives)
        negatives, constant = self.negatives[0], CONSTANT_DECISION_VALUE
        labels = positives.labels[positives.scores != -constant]
        is_constant_0 = np.bincount(labels, None, self.n_labels) == 0
        labels = negatives.labels[negatives.scores == constant]
        is_constant_1 = np.bincount(labels, None, self.n_labels) == self.n_negatives
        positives, negatives = (
            entries.select(
                ~(is_constant_0[entries.labels] & (entries.scores == -constant))
                & ~(is_constant_1[entries.labels] & (entries.scores == constant))
            )
            for entries in (positives, negatives)
        )
        return positives, negatives

    def _find_best_threshold(
        self,
        positives: _WeightedScores,
        negatives: _WeightedScores,
        minimum: float,
        default: float,
    ) -> float:
        """Return the F1-maximizing threshold of at least `minimum`, or `default`.

        The optimum is directly below a positive's score, so only those are candidates.
        """
        positive_scores, positive_weights = _compute_suffix_weights(positives)
        start = positive_scores.searchsorted(self.max_dropped_score, "right")
        if start == len(positive_scores):
            return default
        negative_scores, negative_weights = _compute_suffix_weights(negatives)
        candidates = positive_scores[start:]
        positive_ranks = positive_scores.searchsorted(candidates)
        negative_ranks = negative_scores.searchsorted(candidates)
        next_lower = np.maximum(
            np.r_[-np.inf, positive_scores][positive_ranks],
            np.r_[self.max_dropped_score, negative_scores][negative_ranks],
        )
        # Use the midpoint to the next lower score, if it exists and is representable.
        midpoints = candidates / 2 + next_lower / 2
        is_between = np.isfinite(midpoints) & (midpoints < candidates)
        thresholds = np.where(is_between, midpoints, np.nextafter(candidates, -np.inf))
        true_positives = positive_weights[positive_ranks]
        predicted_positives = true_positives + negative_weights[negative_ranks]
        f1 = 2 * true_positives / (predicted_positives + positive_weights[0])
        f1[thresholds < minimum] = 0
        return float(thresholds[f1 == f1.max()][-1]) if f1.any() else default


def _compute_suffix_weights(entries: _WeightedScores) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted scores, and the suffix sums of their weights."""
    scores, weights = entries.scores, entries.weights
    if (weights == 1).all():  # `sort` is several times faster than `argsort`
        return np.sort(scores), np.arange(len(scores), -1, -1.0)
    order = np.argsort(scores)
    totals = np.zeros(len(order) + 1)
    totals[:-1] = weights[order][::-1].cumsum()[::-1]
    return scores[order], totals


def _find_floor(scores: np.ndarray, threshold: float) -> float:
    """Return the cutoff that selects twice as many `scores` as `threshold` does."""
    scores = scores[np.isfinite(scores)]
    if not (n_above := int(np.sum(scores > threshold))):
        return threshold
    index = max(0, len(scores) - 2 * n_above - 1)
    return float(np.partition(scores, index)[index])
