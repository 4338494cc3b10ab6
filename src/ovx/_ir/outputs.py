"""The outputs of a classifier, and the function that builds them for each strategy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovx._ir.errors import UnsupportedModelError, check_column_count
from ovx._ir.node import Node
from ovx._ir.operators.activations import Affine
from ovx._ir.operators.columns import (
    BinaryExpand,
    Concat,
    Mean,
    Slice,
    get_column_count,
)
from ovx._ir.operators.output_code import CodeDistance
from ovx._ir.operators.pairwise import (
    BinaryVoteScore,
    PairwiseCoupling,
    PairwiseVote,
    VoteArgMax,
    count_classes,
)
from ovx._ir.operators.python_classifier import (
    PythonClassScores,
    PythonMethod,
    PythonRankingKeys,
)
from ovx._ir.operators.selection import (
    ArgMax,
    BinaryMultiOutput,
    GroupedArgMax,
    SplitBinaryProbabilities,
    SplitGroups,
    Threshold,
    ToVector,
)
from ovx._ir.scores import Scores

METHODS = "predict", "predict_proba", "decision_function"
# Label ranking does not sum confidences, so a constant's value is unbounded.
_EXTREME_CONFIDENCE = 1e30


class ClassifierOutputs(NamedTuple):
    """The nodes that a classifier can compute. An unavailable output is None."""

    predict: Node
    predict_proba: Node | None = None
    decision_function: Node | None = None
    # One column per class or label: the scores to report, and the keys to rank them by.
    class_scores: Node | None = None
    score_ranking_keys: Node | None = None
    class_probabilities: Node | None = None
    probability_ranking_keys: Node | None = None
    label_indicator: Node | None = None  # the `Threshold` of a multilabel classifier

    @property
    def is_multilabel(self) -> bool:
        return self.label_indicator is not None

    def get_ranking(self, uses_probabilities: bool) -> tuple[Node, Node]:
        """Return the ranking keys, and the probabilities or the decision values."""
        keys, scores = self.score_ranking_keys, self.class_scores
        if uses_probabilities:
            keys, scores = self.probability_ranking_keys, self.class_probabilities
        if keys is None or scores is None:
            raise UnsupportedModelError(
                "the probabilities are not a known function of the raw scores"
                if self.class_scores
                else "some outputs have more than two classes"
            )
        return keys, scores


def _build_ranked_outputs(
    predict: Node, keys: Node, scores: Node, probabilities: Node | None
) -> ClassifierOutputs:
    """Return outputs whose methods return `scores` and `probabilities` unchanged."""
    return ClassifierOutputs(
        predict,
        probabilities,
        scores,
        scores,
        keys,
        probabilities,
        probabilities and keys,
    )


def _subtract_if_binary(scores: Node) -> Node:
    return ToVector()(scores) if scores.n_columns == 2 else scores


def build_probability_outputs(probabilities: Node) -> ClassifierOutputs:
    """Predict the class of the highest probability."""
    return _build_ranked_outputs(ArgMax()(probabilities), *[probabilities] * 3)


def build_binary_outputs(scores: Scores) -> ClassifierOutputs:
    """Predict one of two classes with one binary model."""
    keys, values = BinaryExpand()(scores.binary_decisions), scores.decision_values
    # The scores of the two classes are symmetric about the decision threshold.
    threshold = np.mean(scores.decision_threshold)
    outputs = _build_ranked_outputs(
        ArgMax()(keys, *map(BinaryExpand(), scores.nan_check_inputs)),
        keys,
        BinaryExpand(total=2 * float(threshold))(values),
        scores.probabilities and BinaryExpand(total=1.0)(scores.get_probabilities()),
    )
    return outputs._replace(decision_function=ToVector()(values))


def build_argmax_outputs(scores: Scores) -> ClassifierOutputs:
    """Predict the class whose column has the highest score."""
    keys, values = scores.ranking_keys, scores.decision_values
    probabilities = scores.probabilities and scores.normalized_probabilities
    outputs = _build_ranked_outputs(ArgMax()(keys), keys, values, probabilities)
    if scores.n_columns > 1:
        return outputs
    if probabilities and scores.constant_signs:
        # scikit-learn returns two columns for one class, as its chains require.
        probabilities = BinaryExpand(total=1.0)(Affine(-1.0, 1.0)(probabilities))
    return outputs._replace(
        predict_proba=probabilities, decision_function=ToVector()(values)
    )


def build_multilabel_outputs(
    scores: Scores, is_sparse: bool, thresholds: np.ndarray | None = None
) -> ClassifierOutputs:
    """Predict the labels whose model predicts 1, or whose score exceeds `thresholds`.

    `thresholds` apply to the probabilities if there are any, else to decision values.
    """
    probabilities = scores.probabilities and scores.get_probabilities()
    if thresholds is None:
        predict = Threshold(is_sparse)(
            scores.binary_decisions, *scores.nan_check_inputs
        )
    else:
        # A label that had no positives is never predicted. The raw score of an
        # always-positive label is finite, so only `threshold=inf` disables it.
        thresholds = np.array(thresholds)
        thresholds[[i for i, sign in scores.constant_signs.items() if sign < 0]] = (
            np.inf
        )
        predict = Threshold(is_sparse, thresholds)(probabilities or scores.get_raw())
    keys, values = scores.ranking_keys, scores.decision_values
    outputs = _build_ranked_outputs(predict, keys, values, probabilities)
    if probabilities and not scores.has_shared_activation:
        # Labels are independent, so only their probabilities are comparable.
        keys = scores.override_constants(probabilities, np.inf)
        outputs = outputs._replace(probability_ranking_keys=keys)
    return outputs._replace(label_indicator=predict)


def build_binary_multioutput_outputs(
    scores: Scores, chain_order: tuple[int, ...] = ()
) -> ClassifierOutputs:
    """Predict binary outputs. The second class of each is the positive label."""
    outputs = build_multilabel_outputs(scores, False)
    signs = dict(scores.constant_signs)
    predict = BinaryMultiOutput(chain_order, signs)(scores.binary_decisions)
    probabilities = outputs.predict_proba
    if probabilities and not chain_order:
        probabilities = SplitBinaryProbabilities(signs)(probabilities)
    return outputs._replace(predict=predict, predict_proba=probabilities)


def build_multioutput_outputs(parts: Sequence[ClassifierOutputs]) -> ClassifierOutputs:
    """Predict each output with its own classifier."""
    keys, scores = zip(*(part.get_ranking(False) for part in parts), strict=True)
    sizes = tuple(map(get_column_count, keys))
    probabilities = [p.class_probabilities for p in parts if p.class_probabilities]
    has_probabilities = len(probabilities) == len(parts)
    outputs = ClassifierOutputs(
        GroupedArgMax(sizes)(Concat()(*keys)),
        SplitGroups(sizes)(Concat()(*probabilities)) if has_probabilities else None,
    )
    if set(sizes) != {2}:
        return outputs
    label_scores = Concat()(*map(Slice(1, 1), scores))
    label_probabilities = None
    if has_probabilities:
        label_probabilities = Concat()(*map(Slice(1, 1), probabilities))
    # `(key[:, 1] - key[:, 0]) / 2` has the sign of the margin.
    margins = [Mean(2)(Affine(np.array([-1.0, 1.0]))(key)) for key in keys]
    indicator = Threshold()(Concat()(*margins))
    label_outputs = _build_ranked_outputs(
        outputs.predict, label_scores, label_scores, label_probabilities
    )
    return label_outputs._replace(
        predict_proba=outputs.predict_proba,
        probability_ranking_keys=label_probabilities,
        label_indicator=indicator,
    )


def _build_votes(scores: Scores, is_label_ranking: bool = False) -> Node:
    n_classes = count_classes(scores.n_columns)
    # A pair without training rows votes for its lower class. Split that vote evenly.
    initial_votes = np.zeros(n_classes)
    if empty_pairs := [
        pair for pair, sign in scores.constant_signs.items() if not sign
    ]:
        earlier, later = (side[empty_pairs] for side in np.triu_indices(n_classes, 1))
        initial_votes += np.bincount(later, minlength=n_classes) / 2
        initial_votes -= np.bincount(earlier, minlength=n_classes) / 2
    if is_label_ranking:
        confidences = scores.get_centered_scores(_EXTREME_CONFIDENCE)
    else:
        confidences = scores.get_centered_scores()
    decisions = [scores.python_decisions] if scores.python_decisions else []
    return PairwiseVote(initial_votes, is_label_ranking)(confidences, *decisions)


def build_vote_outputs(scores: Scores) -> ClassifierOutputs:
    """Predict the class with the most pairwise votes. Summed confidence breaks ties."""
    votes = _build_votes(scores)
    outputs = _build_ranked_outputs(VoteArgMax()(votes), votes, votes, None)
    if scores.n_columns == 1:
        return outputs._replace(decision_function=BinaryVoteScore()(votes))
    return outputs


def build_label_ranking_outputs(scores: Scores, is_sparse: bool) -> ClassifierOutputs:
    """Predict the labels with more pairwise votes than a virtual label."""
    margins = _build_votes(scores, is_label_ranking=True)
    predict = Threshold(is_sparse)(margins)
    outputs = _build_ranked_outputs(predict, margins, margins, None)
    return outputs._replace(label_indicator=predict)


def build_coupling_outputs(scores: Scores) -> ClassifierOutputs:
    """Predict by the class probabilities that best fit the pairwise probabilities."""
    probabilities = PairwiseCoupling()(scores.get_probabilities())
    outputs = build_probability_outputs(probabilities)
    return outputs._replace(decision_function=_subtract_if_binary(probabilities))


def build_libsvm_outputs(
    scores: Scores, breaks_ties: bool, is_pairwise_decision: bool
) -> ClassifierOutputs:
    """Vote as `SVC` does: without `breaks_ties`, a tie selects the lower class."""
    outputs, raw = build_vote_outputs(scores), scores.get_raw()
    keys, votes = outputs.get_ranking(False)
    predict = outputs.predict
    if not breaks_ties:
        keys = PairwiseVote(np.zeros(get_column_count(votes)), counts_only=True)(raw)
        predict = ArgMax()(keys)
    couple = PairwiseCoupling(matches_libsvm=True)
    probabilities = scores.probabilities and couple(scores.probabilities)
    outputs = _build_ranked_outputs(predict, keys, votes, probabilities)
    if is_pairwise_decision:  # "ovo" values are positive for the lower class.
        return outputs._replace(decision_function=Affine(scale=-1.0)(raw))
    return outputs


def build_output_code_outputs(
    scores: Scores, code_book: np.ndarray, zero_weight_classes: Sequence[int] = ()
) -> ClassifierOutputs:
    """Predict the class whose code is nearest to the scores."""
    values = scores.get_raw() if scores.has_decision_values else scores.decision_values
    # A constant model's bit is the same for all classes that can be predicted.
    keys = CodeDistance(code_book, tuple(scores.constant_signs))(values)
    if len(zero_weight_classes):
        # By the triangle inequality, distances differ by at most 2 * sqrt(n_bits).
        n_bits = scores.n_columns - len(scores.constant_signs)
        shift = np.zeros(len(code_book))
        shift[list(zero_weight_classes)] = -1 - 2 * np.sqrt(n_bits)
        keys = Affine(shift=shift)(keys)
    outputs = _build_ranked_outputs(ArgMax()(keys), keys, keys, None)
    return outputs._replace(decision_function=_subtract_if_binary(keys))


def build_python_outputs(
    classifier: Any, features: Node, n_classes: int, is_multilabel: bool
) -> ClassifierOutputs:
    """Predict through the methods of `classifier`."""
    nodes = [PythonMethod(classifier, method)(features) for method in METHODS]
    if is_multilabel or not isinstance(classifier.classes_, list):
        for method in "decision_function", "predict_proba":
            arguments = classifier, method, n_classes
            nodes.append(PythonClassScores(*arguments)(features))
            nodes.append(PythonRankingKeys(*arguments, is_multilabel)(features))
    if is_multilabel:
        indicator = PythonClassScores(classifier, "predict", n_classes)(features)
        nodes.append(Threshold()(indicator))
    return ClassifierOutputs(*nodes)


def to_classifier(model: Scores | ClassifierOutputs) -> ClassifierOutputs:
    """Return the outputs of an imported classifier, which may be one binary model."""
    if isinstance(model, ClassifierOutputs):
        return model
    check_column_count("a binary model", model.n_columns, 1)
    return build_binary_outputs(Scores.stack([model]))
