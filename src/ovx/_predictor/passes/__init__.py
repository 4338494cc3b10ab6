"""The graph rewrites. Each is a function from nodes to equivalent nodes."""

from collections.abc import Sequence
from typing import Any

from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node
from ovx._predictor.passes.fold_scalers import fold_scalers
from ovx._predictor.passes.hoist_checks import hoist_dense_checks
from ovx._predictor.passes.merge_models import merge_models
from ovx._predictor.passes.prune_votes import prune_pairwise_votes
from ovx._predictor.passes.quantize import quantize_linear_models


def optimize_imported(roots: Sequence[Node | None]) -> list[Any]:
    """Run the passes that make imported nodes executable. They copy all weights."""
    return merge_models(fold_scalers(hoist_dense_checks(roots)))


def optimize_request(output: Node, context: LoweringContext) -> Node:
    """Run the passes that depend on the requested `output` and the input signature."""
    return prune_pairwise_votes(quantize_linear_models(output, context), context)
