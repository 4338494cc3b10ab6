"""The operators on features that an input stage applies as it converts each tile."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ovx import _core
from ovx._inputs.batch import InputSignature, get_float_dtype
from ovx._ir.errors import check_array, check_column_count, check_value
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, Operator
from ovx._ir.operators.input import DENSE_INPUT_REQUIRED, Input
from ovx._kernels.dispatch import FLOAT32, FLOAT64, get_kernel_module
from ovx._runtime.cost_model import SCORE_SECONDS, CostEstimate
from ovx._runtime.plan import ChunkSource, PlanNode

_OPCODES = {
    "subtract": _core.SUBTRACT,
    "divide": _core.DIVIDE,
    "multiply": _core.MULTIPLY,
    "clip_min": _core.CLIP_MIN,
    "clip_max": _core.CLIP_MAX,
    "l1": _core.NORMALIZE_L1,
    "l2": _core.NORMALIZE_L2,
    "max": _core.NORMALIZE_MAX,
}


@dataclass(frozen=True, eq=False)
class FeatureTransform(Operator):
    """An operator that preserves the column count and sparsity."""

    @cached_property
    def key(self) -> Hashable:
        """A value that is equal for equivalent transforms."""
        return type(self).__name__, tuple(vars(self).values())

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        features = ModelInput(context, node)
        if features.is_sparse:
            raise TypeError(DENSE_INPUT_REQUIRED)
        assert node.n_columns
        dtype = features.float_dtype
        return features.lower(node.n_columns, features.get_compute_dtype(dtype), dtype)


@dataclass(frozen=True, eq=False)
class PromoteIntegers(FeatureTransform):
    """Converts integers of any size to float64, as scikit-learn's transformers do."""


@dataclass(frozen=True, eq=False)
class RequireDense(FeatureTransform):
    """Rejects sparse input with `message`. A pass hoists the check to the `Input`."""

    message: str = DENSE_INPUT_REQUIRED


@dataclass(frozen=True, eq=False)
class Binarize(FeatureTransform):
    """1 where a feature exceeds `threshold`, and else 0."""

    threshold: float


@dataclass(frozen=True, eq=False)
class Scale(FeatureTransform):
    """Arithmetic on each feature, or division by the norm of the row.

    It promotes integers too. `operands` has one value, or one for each feature.
    """

    operation: str
    operands: np.ndarray
    rounds_operands: bool = False  # Round `operands` to float32 for float32 input.

    def __post_init__(self) -> None:
        check_value("operation", self.operation, self.operation in _OPCODES)
        shape = (np.size(self.operands),) if np.ndim(self.operands) else ()
        check_array("operands", self.operands, shape)

    def infer_column_count(self, *inputs: Node) -> int | None:
        n_columns = len(self.operands) if self.operands.ndim else None
        check_column_count("the input of a scaler", inputs[0].n_columns, n_columns)
        return n_columns or inputs[0].n_columns

    @cached_property
    def key(self) -> Hashable:
        return self.operation, self.operands.tobytes(), self.rounds_operands

    @property
    def is_affine(self) -> bool:
        return self.operation in ("subtract", "divide", "multiply")

    @property
    def float32_operands(self) -> np.ndarray:
        return self.operands.astype(FLOAT32) if self.rounds_operands else self.operands

    def get_instruction(self, signature: InputSignature) -> tuple[int, np.ndarray]:
        """Return the opcode and the operands, which round as the scaler's do."""
        if signature.is_sparse and self.operation == "divide":
            return _core.MULTIPLY, 1 / self.operands
        is_float32 = signature.dtype == FLOAT32
        operands = self.float32_operands if is_float32 else self.operands
        return _OPCODES[self.operation], operands

    def invert(self, X: np.ndarray) -> np.ndarray:
        """Return the inverse transform of `X`, or `X` if `operation` is not affine."""
        if self.operation == "subtract":
            return X + self.operands
        if self.operation == "divide":
            return X * self.operands
        return X / self.operands if self.operation == "multiply" else X


def split_feature_transforms(node: Node) -> tuple[Node, list[Any]]:
    """Return the nearest non-transform ancestor, and the transforms after it."""
    transforms = []
    while isinstance(node.operator, FeatureTransform):
        transforms.append(node.operator)
        (node,) = node.inputs
    return node, transforms[::-1]


