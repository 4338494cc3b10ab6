"""Decision trees, forests and boosted trees."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ovx._core import MIN_LARGE_BATCH_ROWS, MIN_MEDIUM_BATCH_ROWS, TREE_TILE_ROWS
from ovx._ir.errors import check_array, check_value
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node
from ovx._ir.operators.model import (
    N_PROBE_ROWS,
    ModelOperator,
    count_outputs,
    scatter_outputs,
)
from ovx._ir.operators.scaling import ModelInput
from ovx._kernels.dispatch import FLOAT32, get_kernel_module
from ovx._runtime.cost_model import SCORE_SECONDS, TREE_STEP_SECONDS, CostEstimate
from ovx._runtime.plan import MAX_NESTED_SCORES, ChunkSource, ExecutionPlan, PlanNode

_MAX_FINITE_IN_FLOAT32 = float(np.nextafter(2.0**128 - 2.0**103, 0))  # after rounding
_MAX_PROBE_SPLITS = 4096


@dataclass(frozen=True)
class TreeInputPolicy:
    """The input handling of a library's trees. The defaults accept all values."""

    allows_nan: bool = True
    allows_sparse_nan: bool = True
    allows_infinity: bool = True
    missing_value: float | None = None  # sentinel value treated as NaN
    is_absent_missing: bool = False  # Treat implicit sparse entries as missing.
    rounds_integers: bool = False  # Round integers to float32, except in data frames.


