"""`MLPClassifier`: linear layers with an activation after each."""

from typing import Any

from ovx._importers.linear import get_multilabel_binarizer
from ovx._importers.registry import (
    ImportedClassifier,
    check_depth,
    check_supported_values,
    get_fitted_array,
    register_classifier,
)
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node, Operator
from ovx._ir.operators.activations import Affine, Sigmoid
from ovx._ir.operators.linear import Linear
from ovx._ir.outputs import build_argmax_outputs, build_multilabel_outputs
from ovx._ir.scores import SIGMOID, SOFTMAX

_HIDDEN_ACTIVATIONS: dict[str, tuple[Operator, ...]] = {
    "identity": (),
    "relu": (Affine(low=0.0),),
    "logistic": (Sigmoid(),),
    "tanh": (Affine(scale=2.0), Sigmoid(), Affine(scale=2.0, shift=-1.0)),
}


@register_classifier("MLPClassifier")
def import_mlp(mlp: Any, features: Node) -> ImportedClassifier:
    if len(get_fitted_array(mlp, "classes_")) < 2:
        raise UnsupportedModelError("the MLP was fitted on a single class")
    check_supported_values(
        "activation", [mlp.activation], " ".join(_HIDDEN_ACTIVATIONS)
    )
    check_supported_values(
        "output activation", [mlp.out_activation_], "logistic softmax"
    )
    check_depth("MLP layers", len(mlp.coefs_))
    *hidden_layers, output_layer = (
        Linear.create(weights.T, intercepts)
        for weights, intercepts in zip(mlp.coefs_, mlp.intercepts_, strict=True)
    )
    for layer in hidden_layers:
        for operator in (layer, *_HIDDEN_ACTIVATIONS[mlp.activation]):
            features = operator(features)
    activation = SOFTMAX if mlp.out_activation_ == "softmax" else SIGMOID
    scores = activation.apply(output_layer(features), has_decision_values=False)
    if binarizer := get_multilabel_binarizer(mlp):
        return build_multilabel_outputs(scores, bool(binarizer.sparse_input_))
    return scores if scores.n_columns == 1 else build_argmax_outputs(scores)
