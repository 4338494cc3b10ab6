"""Computing a wide linear model in int16, where only an argmax or signs are needed.

The kernel bounds the error of each score, and recomputes in floating point those that
could change the result, which therefore equals the floating-point result.
"""

from dataclasses import dataclass
from typing import Any, Literal

from ovx._core import MAX_QUANTIZED_FEATURES, MIN_MEDIUM_BATCH_ROWS
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, Operator, replace_node
from ovx._ir.operators.linear import PackedLinear
from ovx._ir.operators.scaling import ModelInput
from ovx._ir.operators.selection import (
    ArgMax,
    BinaryMultiOutput,
    SelectLabels,
    Threshold,
)
from ovx._runtime.cost_model import MAX_DERIVED_BYTES
from ovx._runtime.plan import PlanNode

# Below these sizes, quantization overhead exceeds the speedup.
_MIN_ROW_BYTES, _MIN_SCORE_BYTES = 448, 256

# The argmax; all signs; or the signs and also the positive scores.
Preserved = Literal["argmax", "signs", "positives"]


@dataclass(frozen=True, eq=False)
class QuantizedLinear(Operator):
    """Approximate scores of `linear` that are exact in the property `preserves`."""

    linear: PackedLinear
    quantized_weights: Any
    preserves: Preserved

    def infer_column_count(self, *inputs: Node) -> int:
        return self.linear.n_outputs

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        features, n_outputs = ModelInput(context, node.inputs[0]), self.linear.n_outputs
        stage, weights = self.linear.lower_input(features)
        return stage.append_stage(
            stage.kernels.QuantizedLinearStage,
            weights,
            self.quantized_weights,
            self.preserves,
            n_columns=n_outputs,
            cost=self.linear.estimate_cost(features, stage, n_outputs),
        )


def quantize_linear_models(output: Node, context: LoweringContext) -> Node:
    preserves, scores = _get_preserved_property(output), output.inputs[0]
    if not (preserves and isinstance(linear := scores.operator, PackedLinear)):
        return output
    features = ModelInput(context, scores.inputs[0])
    if features.is_sparse or features.signature.min_rows < MIN_MEDIUM_BATCH_ROWS:
        return output
    stage, weights = linear.lower_input(features)
    kernels, itemsize = stage.kernels, stage.compute_dtype.itemsize
    if not (
        kernels.supports_quantization
        and _MIN_ROW_BYTES <= linear.n_features * itemsize <= MAX_QUANTIZED_FEATURES * 4
        and linear.n_outputs * itemsize > _MIN_SCORE_BYTES
        and linear.n_outputs * linear.n_features * 2 <= MAX_DERIVED_BYTES
        and all(
            context.lower(n).compute_dtype.itemsize == itemsize for n in output.inputs
        )
    ):
        return output
    int16_weights = linear.get_derived(
        (kernels.QuantizedWeights, weights), lambda: kernels.QuantizedWeights(weights)
    )
    if not int16_weights.is_finite:
        return output
    quantized_node = QuantizedLinear(linear, int16_weights, preserves)(*scores.inputs)
    return replace_node([output], scores, quantized_node)[0]


def _get_preserved_property(output: Node) -> Preserved | None:
    """Return the score property that `output` depends on; None for exact scores."""
    match output.operator:
        case ArgMax():
            return "argmax"
        case BinaryMultiOutput() | Threshold(thresholds=None):
            return "signs"
        case SelectLabels(thresholds=None, min_labels=0):
            return "positives"
    return None
