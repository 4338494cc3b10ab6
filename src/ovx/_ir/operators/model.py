"""The base class of the operators that store model parameters."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from ovx._ir.errors import check_array, check_column_count, check_value
from ovx._ir.node import Node, Operator

N_PROBE_ROWS = 4  # number of rows used to verify an import


@dataclass(frozen=True, eq=False)
class ModelOperator(Operator):
    """Computes one raw score per output from a matrix of features."""

    path: ClassVar[str]  # name that `describe` reports

    # The sign of each constant output: 1, -1, or 0 if it had no training rows.
    constant_signs: dict[int, int] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        check_constant_signs(self.constant_signs, self.n_outputs)

    @property
    def n_outputs(self) -> int:
        raise NotImplementedError

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    def infer_column_count(self, *inputs: Node) -> int:
        (features,) = inputs
        check_column_count("the input of a model", features.n_columns, self.n_features)
        return self.n_outputs

    @property
    def merge_key(self) -> Hashable:
        """A key that `merge` requires to be equal, besides the class and input."""
        return None

    @classmethod
    def merge(cls, operators: dict[int, Self], constant_signs: dict[int, int]) -> Any:
        """Return one operator that shares no array with `operators`.

        Each key of `operators` is the index of the first output of its value.
        """
        raise NotImplementedError

    def fold_output_affine(self, scale: float, shift: float) -> Self | None:
        """Return the operator of `scale * output + shift` in float64, if it exists."""
        return None

    def generate_probe_inputs(
        self, threshold: float, rng: np.random.Generator, allows_sparse: bool
    ) -> Any:
        """Return `N_PROBE_ROWS` rows whose first output is close to `threshold`."""
        raise NotImplementedError

    def get_intercepts(self, intercepts: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Return `intercepts` in `dtype`, with extreme values for constant outputs."""
        intercepts, signs = intercepts.astype(dtype), self.constant_signs
        # Finite, since a non-finite score makes a kernel scan its input for NaN.
        magnitude = np.finfo(dtype).max / 4
        intercepts[list(signs)] = [magnitude * sign for sign in signs.values()]
        return intercepts


@dataclass(frozen=True, eq=False)
class Constant(Operator):
    """The raw score of a constant model. It is merged into an adjacent model."""

    sign: int

    def infer_column_count(self, *inputs: Node) -> int:
        return 1


@dataclass(frozen=True, eq=False)
class CsrArrays:
    """A CSR matrix in the dtypes that kernels read. The kernels check the indices."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]

    def __post_init__(self) -> None:
        check_array("data", self.data, (np.size(self.data),))
        check_array("indices", self.indices, self.data.shape, "i4")
        check_array("indptr", self.indptr, (self.shape[0] + 1,), "i8")

    @classmethod
    def from_scipy(cls, matrix: sp.csr_array, dtype: np.dtype) -> Self:
        return cls(
            matrix.data.astype(dtype),
            matrix.indices.astype(np.int32),
            matrix.indptr.astype(np.int64),
            (int(matrix.shape[0]), int(matrix.shape[1])),
        )

    def to_scipy(self) -> sp.csr_array:
        return sp.csr_array((self.data, self.indices, self.indptr), self.shape)


def check_constant_signs(signs: dict[int, int], n_outputs: int) -> None:
    check_value("n_outputs", n_outputs, n_outputs > 0)
    for index, sign in signs.items():
        is_valid = 0 <= index < n_outputs and sign in (-1, 0, 1)
        check_value(f"constant_signs[{index}]", sign, is_valid)


def count_outputs(operators: dict[int, Any], constant_signs: dict[int, int]) -> int:
    """Return the number of outputs of the result of `ModelOperator.merge`."""
    return len(constant_signs) + sum(op.n_outputs for op in operators.values())


def scatter_outputs(
    operators: dict[int, Any], values: Sequence[np.ndarray], n_outputs: int, fill: Any
) -> np.ndarray:
    """Return the per-output `values` of `operators`, and `fill` for the constants."""
    result = np.full(n_outputs, fill)
    for start, array in zip(operators, values, strict=True):
        result[start : start + len(array)] = array
    return result
