"""Output codes: the distance from the scores of a row to the code of each class."""

from dataclasses import dataclass

import numpy as np

from ovx._core import MAX_LANES
from ovx._ir.errors import check_array, check_column_count
from ovx._ir.node import Node, Operator
from ovx._kernels.dispatch import FLOAT64
from ovx._runtime.plan import PlanNode


@dataclass(frozen=True, eq=False)
class CodeDistance(Operator):
    """The negated Euclidean distance to each row of `code_book`."""

    requires_float64 = True

    code_book: np.ndarray  # shape (n_classes, n_models)
    ignored_columns: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        shape = len(self.code_book), np.shape(self.code_book)[-1]
        check_array("code_book", self.code_book, shape)

    def infer_column_count(self, *inputs: Node) -> int:
        check_column_count("code_book", self.code_book.shape[1], inputs[0].n_columns)
        return len(self.code_book)

    def lower_stage(self, scores: PlanNode) -> PlanNode:
        n_classes = len(self.code_book)
        columns = np.delete(np.arange(scores.n_columns), list(self.ignored_columns))
        codes = np.zeros((len(columns), n_classes + MAX_LANES))
        codes[:, :n_classes] = self.code_book.T[columns]
        return scores.append_stage(
            scores.kernels.CodeDistanceStage,
            codes,
            columns,
            n_classes,
            n_columns=n_classes,
            output_dtype=FLOAT64,
            n_passes=n_classes / 8,
        )
