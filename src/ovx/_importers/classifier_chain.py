"""`ClassifierChain` of linear models, each of which also reads the earlier outputs."""

from typing import Any

import numpy as np

from ovx._importers.registry import (
    import_classifier,
    register_classifier,
    require_binary,
)
from ovx._inputs.array import to_dense
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node, Operator
from ovx._ir.operators.classifier_chain import ChainRecurrence
from ovx._ir.operators.columns import Concat
from ovx._ir.operators.input import Input, create_input
from ovx._ir.operators.linear import Linear
from ovx._ir.operators.scaling import (
    Binarize,
    RequireDense,
    Scale,
    split_feature_transforms,
)
from ovx._ir.outputs import ClassifierOutputs, build_binary_multioutput_outputs
from ovx._ir.scores import FLOAT64_HARD_SIGMOID, SIGMOID, Scores
from ovx._kernels.dispatch import FLOAT64

# The feedback to later models, keyed by `chain_method` and activation operators.
_PROBABILITY_FEEDBACKS = {
    ("predict_proba", SIGMOID.operators): "sigmoid",
    ("predict_proba", FLOAT64_HARD_SIGMOID.operators): "hard_sigmoid",
    ("predict_log_proba", SIGMOID.operators): "log_sigmoid",
}


@register_classifier("ClassifierChain")
def import_chain(chain: Any, features: Node) -> ClassifierOutputs:
    estimators, order = chain.estimators_, np.array(chain.order_, np.int64)
    if any(len(getattr(model, "classes_", ())) != 2 for model in estimators):
        raise UnsupportedModelError(
            "an estimator of the chain does not have two classes"
        )
    models = [
        require_binary(import_classifier(e, create_input()), e) for e in estimators
    ]
    classes = np.array([model.classes_ for model in estimators], float)
    feedback = _get_feedback(getattr(chain, "chain_method_", "predict"), models[0])
    splits = [
        _split_model(model, features, feedback, classes[:position])
        for position, model in enumerate(models)
    ]
    positions = np.argsort(order).tolist()
    weights = np.concatenate([weights for _, weights in splits])
    raw = ChainRecurrence(order, weights, feedback)(
        Concat()(*(splits[position][0] for position in positions))
    )
    scores = Scores.stack([models[position] for position in positions]).with_raw(raw)
    return build_binary_multioutput_outputs(scores, tuple(order.tolist()))


def _get_feedback(method: str, model: Scores) -> str:
    if method == "predict":
        return "inclusive_prediction" if model.is_threshold_inclusive else "prediction"
    if method == "decision_function":
        return "decision_value"
    operators: list[Operator] = []
    node = model.probabilities
    while node and node.inputs and node is not model.raw:
        operators.insert(0, node.operator)
        node = node.inputs[0]
    if feedback := _PROBABILITY_FEEDBACKS.get((method, tuple(operators))):
        return feedback
    raise UnsupportedModelError(f"chain_method={method!r} is unsupported")


def _split_model(
    model: Scores, features: Node, feedback: str, classes: np.ndarray
) -> tuple[Node, np.ndarray]:
    """Return the subgraph of `model` on `features`, and its feedback weights.

    `classes` has the two classes of each earlier model.
    """
    linear, threshold = model.raw and model.raw.operator, None
    if not (model.raw and isinstance(linear, Linear)):
        raise UnsupportedModelError("the models of the chain are not linear")
    matrix, transforms = split_feature_transforms(model.raw.inputs[0])
    for transform in reversed(transforms):
        if isinstance(transform, RequireDense):
            features = transform(features)
        elif isinstance(transform, Binarize):
            threshold = transform.threshold
        elif isinstance(transform, Scale) and transform.is_affine and threshold is None:
            linear = linear.fold_scaler(transform)
        else:
            raise UnsupportedModelError("the models of the chain are not linear")
    if not isinstance(matrix.operator, Input):
        raise UnsupportedModelError("the models of the chain are multi-layer")
    n_features = linear.n_features - len(classes)
    weights, chain_weights = np.split(
        to_dense(linear.weights)[0].astype(float), [n_features]
    )
    intercepts, center = linear.intercepts, linear.center
    if center is not None:
        intercepts = intercepts - chain_weights @ center[n_features:]
        center = center[:n_features]
    if feedback.endswith("prediction"):  # the kernel feeds back 0 or 1, not the label
        first, second = (
            classes if threshold is None else 1.0 * (classes > threshold)
        ).T
        intercepts, chain_weights = (
            intercepts + chain_weights @ first,
            chain_weights * (second - first),
        )
    elif threshold is not None:
        raise UnsupportedModelError(
            "the models of the chain binarize the feedback scores"
        )
    features = features if threshold is None else Binarize(threshold)(features)
    # The chain converts X to float64, so no center is rounded to float32.
    return Linear(weights[None], intercepts, FLOAT64, center, center)(
        features
    ), chain_weights
