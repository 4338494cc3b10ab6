"""The parameterized outputs of a compiled model: top-k and label lists."""

import numpy as np

from ovx._ir.node import Node
from ovx._ir.operators.selection import SelectLabels, Threshold, TopK
from ovx._predictor.compiled_model import CompiledModel


def build_top_k(model: CompiledModel, k: int, response_method: str) -> Node:
    """Return the node of each row's top-`k` class names and their scores."""
    _check_count("k", k, 1, len(model.classes))
    return TopK(k, model.names)(*_get_ranking(model, response_method))


def build_top_k_indices(model: CompiledModel, k: int) -> Node:
    """As `build_top_k`, with indices into the classes instead of names."""
    _check_count("k", k, 1, n_classes := len(model.classes))
    return TopK(k, np.arange(n_classes))(*_get_ranking(model, "auto"))


def build_label_selection(
    model: CompiledModel, min_labels: int, max_labels: int | None, sorts_by_rank: bool
) -> Node:
    """Return the `SelectLabels` node for the predicted labels of each row."""
    indicator, n_labels = model.graph.outputs.label_indicator, len(model.classes)
    if indicator is None or not isinstance(indicator.operator, Threshold):
        raise ValueError(
            "predict_labels requires a multilabel model. Otherwise, use predict_top_k."
        )
    _check_count("min_labels", min_labels, 0, n_labels)
    if max_labels is not None and max_labels < max(1, min_labels):
        raise ValueError(
            f"max_labels must be at least 1, and at least min_labels={min_labels}, "
            f"not {max_labels}."
        )
    max_labels = min(max_labels or n_labels, n_labels)
    thresholds = indicator.operator.thresholds
    select = SelectLabels(thresholds, min_labels, max_labels, sorts_by_rank)
    return select(indicator.inputs[0], *_get_ranking(model, "auto"))


def _check_count(name: str, count: int, minimum: int, n_classes: int) -> None:
    if not minimum <= count <= n_classes:
        raise ValueError(
            f"{name} must be an integer from {minimum} to {n_classes}, the number of "
            f"classes, not {count!r}."
        )


def _get_ranking(model: CompiledModel, response_method: str) -> tuple[Node, Node]:
    if response_method == "auto":
        uses_probabilities = "predict_proba" in model.methods
    elif response_method not in ("predict_proba", "decision_function"):
        raise ValueError(
            'response_method must be "auto", "predict_proba" or "decision_function", '
            f"not {response_method!r}."
        )
    else:
        check_method(model, response_method)
        uses_probabilities = response_method == "predict_proba"
    if model.graph.outputs.class_scores is None:
        raise ValueError(
            "Some outputs of this model have more than two classes, so its outputs are "
            "not labels that can be ranked. Rank the classes of one output's estimator."
        )
    return model.graph.outputs.get_ranking(uses_probabilities)


def check_method(model: CompiledModel, name: str) -> None:
    if name not in model.methods:
        raise AttributeError(f"This {model.graph.schema.estimator_name} has no {name}.")
