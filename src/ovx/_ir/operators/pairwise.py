"""One-vs-one: the operators that reduce pairwise scores to per-class scores.

The pairs (i, j) are (0, 1), (0, 2), ..., (1, 2), ... A positive score votes for j.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import isqrt

import numpy as np

from ovx._core import TILE_ROWS
from ovx._ir.errors import check_array, check_column_count
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, Operator
from ovx._ir.operators.activations import ElementwiseOperator
from ovx._ir.operators.columns import get_column_count
from ovx._ir.operators.selection import OutputOperator
from ovx._kernels.dispatch import FLOAT64
from ovx._runtime.plan import MAX_NESTED_SCORES, ChunkSource, ExecutionPlan, PlanNode


def count_pairs(n_classes: int) -> int:
    return n_classes * (n_classes - 1) // 2


def count_classes(n_pairs: int) -> int:
    """Return the largest number of classes that have at most `n_pairs` pairs."""
    return (1 + isqrt(1 + 8 * n_pairs)) // 2


@dataclass(frozen=True, eq=False)
class PairwiseVote(Operator):
    """The votes of each class, plus its summed confidence mapped into (-1/3, 1/3).

    The signs of the input are the votes, unless a second input holds the votes.
    """

    initial_votes: np.ndarray
    # Class 0 is a virtual label, and the outputs are the vote margins over it.
    is_label_ranking: bool = False
    counts_only: bool = False  # Omit the confidence term, as libsvm does.

    def __post_init__(self) -> None:
        check_array("initial_votes", self.initial_votes, (np.size(self.initial_votes),))

    def infer_column_count(self, *inputs: Node) -> int:
        n_classes = len(self.initial_votes)
        n_pairs = super().infer_column_count(*inputs)
        check_column_count("the input of the vote", n_pairs, count_pairs(n_classes))
        return n_classes - self.is_label_ranking

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        scores, *decisions = context.lower_all(node.inputs, self.counts_only)
        n_columns = get_column_count(node)
        if scores.compute_dtype == FLOAT64 and not (decisions or self.is_label_ranking):
            return scores.append_stage(
                scores.kernels.VoteScoreStage,
                self.initial_votes,
                self.counts_only,
                n_columns=n_columns,
                output_dtype=FLOAT64,
            )
        # Only the sink returns float64 from float32 scores, or reads two inputs.
        plan = self.lower_result(context, node)
        max_rows = max(TILE_ROWS, MAX_NESTED_SCORES // n_columns)
        source = ChunkSource(
            None, plan, plan.max_rows if plan.requires_python else max_rows
        )
        return PlanNode.from_source(source, n_columns, FLOAT64)

    def lower_result(
        self,
        context: LoweringContext,
        node: Node,
        postprocess: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> ExecutionPlan:
        inputs = context.lower_all(node.inputs)
        create_sink = partial(
            inputs[0].kernels.VoteScoreSink,
            initial_votes=self.initial_votes,
            is_label_ranking=self.is_label_ranking,
        )
        return ExecutionPlan(create_sink, *inputs, postprocess=postprocess)


@dataclass(frozen=True, eq=False)
class VoteOutput(OutputOperator):
    """Reads a `PairwiseVote`, and computes it in its own sink."""

    def infer_column_count(self, *inputs: Node) -> int | None:
        self.get_vote(inputs[0])
        return inputs[0].n_columns

    @staticmethod
    def get_vote(node: Node) -> PairwiseVote:
        if not isinstance(node.operator, PairwiseVote):
            raise TypeError(f"Expected a PairwiseVote, got {node!r}.")
        return node.operator


@dataclass(frozen=True, eq=False)
class VoteArgMax(VoteOutput):
    """The class with the highest vote score."""

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        (votes,) = node.inputs
        inputs = context.lower_all(votes.inputs)
        create_sink = partial(
            inputs[0].kernels.VoteArgMaxSink,
            initial_votes=self.get_vote(votes).initial_votes,
            labels=context.classes,
        )
        return ExecutionPlan(create_sink, *inputs)


@dataclass(frozen=True, eq=False)
class BinaryVoteScore(VoteOutput):
    """The vote score of class 1 of two, negated where class 0 is predicted."""

    def lower_result(self, context: LoweringContext, node: Node) -> ExecutionPlan:
        def get_signed_score(scores: np.ndarray) -> np.ndarray:
            first, second = scores.T
            return np.where(second > first, second, -abs(second))

        (votes,) = node.inputs
        return self.get_vote(votes).lower_result(context, votes, get_signed_score)


@dataclass(frozen=True, eq=False)
class PairwiseCoupling(Operator):
    """The class probabilities that best fit the pairwise probabilities."""

    requires_float64 = True

    matches_libsvm: bool = False  # Stop iterating before convergence, as libsvm does.

    def infer_column_count(self, *inputs: Node) -> int:
        n_classes = count_classes(n_pairs := get_column_count(inputs[0]))
        check_column_count("the input of the coupling", n_pairs, count_pairs(n_classes))
        return n_classes

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        n_classes = count_classes(scores.n_columns)
        return scores.append_stage(
            scores.kernels.PairwiseCouplingStage,
            n_classes,
            self.matches_libsvm,
            n_columns=n_classes,
            output_dtype=FLOAT64,
            n_passes=n_classes / 8,
        )


@dataclass(frozen=True, eq=False)
class BinaryCoupling(ElementwiseOperator):
    """libsvm's coupling iteration, which it also runs for a binary model."""

    requires_float64 = True

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        return scores.append_stage(scores.kernels.BinaryCouplingStage, n_passes=8)
