"""The operators that map scores to scores: elementwise, or within a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ovx._core import MAX_FEW_CLASSES
from ovx._ir.errors import UnsupportedModelError, check_array, check_column_count
from ovx._ir.node import Node, Operator
from ovx._kernels.dispatch import FLOAT32, FLOAT64
from ovx._runtime.plan import PlanNode

_LOG_SHIFT = 1e-12  # as in scikit-learn


@dataclass(frozen=True, eq=False)
class ElementwiseOperator(Operator):
    """Maps each column independently, so it commutes with concatenation."""

    @classmethod
    def concatenate(cls, operators: Sequence[Self]) -> Self:
        """Return the operator that applies each of `operators` to one column."""
        first = operators[0]
        if any(op is not first and vars(op) != vars(first) for op in operators):
            raise UnsupportedModelError("the models have different activations")
        return first


@dataclass(frozen=True, eq=False)
class Affine(ElementwiseOperator):
    """`clip(scale * x + shift, low, high)`. Fields are scalar or per-column."""

    scale: Any = 1.0
    shift: Any = 0.0
    low: Any = -np.inf
    high: Any = np.inf

    def infer_column_count(self, *inputs: Node) -> int | None:
        (scores,) = inputs
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                check_array(name, value, (scores.n_columns or value.size,))
        return scores.n_columns

    @classmethod
    def concatenate(cls, operators: Sequence[Self]) -> Self:
        if all(op is operators[0] for op in operators):
            return operators[0]
        fields = zip(*(vars(op).values() for op in operators), strict=True)
        arrays = (np.hstack(values).astype(FLOAT64) for values in fields)
        return cls(
            *(array if (array != array[0]).any() else array[0] for array in arrays)
        )

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        parameters = self.scale, self.shift, self.low, self.high
        return scores.append_stage(scores.kernels.AffineClipStage, *parameters)


@dataclass(frozen=True, eq=False)
class CastToFloat64(ElementwiseOperator):
    """Sets the output dtype to float64, regardless of the dtype of X."""

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        return scores.append_stage(
            lambda stage: stage, output_dtype=FLOAT64, n_passes=0
        )


@dataclass(frozen=True, eq=False)
class Sigmoid(ElementwiseOperator):
    """The logistic function.

    With `allows_row_scaling`, a row that would underflow is multiplied by a factor,
    which a later normalization removes.
    """

    allows_row_scaling: bool = False

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        return self.lower_mean(scores, n_groups=1)

    def lower_mean(self, scores: PlanNode, n_groups: int) -> PlanNode:
        """Return the sigmoid, averaged over `n_groups` equal groups of columns."""
        if scores.has_float32_activation and not self.allows_row_scaling:
            return lower_mean(_lower_float32_activation(scores, False), n_groups)
        return scores.append_stage(
            scores.kernels.SigmoidStage,
            n_groups,
            self.allows_row_scaling,
            n_columns=scores.n_columns // n_groups,
            n_passes=2,
        )


@dataclass(frozen=True, eq=False)
class Log(ElementwiseOperator):
    """The logarithm of probabilities or of their odds, bounded away from 0."""

    is_clipped: bool  # True clips the input to [eps, 1 - eps]. False adds 1e-12.
    uses_odds: bool

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        if self.is_clipped:
            epsilon = float(np.finfo(np.dtype(scores.output_dtype)).eps)
            scores = Affine(low=epsilon, high=1 - epsilon).lower_stage(scores)
        shift = 0 if self.is_clipped else _LOG_SHIFT
        stage_class = scores.kernels.LogStage
        return scores.append_stage(stage_class, shift, self.uses_odds, n_passes=2)


@dataclass(frozen=True, eq=False)
class PiecewiseLinear(ElementwiseOperator):
    """Interpolates between `knots` of shape (n_columns, x or y, n_knots)."""

    # Constant segments of several folds often sum to values that tie in float32.
    requires_float64 = True

    knots: np.ndarray

    def __post_init__(self) -> None:
        shape = len(self.knots), 2, np.shape(self.knots)[-1]
        check_array("knots", self.knots, shape)

    def infer_column_count(self, *inputs: Node) -> int:
        check_column_count("the calibration", inputs[0].n_columns, len(self.knots))
        return len(self.knots)

    @classmethod
    def concatenate(cls, operators: Sequence[Self]) -> Self:
        return cls(concatenate_knots([op.knots for op in operators]))

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        kernels, is_float32 = scores.kernels, self.knots.dtype == FLOAT32
        table = self.get_derived(
            kernels, lambda: kernels.PiecewiseLinearTable(self.knots, is_float32)
        )
        return scores.append_stage(kernels.PiecewiseLinearStage, table, n_passes=4)


@dataclass(frozen=True, eq=False)
class Softmax(Operator):
    def lower_stage(self, scores: PlanNode) -> PlanNode:
        if scores.has_float32_activation:
            return _lower_float32_activation(scores, is_softmax=True)
        if scores.n_columns <= MAX_FEW_CLASSES:
            stage_class = scores.kernels.FewClassProbabilityStage
            return scores.append_stage(stage_class, True, n_passes=3)
        return scores.append_stage(scores.kernels.SoftmaxStage, n_passes=3)


@dataclass(frozen=True, eq=False)
class Normalize(Operator):
    """Divides each row by its sum. A row of zeros becomes uniform."""

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        return scores.append_stage(scores.kernels.NormalizeStage)


@dataclass(frozen=True, eq=False)
class NormalizedSigmoid(Operator):
    """`Normalize` of `Sigmoid`, which does not underflow."""

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        if scores.n_columns <= MAX_FEW_CLASSES:
            stage_class = scores.kernels.FewClassProbabilityStage
            return scores.append_stage(stage_class, False, n_passes=3)
        sigmoid = Sigmoid(allows_row_scaling=True).lower_stage(scores)
        return Normalize().lower_stage(sigmoid)


def concatenate_knots(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate the curves of `tables`. Pad each with its last knot."""
    indices = np.arange(max(table.shape[-1] for table in tables))
    return np.concatenate([t.take(indices, axis=2, mode="clip") for t in tables])


def lower_mean(scores: PlanNode, n_groups: int) -> PlanNode:
    if n_groups == 1:
        return scores
    n_columns = scores.n_columns // n_groups
    return scores.append_stage(scores.kernels.MeanStage, n_groups, n_columns=n_columns)


def _lower_float32_activation(scores: PlanNode, is_softmax: bool) -> PlanNode:
    stage_class = scores.kernels.Float32ActivationStage
    return scores.append_stage(stage_class, is_softmax, n_passes=12)
