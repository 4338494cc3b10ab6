"""Packed storage of linear models: one operator and deduplicated attributes."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._inputs.array import validate_sparse
from ovx._ir.errors import check_column_count
from ovx._ir.operators.linear import PackedLinear, SparseLinear
from ovx._utils.constant_model import (
    CONSTANT_DECISION_VALUE,
    INPUT_FEATURE_ATTRIBUTES,
    ConstantModel,
)
from ovx._utils.linear_record import LinearRecord, materialize_estimator


@dataclass(frozen=True, eq=False)
class PackedLinearEstimators(Sequence[Any]):
    """An immutable sequence that creates a new estimator on each access."""

    operator: PackedLinear | SparseLinear
    template: Any  # see `LinearRecord`
    attributes: dict[str, Any]  # per-model values that differ from `template`

    def __post_init__(self) -> None:
        for name, entries in self.attributes.items():
            check_column_count(name, len(entries), len(self))

    def __len__(self) -> int:
        return self.operator.n_outputs

    def __getitem__(self, index: int) -> Any:  # type: ignore[override]
        if not 0 <= index < len(self):
            raise IndexError(index)
        if isinstance(self.operator, PackedLinear):
            weights = self.operator.weights.get_output(index)
            return materialize_estimator(self._create_record(index, None, weights))
        matrix = self.operator.weights
        entries = np.flatnonzero(matrix.indices == index)
        columns = matrix.indptr.searchsorted(entries, "right") - 1
        return materialize_estimator(
            self._create_record(index, columns, matrix.data[entries])
        )

    def __iter__(self) -> Iterator[Any]:
        return map(materialize_estimator, self.iter_records())

    def iter_records(self) -> Iterator[Any]:
        """Yield a `LinearRecord` per pruned model, and an estimator for any other."""
        if isinstance(self.operator, PackedLinear):
            yield from map(self.__getitem__, range(len(self)))
            return
        weights = self.unpack_weights()
        for index in range(len(self)):
            row = slice(*weights.indptr[index : index + 2])
            yield self._create_record(index, weights.indices[row], weights.data[row])

    def unpack_weights(self) -> Any:
        """Return a dense or CSR copy of the weights, with a row for each model."""
        if isinstance(self.operator, PackedLinear):
            return self.operator.weights.unpack()
        return sp.csr_matrix(
            validate_sparse(self.operator.weights.to_scipy()).T.tocsr()
        )

    def _create_record(
        self, index: int, columns: np.ndarray | None, weights: np.ndarray
    ) -> LinearRecord | ConstantModel:
        defaults = vars(self.template)
        if (sign := self.operator.constant_signs.get(index)) is not None:
            names = defaults.keys() & INPUT_FEATURE_ATTRIBUTES
            return ConstantModel._from_sign(
                sign, {n: copy.copy(defaults[n]) for n in names}
            )
        attributes = {name: entries[index] for name, entries in self.attributes.items()}
        for name, value in attributes.items():
            if type(defaults[name]) in (int, float) and isinstance(value, np.generic):
                attributes[name] = value.item()  # Restore the Python scalar type.
        return LinearRecord(self.template, attributes, columns, weights)


def stack_coefficients(estimators: Sequence[Any]) -> Any:
    """Return a row for each model: read-only, or CSR if any weights are sparse."""
    if isinstance(estimators, PackedLinearEstimators):
        return _make_read_only(estimators.unpack_weights())
    rows = [
        np.zeros(e.n_features_in_, np.float32) if _is_constant(e) else e.coef_
        for e in estimators
    ]
    if any(map(sp.issparse, rows)):
        return sp.vstack([sp.csr_matrix(row.reshape(1, -1)) for row in rows], "csr")
    return _make_read_only(np.vstack(rows))


def stack_intercepts(estimators: Sequence[Any]) -> np.ndarray:
    if not isinstance(estimators, PackedLinearEstimators):
        parts = [
            np.float32(e.sign * CONSTANT_DECISION_VALUE)
            if _is_constant(e)
            else e.intercept_
            for e in estimators
        ]
        return _make_read_only(np.hstack(parts))
    dtype = np.result_type(np.asarray(estimators.template.intercept_), np.float32)
    intercepts = estimators.operator.intercepts.astype(dtype)
    for index, sign in estimators.operator.constant_signs.items():
        intercepts[index] = sign * CONSTANT_DECISION_VALUE
    return _make_read_only(intercepts)


def _is_constant(estimator: object) -> bool:
    return isinstance(estimator, ConstantModel)


def _make_read_only(matrix: Any) -> Any:
    if isinstance(matrix, np.ndarray):
        matrix.flags.writeable = False
    return matrix
