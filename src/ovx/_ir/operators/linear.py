"""Linear models: the imported `Linear`, and its dense and sparse kernel layouts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ovx._inputs.batch import get_float_dtype
from ovx._ir.errors import UnsupportedModelError, check_array
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node
from ovx._ir.operators.model import (
    N_PROBE_ROWS,
    CsrArrays,
    ModelOperator,
    count_outputs,
    scatter_outputs,
)
from ovx._ir.operators.packed_weights import PackedWeights
from ovx._ir.operators.scaling import ModelInput, Scale
from ovx._kernels.dispatch import FLOAT32, FLOAT64, get_kernel_module
from ovx._runtime.cost_model import SCORE_SECONDS, CostEstimate, estimate_product_cost
from ovx._runtime.plan import PlanNode

_N_PROBE_FEATURES = 64
_MAX_DENSE_PROBE_FEATURES = 4096  # wider probe inputs are sparse, to save time
# A center is folded into the intercept if cancellation loses at most 3 digits.
_MAX_CANCELLATION = 1e3
_SCATTER_PENALTY = 4  # cost ratio of a sparse weight to a packed weight


@dataclass(frozen=True, eq=False)
class Linear(ModelOperator):
    """`(x - center) @ weights.T + intercepts`. `merge` packs it for a kernel.

    The output dtype is that of a product of the input with `parameter_dtype`.
    """

    weights: Any  # an array or CSR matrix of shape (n_outputs, n_features)
    intercepts: np.ndarray
    parameter_dtype: np.dtype
    center: np.ndarray | None = None
    float32_center: np.ndarray | None = None  # center for float32 X; may be rounded

    @classmethod
    def create(cls, weights: Any, intercepts: Any) -> Self:
        """Return `x @ weights.T + intercepts`, with NumPy's dtype promotion."""
        dtypes = weights.dtype, getattr(intercepts, "dtype", FLOAT32)
        is_float32 = all(get_float_dtype(dtype) == FLOAT32 for dtype in dtypes)
        intercepts = np.full(weights.shape[0], np.ravel(intercepts), float)
        return cls(weights, intercepts, FLOAT32 if is_float32 else FLOAT64)

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[0]

    @property
    def n_features(self) -> int:
        return self.weights.shape[1]

    @property
    def merge_key(self) -> int:
        return self.n_features

    def fold_scaler(self, scaler: Scale) -> Self:
        """Return the operator that also applies the affine `scaler`, in float64."""
        weights = self.weights.astype(FLOAT64)
        centers: list[Any] = [self.center, self.float32_center]
        if scaler.operation == "subtract":
            centers = [
                np.full(self.n_features, operands, float) + (0 if c is None else c)
                for operands, c in zip(
                    (scaler.operands, scaler.float32_operands), centers, strict=True
                )
            ]
        else:
            weights /= scaler.invert(np.ones(self.n_features))
            centers = [c if c is None else scaler.invert(c) for c in centers]
        return type(self)(weights, self.intercepts, self.parameter_dtype, *centers)

    def fold_output_affine(self, scale: float, shift: float) -> Self:
        return replace(
            self,
            weights=self.weights.astype(FLOAT64) * scale,
            intercepts=self.intercepts * scale + shift,
            parameter_dtype=FLOAT64,
        )

    def generate_probe_inputs(
        self, threshold: float, rng: np.random.Generator, allows_sparse: bool
    ) -> Any:
        """Return scaled weight subvectors whose raw scores are near `threshold`."""
        weights, target = self._get_probe_target(threshold, rng)
        features = np.flatnonzero(weights != 0)[:_N_PROBE_FEATURES].astype(np.int32)
        coefficients = weights[features].astype(FLOAT64)
        values = coefficients * rng.uniform(0.5, 1, (N_PROBE_ROWS, len(features)))
        values *= target / ((values @ coefficients)[:, None] + 1e-300)
        return self._scatter_probe_values(features, values, allows_sparse)

    def generate_binary_probe_inputs(
        self, threshold: float, rng: np.random.Generator, allows_sparse: bool
    ) -> Any:
        """As `generate_probe_inputs`, but set features to 1 up to the target score."""
        weights, target = self._get_probe_target(threshold, rng)
        features = np.flatnonzero(weights * (threshold - self.intercepts[0]) > 0)
        partial_sums = abs(weights[features].cumsum() - weights[features] / 2)
        values = 1.0 * (partial_sums < abs(target))
        return self._scatter_probe_values(features, values, allows_sparse)

    def _get_probe_target(
        self, threshold: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = self.weights[[0]]
        # No activation saturates within 1 of the decision threshold.
        offsets = rng.uniform(-0.9, 0.9, (N_PROBE_ROWS, 1))
        dense_weights = weights.toarray() if sp.issparse(weights) else weights
        return dense_weights[0], threshold - self.intercepts[0] + offsets

    def _scatter_probe_values(
        self, features: np.ndarray, values: np.ndarray, allows_sparse: bool
    ) -> Any:
        shape = N_PROBE_ROWS, self.n_features
        is_wide = self.n_features > _MAX_DENSE_PROBE_FEATURES
        if allows_sparse and is_wide and self.center is None:
            if sp.issparse(self.weights):  # scikit-learn requires the same dtype
                values = values.astype(get_float_dtype(self.weights.dtype))
            indices = np.tile(features, N_PROBE_ROWS).astype(np.int32)
            indptr = np.arange(N_PROBE_ROWS + 1, dtype=np.int32) * len(features)
            return sp.csr_array((values.ravel(), indices, indptr), shape)
        X = np.zeros(shape)
        X[:, features] = values
        return X if self.center is None else X + self.center

    @classmethod
    def merge(
        cls, operators: dict[int, Self], constant_signs: dict[int, int]
    ) -> "PackedLinear | SparseLinear":
        n_outputs, parts = count_outputs(operators, constant_signs), operators.values()
        dtype = get_float_dtype(np.result_type(*{op.weights.dtype for op in parts}))
        parameter_dtype = np.result_type(*{op.parameter_dtype for op in parts})
        intercepts = [op.intercepts for op in parts]
        merged_intercepts = scatter_outputs(operators, intercepts, n_outputs, 0.0)
        center = next((op.center for op in parts if op.center is not None), None)
        if any(sp.issparse(op.weights) for op in parts):
            if center is not None:
                raise UnsupportedModelError("some models are scaled, others sparsified")
            return SparseLinear(
                _merge_sparse_weights(operators, n_outputs, dtype),
                merged_intercepts,
                parameter_dtype.name,
                constant_signs=constant_signs,
            )
        weights = PackedWeights.allocate(n_outputs, next(iter(parts)).n_features, dtype)
        for start, operator in operators.items():
            for index, row in enumerate(operator.weights, start):
                weights.set_output(index, row)
        float32_intercepts = None
        if center is not None:
            # All outputs share `center`; the intercepts compensate for the offset.
            if all(op._can_fold_center() for op in parts):
                center = None
            merged_intercepts, float32_intercepts = (
                scatter_outputs(operators, values, n_outputs, 0.0)
                for values in (
                    [op._shift_intercepts(op.center, center) for op in parts],
                    [op._shift_intercepts(op.float32_center, center) for op in parts],
                )
            )
        return PackedLinear(
            weights,
            merged_intercepts,
            parameter_dtype.name,
            center,
            float32_intercepts,
            constant_signs=constant_signs,
        )

    def _can_fold_center(self) -> bool:
        if self.center is None:
            return True
        return (abs(self.weights) @ abs(self.center)).max() < _MAX_CANCELLATION

    def _shift_intercepts(
        self, old_center: np.ndarray | None, new_center: np.ndarray | None
    ) -> np.ndarray:
        """Return the intercepts that preserve the outputs with `new_center`."""
        old, new = (0 if c is None else c for c in (old_center, new_center))
        return self.intercepts + [np.sum(row * (new - old)) for row in self.weights]


def _merge_sparse_weights(
    operators: dict[int, Any], n_outputs: int, dtype: np.dtype
) -> CsrArrays:
    blocks, stop = [], 0
    n_features = next(iter(operators.values())).n_features
    for start, operator in operators.items():
        if start > stop:  # the rows of constant outputs
            blocks.append(sp.csr_array((start - stop, n_features), dtype=dtype))
        weights = operator.weights
        blocks.append(weights if sp.issparse(weights) else sp.csr_array(weights))
        stop = start + operator.n_outputs
    matrix = sp.vstack(blocks, format="csr")
    matrix.resize(n_outputs, n_features)
    transpose = matrix.T.tocsr()
    transpose.sum_duplicates()
    return CsrArrays.from_scipy(transpose, dtype)


@dataclass(frozen=True, eq=False)
class PackedLinear(ModelOperator):
    """`Linear` with dense weights in the layout of the kernels."""

    path = "linear"

    weights: PackedWeights
    intercepts: np.ndarray
    parameter_dtype: str
    center: np.ndarray | None = None  # set if folding would cause cancellation
    float32_intercepts: np.ndarray | None = None  # see `Linear.float32_center`

    def __post_init__(self) -> None:
        super().__post_init__()
        check_array("intercepts", self.intercepts, (self.n_outputs,))
        if self.center is not None:
            check_array("center", self.center, (self.n_features,))
        if self.float32_intercepts is not None:
            check_array("intercepts", self.float32_intercepts, (self.n_outputs,))

    @property
    def n_outputs(self) -> int:
        return self.weights.n_outputs

    @property
    def n_features(self) -> int:
        return self.weights.n_features

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        features = ModelInput(context, node.inputs[0])
        stage, weights = self.lower_input(features)
        return stage.append_stage(
            stage.kernels.LinearStage,
            weights,
            n_columns=self.n_outputs,
            cost=self.estimate_cost(features, stage, self.n_outputs),
        )

    def lower_input(self, features: ModelInput) -> tuple[PlanNode, Any]:
        """Return the input stage, and the `WeightView` of its compute dtype."""
        dtype, packed = features.float_dtype, self.weights
        compute_dtype = features.get_compute_dtype(dtype, packed.data.dtype)
        view_class = get_kernel_module(compute_dtype).WeightView
        intercepts = self.intercepts
        if dtype == FLOAT32 and self.float32_intercepts is not None:
            intercepts = self.float32_intercepts
        weights = self.get_derived(
            (view_class, intercepts is self.intercepts),
            lambda: view_class(
                packed.data,
                self.get_intercepts(intercepts, compute_dtype),
                packed.n_features,
                packed.last_panel_width,
            ),
        )
        output_dtype = np.result_type(dtype, self.parameter_dtype)
        stage = features.lower(
            self.n_features, compute_dtype, output_dtype, self.center
        )
        return stage, weights

    def estimate_cost(
        self, features: ModelInput, stage: PlanNode, n_outputs: float
    ) -> CostEstimate:
        cost = estimate_product_cost(n_outputs, stage.compute_dtype, features.is_sparse)
        return features.get_cost(cost, self.n_features)


@dataclass(frozen=True, eq=False)
class SparseLinear(ModelOperator):
    """`Linear` with sparse `weights` of shape (n_features, n_outputs)."""

    path = "pruned linear"

    weights: CsrArrays
    intercepts: np.ndarray
    parameter_dtype: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_array("intercepts", self.intercepts, (self.n_outputs,))

    @property
    def n_outputs(self) -> int:
        return self.weights.shape[1]

    @property
    def n_features(self) -> int:
        return self.weights.shape[0]

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        features = ModelInput(context, node.inputs[0])
        is_sparse, values = features.is_sparse, self.weights.data
        dtype = np.result_type(features.float_dtype, self.parameter_dtype)
        compute_dtype = features.get_compute_dtype(dtype, values.dtype)
        kernels = get_kernel_module(compute_dtype)
        weights = self.get_derived(
            (kernels.CheckedCsrMatrix, is_sparse),
            lambda: kernels.CheckedCsrMatrix(self.weights, is_sparse),
        )
        n_products = _SCATTER_PENALTY * len(values) / self.n_features
        per_value = estimate_product_cost(
            n_products, compute_dtype, is_sparse
        ).per_value
        cost = CostEstimate(self.n_outputs * SCORE_SECONDS / 2, per_value)
        return features.lower(self.n_features, compute_dtype, dtype).append_stage(
            kernels.SparseSparseLinearStage if is_sparse else kernels.SparseWeightStage,
            weights,
            self.get_intercepts(self.intercepts, compute_dtype),
            n_columns=self.n_outputs,
            cost=features.get_cost(cost, self.n_features),
        )