class ModelInput:
    """The input stage of a model: X or a computed matrix, and the transforms on it."""

    def __init__(self, context: LoweringContext, features: Node) -> None:
        self._context, self._threshold = context, None
        if isinstance(features.operator, Binarize):
            self._threshold, (features,) = features.operator.threshold, features.inputs
        self._scalers: list[Scale] = []
        self._promotes_integers = False
        while isinstance(features.operator, Scale | PromoteIntegers):
            self._promotes_integers = True
            if isinstance(features.operator, Scale):
                self._scalers.insert(0, features.operator)
            (features,) = features.inputs
        self._computed = None if isinstance(features.operator, Input) else features
        self.signature = context.signature
        if self._computed:
            dtype = np.dtype(context.lower(features).output_dtype)
            self.signature = InputSignature(dtype, False, context.signature.min_rows)
        self.is_sparse = self.signature.is_sparse

    @property
    def float_dtype(self) -> np.dtype:
        """The float dtype in which the source model receives the features."""
        dtype = self.signature.dtype
        is_promoted = self._promotes_integers and dtype.kind != "f"
        return FLOAT64 if is_promoted else get_float_dtype(dtype)

    def get_compute_dtype(self, *dtypes: np.dtype) -> np.dtype:
        """Return the dtype of the kernels, for a model that needs `dtypes`."""
        if self._context.use_float64:
            return FLOAT64
        if self._computed:
            dtypes += (self._context.lower(self._computed).compute_dtype,)
        return np.result_type(*dtypes)

    def get_cost(self, cost: CostEstimate, n_features: int) -> CostEstimate:
        """Return `cost`, converted to a per-row cost if the input is computed."""
        if not self._computed:
            return cost
        return CostEstimate(cost.per_row + cost.per_value * n_features)

    def lower(
        self,
        n_features: int,
        compute_dtype: np.dtype,
        output_dtype: np.dtype,
        center: np.ndarray | None = None,
    ) -> PlanNode:
        """Return the input stage. For dense input, it subtracts `center` last."""
        kernels = get_kernel_module(compute_dtype)
        options: dict[str, Any] = {} if self.is_sparse else {"center": center}
        if self._threshold is not None:
            options["threshold"] = self._round_threshold(self._threshold, compute_dtype)
        if self._scalers:
            instructions = [s.get_instruction(self.signature) for s in self._scalers]
            options["scaling"] = kernels.ScalingProgram(
                [opcode for opcode, _ in instructions],
                [np.broadcast_to(operands, n_features) for _, operands in instructions],
                self.signature.dtype == FLOAT32,
            )
        cost = CostEstimate(0, (1 + len(self._scalers)) * SCORE_SECONDS / 2)
        cost = self.get_cost(cost, n_features)
        stage_class = (
            kernels.CsrInputStage if self.is_sparse else kernels.DenseInputStage
        )
        create_stage = partial(stage_class, n_features, **options)
        stage = PlanNode(
            create_stage, (), n_features, compute_dtype, output_dtype, cost
        )
        if not self._computed:
            return replace(stage, source=ChunkSource())
        return replace(
            stage,
            create_stage=partial(kernels.ComputedInputStage, **options),
            inputs=(self._context.lower(self._computed, compute_dtype == FLOAT64),),
        )

    def _round_threshold(self, threshold: float, compute_dtype: np.dtype) -> float:
        """Return the `compute_dtype` value that binarizes as `X > threshold` does."""
        dtype = self.signature.comparison_dtype
        dtype = self.signature.dtype if dtype is None else dtype
        if self._scalers:  # Scalers promote float16 to float32.
            dtype = np.result_type(dtype, self.float_dtype)
        # A Python float takes the dtype of X. From NumPy 2 on, a NumPy scalar does not.
        dtype = np.result_type(np.zeros(1, dtype), threshold)
        with np.errstate(over="ignore"):
            value = float(dtype.type(threshold) if dtype.kind == "f" else threshold)
            rounded = compute_dtype.type(value)
        is_above = float(rounded) > value
        return float(np.nextafter(rounded, -abs(rounded) - 1) if is_above else rounded)