@dataclass(frozen=True, eq=False)
class TreeEnsemble(ModelOperator):
    """`(intercept + leaf values) / divisor`, summed in tree order and in `dtype`.

    The nodes of each tree are in breadth-first order, which implies their children.
    A row goes right if its value, in float64, exceeds the threshold.
    """

    path = "trees"

    features: np.ndarray  # feature index of each node; -1 for a leaf
    values: np.ndarray  # the threshold of a split, or the value of a leaf
    missing_goes_right: np.ndarray
    node_counts: np.ndarray  # shape (n_trees,)
    tree_counts: np.ndarray  # shape (n_outputs,)
    intercepts: np.ndarray
    divisors: np.ndarray
    n_input_columns: int
    dtype: str
    policy: TreeInputPolicy

    def __post_init__(self) -> None:
        super().__post_init__()
        check_value("dtype", self.dtype, self.dtype in ("float32", "float64"))
        output_shape = (self.n_outputs,)
        check_array("intercepts", self.intercepts, output_shape)
        check_array("divisors", self.divisors, output_shape)
        check_array("tree_counts", self.tree_counts, output_shape, "i4 i8")
        check_array("node_counts", self.node_counts, (self.tree_counts.sum(),), "i4 i8")
        node_shape = (int(self.node_counts.sum()),)
        check_array("features", self.features, node_shape, "i4")
        check_array("values", self.values, node_shape)
        check_array("missing_goes_right", self.missing_goes_right, node_shape, "?")

    @property
    def n_outputs(self) -> int:
        return len(self.intercepts)

    @property
    def n_features(self) -> int:
        return self.n_input_columns

    @property
    def merge_key(self) -> tuple[int, str, TreeInputPolicy]:
        return self.n_features, self.dtype, self.policy

    def generate_probe_inputs(
        self, threshold: float, rng: np.random.Generator, allows_sparse: bool
    ) -> np.ndarray:
        """Set each feature to one of its split thresholds, times 1 +/- 1e-5."""
        is_split = (self.features >= 0) & (abs(self.values) < 1e30)
        splits = np.flatnonzero(is_split)[:_MAX_PROBE_SPLITS]
        X = np.zeros((N_PROBE_ROWS, self.n_features))
        for row in X:
            nodes = rng.permutation(splits)
            offsets = rng.choice([-1e-5, 1e-5], len(nodes)) * abs(self.values[nodes])
            row[self.features[nodes]] = self.values[nodes] + offsets
        if self.policy.allows_nan:
            X[-1, rng.random(self.n_features) < 0.5] = np.nan
        return X

    @classmethod
    def merge(cls, operators: dict[int, Self], constant_signs: dict[int, int]) -> Self:
        n_outputs, parts = count_outputs(operators, constant_signs), operators.values()
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("features", "values", "missing_goes_right", "node_counts")
        }
        for name, fill in ("tree_counts", 0), ("intercepts", 0.0), ("divisors", 1.0):
            values = [getattr(part, name) for part in parts]
            arrays[name] = scatter_outputs(operators, values, n_outputs, fill)
        return replace(next(iter(parts)), **arrays, constant_signs=constant_signs)

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        features = ModelInput(context, node.inputs[0])
        dtype = features.get_compute_dtype(np.dtype(self.dtype))
        if context.use_float64 and self.dtype == "float32":
            return self._widen_sums(replace(context, use_float64=False).lower(node))
        kernels, policy = get_kernel_module(dtype), self.policy
        min_rows = features.signature.min_rows
        trees = self.get_derived(kernels, lambda: self._build_traversal(dtype))
        bitsliced, n_steps = None, trees.steps_per_row
        if min_rows >= MIN_MEDIUM_BATCH_ROWS:
            bitsliced = self.get_derived(trees, lambda: _try_bitslicing(trees, dtype))
        if bitsliced:
            is_large = min_rows >= MIN_LARGE_BATCH_ROWS
            n_rows = TREE_TILE_ROWS if is_large else MIN_LARGE_BATCH_ROWS
            n_trees = len(self.node_counts)
            n_steps = min(n_steps, bitsliced.steps_per_block / n_rows + n_trees / 8)
        allows_nan = (
            policy.allows_sparse_nan if features.is_sparse else policy.allows_nan
        )
        create_stage = partial(
            kernels.TreeEnsembleStage,
            max_abs_value=np.inf if policy.allows_infinity else _MAX_FINITE_IN_FLOAT32,
            allow_nan=allows_nan,
            missing_value=np.nan
            if policy.missing_value is None
            else policy.missing_value,
            absent_is_missing=policy.is_absent_missing,
        )
        cost = CostEstimate(n_steps * TREE_STEP_SECONDS, 4 * SCORE_SECONDS)
        stage = features.lower(self.n_features, dtype, np.dtype(self.dtype))
        sums = stage.append_stage(
            create_stage,
            trees,
            bitsliced,
            n_columns=self.n_outputs,
            cost=features.get_cost(cost, self.n_features),
        )
        return replace(sums, row_multiple=TREE_TILE_ROWS if bitsliced else 0)

    def _widen_sums(self, sums: PlanNode) -> PlanNode:
        """Convert `sums` to float64 after float32 accumulation, as in the library."""
        n_tiles = max(1, MAX_NESTED_SCORES // self.n_outputs // TREE_TILE_ROWS)
        plan = ExecutionPlan(sums.kernels.ScoreSink, sums)
        source = ChunkSource(plan=plan, max_rows=n_tiles * TREE_TILE_ROWS)
        plan_node = PlanNode.from_source(source, self.n_outputs, FLOAT32)
        return replace(plan_node, has_float32_activation=True)

    def _build_traversal(self, dtype: np.dtype) -> Any:
        return get_kernel_module(dtype).TraversalEnsemble(
            features=self.features,
            values=self.values,
            missing_goes_right=self.missing_goes_right,
            node_counts=self.node_counts,
            tree_counts=self.tree_counts,
            intercepts=self.get_intercepts(self.intercepts, dtype),
            divisors=self.divisors,
            n_features=self.n_features,
        )


def _try_bitslicing(trees: Any, dtype: np.dtype) -> Any:
    bitsliced = get_kernel_module(dtype).BitslicedEnsemble(trees)
    return bitsliced if bitsliced.is_supported else None
