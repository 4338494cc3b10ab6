"""Execution plans: which kernel stages to create, and how they are connected."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ovx._inputs.batch import MAX_CHUNK_ROWS, InputBatch, KernelInput
from ovx._kernels.dispatch import FLOAT64, get_kernel_module
from ovx._runtime.cost_model import CostEstimate, estimate_pass_cost

if TYPE_CHECKING:
    from ovx._kernels.dispatch import KernelModule

MAX_NESTED_SCORES = 1 << 17  # maximum number of scores per chunk of a nested plan

ChunkFetcher = Callable[[InputBatch, int, int], KernelInput]  # (batch, start, stop)


class ChunkSource(NamedTuple):
    """The data source of an input stage: by default, `InputBatch.numeric`."""

    fetch_scores: ChunkFetcher | None = None  # computes scores in Python
    plan: ExecutionPlan | None = None  # nested plan whose result is the input
    max_rows: int = MAX_CHUNK_ROWS


@dataclass(frozen=True, eq=False, slots=True)
class PlanNode:
    """A factory of one kernel stage, which receives the stages of `inputs`.

    Stages hold scratch memory, so each thread creates its own. Nodes that have an
    input in common share its stage, and so compute it once.
    """

    create_stage: Callable[..., Any]
    inputs: tuple[PlanNode, ...]
    n_columns: int
    compute_dtype: np.dtype  # selects the kernel module; uniform within a plan
    output_dtype: np.dtype | None  # result dtype; None uses the Python scores' dtype
    cost: CostEstimate
    source: ChunkSource | None = None  # set only for an input stage
    row_multiple: int = 0  # block size in rows; a partial block costs nearly as much
    # The source model applies the sigmoid or the softmax in float32.
    has_float32_activation: bool = False

    @classmethod
    def from_source(
        cls, source: ChunkSource, n_columns: int, output_dtype: np.dtype | None = None
    ) -> Self:
        """Return the float64 input stage for the scores from `source`."""
        create_stage = partial(get_kernel_module(FLOAT64).DenseInputStage, n_columns)
        cost = estimate_pass_cost(n_columns)
        return cls(create_stage, (), n_columns, FLOAT64, output_dtype, cost, source)

    @classmethod
    def concatenate(cls, nodes: Sequence[PlanNode]) -> PlanNode:
        """Return the columns of `nodes`, which have one `compute_dtype`."""
        if len(nodes) == 1:
            return nodes[0]
        n_columns = sum(node.n_columns for node in nodes)
        return cls(
            nodes[0].kernels.ConcatStage,
            tuple(nodes),
            n_columns,
            nodes[0].compute_dtype,
            np.result_type(*{node.output_dtype for node in nodes}),
            estimate_pass_cost(n_columns),
        )

    @property
    def kernels(self) -> KernelModule:
        return get_kernel_module(self.compute_dtype)

    @property
    def nested_plan(self) -> ExecutionPlan | None:
        return self.source.plan if self.source else None

    def append_stage(
        self,
        stage_class: Callable[..., Any],
        *arguments: Any,
        n_columns: int | None = None,
        output_dtype: np.dtype | None = None,
        n_passes: float = 1,
        cost: CostEstimate | None = None,
    ) -> PlanNode:
        """Return the node of `stage_class(stage, *arguments)`.

        `cost` defaults to that of `n_passes` over the columns of this node.
        """
        return PlanNode(
            lambda stage: stage_class(stage, *arguments),
            (self,),
            n_columns or self.n_columns,
            self.compute_dtype,
            self.output_dtype if output_dtype is None else output_dtype,
            cost or estimate_pass_cost(self.n_columns, n_passes),
        )

    def iter_ancestors(self, visited: set[PlanNode]) -> Iterator[PlanNode]:
        """Yield this node after its inputs, except for those in `visited`."""
        if self not in visited:
            visited.add(self)
            for node in self.inputs:
                yield from node.iter_ancestors(visited)
            yield self


class ExecutionPlan:
    """`create_sink` receives the stages of `outputs`, and `postprocess` its result.

    Scores are returned in the `output_dtype` of the last of `outputs`. The `cost` of
    the sink defaults to that of `n_passes` over the first.
    """

    def __init__(
        self,
        create_sink: Callable[..., Any],
        *outputs: PlanNode,
        postprocess: Callable[[Any], Any] | None = None,
        n_passes: float = 1,
        cost: CostEstimate | None = None,
    ) -> None:
        self.create_sink, self.outputs = create_sink, outputs
        self.postprocess = postprocess
        visited: set[PlanNode] = set()
        self.nodes = [n for output in outputs for n in output.iter_ancestors(visited)]
        sources = [node.source for node in self.nodes if node.source]
        subplans = [source.plan for source in sources if source.plan]
        costs = [node.cost for node in self.nodes] + [plan.cost for plan in subplans]
        costs.append(cost or estimate_pass_cost(outputs[0].n_columns, n_passes))
        self.cost: CostEstimate = CostEstimate(*map(sum, zip(*costs, strict=True)))
        self.max_rows: int = min(
            [s.max_rows for s in sources] + [p.max_rows for p in subplans]
        )
        self.row_multiple: int = max(
            [n.row_multiple for n in self.nodes] + [p.row_multiple for p in subplans]
        )
        self.requires_python: bool = any(s.fetch_scores for s in sources) or any(
            plan.requires_python for plan in subplans
        )
        # A cached context binds X to every input stage, but a nested plan replaces X.
        self.is_cacheable = not (self.requires_python or (subplans and sources[1:]))

    def estimate_seconds(self, batch: InputBatch) -> float:
        assert batch.numeric
        per_row, per_value = self.cost
        seconds = per_row * batch.n_rows + per_value * batch.numeric.n_stored_values
        return seconds + batch.numeric.fetch_seconds
