"""The recurrence of a classifier chain, whose models also read earlier outputs."""

from dataclasses import dataclass

import numpy as np

from ovx import _core
from ovx._ir.errors import check_array, check_column_count, check_value
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, Operator
from ovx._kernels.dispatch import FLOAT64
from ovx._runtime.plan import PlanNode

# The kernel opcode and its parameter, for each type of feedback to later models.
_FEEDBACKS = {
    "prediction": (_core.FEEDBACK_PREDICTION, 0.0),
    # Predicts 1 also at a raw score of exactly 0.
    "inclusive_prediction": (_core.FEEDBACK_PREDICTION, -float(np.finfo(float).tiny)),
    "decision_value": (_core.FEEDBACK_DECISION_VALUE, 0.0),
    "hard_sigmoid": (_core.FEEDBACK_HARD_SIGMOID, 0.5),
    "sigmoid": (_core.FEEDBACK_SIGMOID, 0.0),
    "log_sigmoid": (_core.FEEDBACK_LOG_SIGMOID, 0.0),
}


@dataclass(frozen=True, eq=False)
class ChainRecurrence(Operator):
    """Adds to each raw score `weights` times the `feedback` of the earlier models."""

    order: np.ndarray  # column index at each chain position
    weights: np.ndarray  # row-major strict lower triangle, in chain order
    feedback: str

    def __post_init__(self) -> None:
        n_models = np.size(self.order)
        check_value("feedback", self.feedback, self.feedback in _FEEDBACKS)
        check_array("order", self.order, (n_models,), "i4 i8")
        check_array("weights", self.weights, (n_models * (n_models - 1) // 2,))

    def infer_column_count(self, *inputs: Node) -> int:
        check_column_count("the chain", inputs[0].n_columns, len(self.order))
        return len(self.order)

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        # The chain converts X to float64 before any model binarizes it.
        signature = context.signature._replace(comparison_dtype=FLOAT64)
        scores = LoweringContext(signature).lower(node.inputs[0], use_float64=True)
        return scores.append_stage(
            scores.kernels.ChainRecurrenceStage,
            self.weights,
            self.order.astype(np.intp),
            *_FEEDBACKS[self.feedback],
            output_dtype=FLOAT64,
            n_passes=2 + len(self.order) / 32,
        )
