"""The binary problems of each meta-estimator: their rows, targets and names.

A problem's arrays are built on demand, so a problem set uses no more memory than `y`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._ir.operators.pairwise import count_classes, count_pairs

LabelNames = Sequence[Any] | np.ndarray


def build_class_indicator(y: np.ndarray, n_classes: int) -> Any:
    """Convert the class indices `y` to a CSC indicator with at least two columns."""
    entries = np.ones(len(y), bool), (np.arange(len(y)), y)
    return sp.csc_array(entries, shape=(len(y), max(2, n_classes)))


def _get_column_rows(matrix: Any, column: int) -> np.ndarray:
    """Return the row indices of the stored values in `column` of a CSC matrix."""
    return matrix.indices[matrix.indptr[column] : matrix.indptr[column + 1]]


class BinaryProblemSet(ABC):
    """An indexed set of binary problems over the rows of one X."""

    n_rows: int
    has_row_subsets = False  # whether any problem uses only a subset of the rows
    targets = np.array([0, 1])  # the values of the negative and the positive class
    empty_problem_sign = 0  # the `ConstantModel.sign` of a problem with no rows

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def get_problem(self, index: int) -> tuple[np.ndarray | None, np.ndarray]:
        """Return a problem's sorted row indices (None for all rows) and targets."""

    @abstractmethod
    def get_name(self, index: int) -> str:
        """Return the name of problem `index` for errors and warnings."""

    @abstractmethod
    def with_targets(self, Y: Any) -> "BinaryProblemSet":
        """Return an equivalent problem set on the rows of the CSC indicator `Y`."""

    def get_weights(self, index: int) -> np.ndarray | None:
        """Return the row weights that are specific to problem `index`, or None."""
        return None

    def get_constant_label(self, index: int, value: int) -> str | None:
        """Return the label to report if all targets of problem `index` equal `value`.

        None suppresses the warning.
        """
        return None

    def align_models(self, old_models: Sequence[Any]) -> list[Any]:
        """Return each problem's model from `old_models`, or None if it is new.

        `old_models` holds the models of a fit that may have had fewer labels.
        """
        return [*old_models, *[None] * (len(self) - len(old_models))]


class OneVsRestProblems(BinaryProblemSet):
    """One problem on all rows for each column of the canonical CSC indicator `Y`."""

    def __init__(self, Y: Any, names: LabelNames) -> None:
        self.Y, self.names, self.n_rows = Y, names, Y.shape[0]

    def __len__(self) -> int:
        return self.Y.shape[1]

    def get_problem(self, index: int) -> tuple[np.ndarray | None, np.ndarray]:
        targets = np.zeros(self.n_rows, dtype=np.int64)
        targets[self.get_positive_rows(index)] = 1
        return None, targets

    def get_positive_rows(self, index: int) -> np.ndarray:
        return _get_column_rows(self.Y, index)

    def get_name(self, index: int) -> str:
        return f"label {self.names[index]}"

    def with_targets(self, Y: Any) -> BinaryProblemSet:
        # A binary target has two columns but one problem, that of the second column.
        return OneVsRestProblems(Y[:, -len(self) :], self.names)

    def get_constant_label(self, index: int, value: int) -> str:
        return f"{self.names[index]}" if value else f"not {self.names[index]}"


class WeightedOneVsRestProblems(OneVsRestProblems):
    """One-vs-rest problems with a column of row weights for each label.

    `weights` is a dense array or a canonical CSC matrix. A problem excludes its
    zero-weight rows unless `keeps_rows` is true, which a precomputed kernel requires
    because all its models must accept the same columns.
    """

    empty_problem_sign = -1  # a label with no weighted rows is never predicted

    def __init__(
        self, Y: Any, names: LabelNames, weights: Any, keeps_rows: bool
    ) -> None:
        super().__init__(Y, names)
        self.weights, self.has_row_subsets = weights, not keeps_rows

    def get_problem(self, index: int) -> tuple[np.ndarray | None, np.ndarray]:
        targets, column = super().get_problem(index)[1], self.get_weight_column(index)
        if not self.has_row_subsets or column.all():
            return None, targets
        return (rows := np.flatnonzero(column)), targets[rows]

    def get_weights(self, index: int) -> np.ndarray | None:
        column = self.get_weight_column(index)
        column = column[column != 0] if self.has_row_subsets else column
        # Returning None supports 0/1 masks for estimators without `sample_weight`.
        return None if (column == 1).all() else column

    def get_weight_column(self, index: int) -> np.ndarray:
        """Return the weights of label `index` for all rows, including the zeros."""
        if not sp.issparse(weights := self.weights):
            return weights[:, index].astype(np.float64)
        column = np.zeros(self.n_rows)
        entries = slice(*weights.indptr[index : index + 2])
        column[weights.indices[entries]] = weights.data[entries]
        return column


class LabelPairProblems(BinaryProblemSet):
    """One problem for each pair of labels, on the rows with exactly one of the two."""

    has_row_subsets = True

    def __init__(self, Y: Any, names: LabelNames) -> None:
        self.Y, self.names, self.n_rows = Y, names, Y.shape[0]

    def __len__(self) -> int:
        return count_pairs(self.Y.shape[1])

    def get_pair(self, index: int) -> tuple[int, int]:
        """Return element `index` of (0, 1), (0, 2), ..., (1, 2), ..."""
        # In reverse order, the pairs that share a first label are the rows of a
        # triangular array.
        last_label, reverse_index = self.Y.shape[1] - 1, len(self) - 1 - index
        row = count_classes(reverse_index) - 1
        return last_label - 1 - row, last_label - (reverse_index - count_pairs(row + 1))

    def get_problem(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rows_a, rows_b = (_get_column_rows(self.Y, k) for k in self.get_pair(index))
        rows = np.concatenate((rows_a, rows_b), dtype=np.intp)
        order = rows.argsort(kind="stable")
        rows = rows[order]
        is_boundary = np.ones(len(rows) + 1, dtype=bool)
        is_boundary[1:-1] = rows[1:] != rows[:-1]
        is_unique = is_boundary[1:] & is_boundary[:-1]
        return rows[is_unique], (order[is_unique] >= len(rows_a)).astype(np.int64)

    def get_name(self, index: int) -> str:
        first, second = self.get_pair(index)
        return f"the pair ({self.names[first]}, {self.names[second]})"

    def with_targets(self, Y: Any) -> BinaryProblemSet:
        return LabelPairProblems(Y, self.names)


class LabelRankingProblems(BinaryProblemSet):
    """The problems of calibrated label ranking: all pairs, with a virtual label first.

    In a pair with a real label, the virtual label is the complement of that label,
    so its pairs are the one-vs-rest problems.
    """

    has_row_subsets = True

    def __init__(self, Y: Any, names: LabelNames) -> None:
        self.label_problems = OneVsRestProblems(Y, names)
        self.pair_problems = LabelPairProblems(Y, names)
        self.n_rows = Y.shape[0]

    def __len__(self) -> int:
        return len(self.label_problems) + len(self.pair_problems)

    def _resolve_index(self, index: int) -> tuple[BinaryProblemSet, int]:
        """Return the problem set that contains `index`, and the index within it."""
        if index < (n_labels := len(self.label_problems)):
            return self.label_problems, index
        return self.pair_problems, index - n_labels

    def get_problem(self, index: int) -> tuple[np.ndarray | None, np.ndarray]:
        problems, index = self._resolve_index(index)
        return problems.get_problem(index)

    def get_name(self, index: int) -> str:
        problems, index = self._resolve_index(index)
        return problems.get_name(index)

    def with_targets(self, Y: Any) -> BinaryProblemSet:
        return LabelRankingProblems(Y, self.label_problems.names)

    def get_constant_label(self, index: int, value: int) -> str | None:
        problems, index = self._resolve_index(index)
        return problems.get_constant_label(index, value)

    def align_models(self, old_models: Sequence[Any]) -> list[Any]:
        # With the virtual label at index 0, the problems are all pairs in order.
        n_previous_labels, models = count_classes(len(old_models)) - 1, iter(old_models)
        second_labels = np.triu_indices(len(self.label_problems) + 1, 1)[1]
        return [next(models) if k <= n_previous_labels else None for k in second_labels]


class OneVsOneProblems(LabelPairProblems):
    """One problem for each pair of classes. `y` holds indices into `names`."""

    def __init__(self, y: np.ndarray, names: LabelNames) -> None:
        super().__init__(build_class_indicator(y, len(names)), names)

    def get_constant_label(self, index: int, value: int) -> str:
        return f"not {self.names[self.get_pair(index)[1 - value]]}"


class OutputCodeProblems(BinaryProblemSet):
    """One problem for each column of `code_book`. `y` holds indices of its rows."""

    def __init__(self, y: np.ndarray, code_book: np.ndarray) -> None:
        self.y, self.code_book, self.n_rows = y, code_book, len(y)
        self.targets = np.array([min(code_book.min(), 0), 1], np.int64)

    def __len__(self) -> int:
        return self.code_book.shape[1]

    def get_problem(self, index: int) -> tuple[None, np.ndarray]:
        return None, self.code_book[:, index].astype(np.int64)[self.y]

    def get_name(self, index: int) -> str:
        return f"column {index} of the code book"

    def with_targets(self, Y: Any) -> BinaryProblemSet:
        return OutputCodeProblems(Y.tocsr().indices, self.code_book)
