"""Moving the weights of linear models into one operator, as each model is fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ovx._estimators.packed_linear import PackedLinearEstimators
from ovx._importers.linear import (
    get_binary_activation,
    get_linear_operator,
    is_plain_linear,
)
from ovx._inputs.array import compute_indptr, to_canonical_csr
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.operators.linear import Linear, PackedLinear, SparseLinear
from ovx._ir.operators.model import CsrArrays
from ovx._ir.operators.packed_weights import PackedWeights
from ovx._kernels.dispatch import FLOAT32, FLOAT64
from ovx._utils.constant_model import ConstantModel
from ovx._utils.estimator_equality import SCALAR_TYPES, are_structurally_equal
from ovx._utils.estimator_inspection import get_sklearn_class_name, is_defined_in
from ovx._utils.linear_record import (
    LinearRecord,
    copy_attribute,
    create_instance,
    create_template,
    materialize_estimator,
)
from ovx._utils.sklearn_compat import get_csr_class


def try_packing(estimators: Sequence[Any]) -> Sequence[Any]:
    """Return a packed copy of `estimators` if possible, and else `estimators`."""
    if isinstance(estimators, PackedLinearEstimators):
        return estimators
    packer = LinearEstimatorPacker(len(estimators))
    for index, estimator in enumerate(estimators):
        if isinstance(estimator, ConstantModel):
            packer.add(index, estimator)
        elif not packer.try_add(index, _convert_sparsified(estimator)):
            return estimators
    packed = packer.finish()
    return packed if isinstance(packed, PackedLinearEstimators) else estimators


class LinearEstimatorPacker:
    """Receives models in any order, and stores one copy of their weights."""

    def __init__(self, n_models: int, is_enabled: bool = True) -> None:
        self._is_enabled = is_enabled
        self._unpacked: list[Any] = [None] * n_models
        self._records: dict[int, LinearRecord] = {}
        self._intercepts = np.zeros(n_models)
        # Set by the first non-constant model. Later models must match `_signature`.
        self._template: Any = None
        self._signature: tuple[Any, ...] = ()
        self._weights: PackedWeights | None = None  # None for pruned models
        self._parameter_dtype = FLOAT64  # dtype of materialized pruned models
        # Many pruned models share a template, so its differences are cached.
        self._last_template: tuple[Any, dict[str, Any] | None] = None, None

    def add(self, index: int, model: Any) -> None:
        """Store an estimator or record. Disable packing if `try_add` fails."""
        if isinstance(model, ConstantModel) or not self._is_enabled:
            self._unpacked[index] = materialize_estimator(model)
        elif not self.try_add(index, model):
            self._unpacked[index] = materialize_estimator(model)
            self._is_enabled = False
            for position, record in self._records.items():
                self._unpacked[position] = record.materialize()

    def try_add(self, index: int, model: Any) -> bool:
        if isinstance(model, LinearRecord):
            return self._try_add_pruned(index, model)
        if (linear := _get_packable_operator(model)) is None:
            return False
        coef, dtype = model.coef_, linear.parameter_dtype
        attributes = self._find_differences(model, coef.shape, coef.dtype, dtype)
        if attributes is None:
            return False
        if self._weights is None:
            self._weights = PackedWeights.allocate(
                len(self._unpacked), coef.size, coef.dtype
            )
            self._parameter_dtype = dtype
        self._weights.set_output(index, linear.weights[0])
        weights = self._weights.get_output(index)
        self._records[index] = LinearRecord(self._template, attributes, None, weights)
        self._intercepts[index] = linear.intercepts[0]
        return True

    def finish(self) -> Sequence[Any]:
        """Return all models: packed if possible, and else in a list."""
        if not (self._is_enabled and self._records):
            return self._unpacked
        signs = {
            i: m.sign for i, m in enumerate(self._unpacked) if i not in self._records
        }
        names = sorted(
            {name for record in self._records.values() for name in record.attributes}
        )
        attributes = {name: self._collect_entries(name) for name in names}
        arguments = self._intercepts, self._parameter_dtype.name
        operator = (
            SparseLinear(self._pop_sparse_weights(), *arguments, constant_signs=signs)
            if self._weights is None
            else PackedLinear(self._weights, *arguments, constant_signs=signs)
        )
        return PackedLinearEstimators(operator, self._template, attributes)

    def _try_add_pruned(self, index: int, record: LinearRecord) -> bool:
        template = record.template
        if template is not self._last_template[0]:
            estimator = object.__new__(type(template))
            vars(estimator).update(vars(template), coef_=np.zeros((1, 1)))
            attributes = None
            if _get_packable_operator(estimator):
                attributes = self._find_differences(estimator, template.coef_, "pruned")
            self._last_template = template, attributes
        if (attributes := self._last_template[1]) is None:
            return False
        self._records[index] = LinearRecord(
            self._template,
            attributes | record.attributes,
            record.columns,
            record.weights,
        )
        intercept = record.attributes.get("intercept_", template.intercept_)
        self._intercepts[index] = np.asarray(intercept).item()
        return True

    def _find_differences(
        self, estimator: Any, shape: tuple[int, ...], *storage: Any
    ) -> dict[str, Any] | None:
        """Return the attributes that differ from the template; None if incompatible.

        `storage` identifies the weight format, which must also match `_signature`.
        """
        state = vars(estimator) | {"coef_": shape}
        activation = get_binary_activation(estimator, get_sklearn_class_name(estimator))
        signature = type(estimator), activation, shape, set(state), *map(str, storage)
        if self._template is None:
            if hasattr(estimator, "predict_proba") and not activation.operators:
                return None  # `predict_proba` requires the estimator object.
            self._template = create_instance(type(estimator), state)
            self._signature = signature
        elif signature != self._signature:
            return None
        template_state = vars(self._template)
        return {
            name: copy_attribute(value)
            for name, value in state.items()
            if value is not template_state[name]
            and not are_structurally_equal((value, template_state[name]))
        }

    def _pop_sparse_weights(self) -> CsrArrays:
        """Return the pruned weights as feature-major CSR, freeing temporaries."""
        default = LinearRecord(None, {}, np.empty(0, np.int32), np.empty(0, FLOAT32))
        records: list[Any] = [
            self._records.pop(i, default) for i in range(len(self._unpacked))
        ]
        indptr = compute_indptr(np.array([len(record.weights) for record in records]))
        columns = np.concatenate([record.columns for record in records])
        weights = np.concatenate([record.weights for record in records])
        del records
        indptr = indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr
        shape = self._template.coef_[-1], len(self._unpacked)
        matrix = sp.csc_array((weights, columns, indptr), shape).tocsr()
        del columns, weights
        return CsrArrays.from_scipy(matrix, FLOAT32)

    def _collect_entries(self, name: str) -> Any:
        """Return the attribute `name` of all models, in one array if possible."""
        default = vars(self._template)[name]
        entries = [default] * len(self._unpacked)
        for index, record in self._records.items():
            entries[index] = record.attributes.get(name, default)
        types = {
            (type(e), getattr(e, "shape", ()), getattr(e, "dtype", 0)) for e in entries
        }
        is_numeric = type(default) in (int, float) or (
            isinstance(default, np.ndarray | np.number) and default.dtype.kind in "biuf"
        )
        return np.array(entries) if is_numeric and len(types) == 1 else entries


def _is_plain_data(value: object, max_depth: int = 5) -> bool:
    """Whether `value` can be compared and copied: it has no cycle, and no lock."""
    if isinstance(value, (*SCALAR_TYPES, np.ndarray)):
        return True
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return max_depth > 0 and all(
            _is_plain_data(item, max_depth - 1) for item in items
        )
    is_library = is_defined_in(value, ("sklearn", "numpy", "_loss"))
    return is_library and _is_plain_data(getattr(value, "__dict__", {}), max_depth - 1)


def _get_packable_operator(estimator: Any) -> Linear | None:
    """Return the operator of a binary linear model whose `coef_` can be moved."""
    state = getattr(estimator, "__dict__", {})
    coef = state.get("coef_")
    if not (
        isinstance(coef, np.ndarray)
        and coef.dtype in (FLOAT32, FLOAT64)
        and is_plain_linear(estimator)
        and _is_plain_data(state)
    ):
        return None
    try:
        linear = get_linear_operator(estimator)
    except UnsupportedModelError:
        return None
    # Averaged SGD continues training through an alias of `coef_`.
    arrays = (v for k, v in state.items() if k != "coef_" and type(v) is np.ndarray)
    is_aliased = any(np.may_share_memory(coef, array) for array in arrays)
    return linear if linear.n_outputs == 1 and not is_aliased else None


def _convert_sparsified(estimator: Any) -> Any:
    """Return a sparsified estimator as a `LinearRecord`, if that is lossless."""
    coef: Any = getattr(estimator, "__dict__", {}).get("coef_")
    if not (
        type(coef) is get_csr_class()
        and coef.shape[:-1] == (1,)
        and coef.dtype == FLOAT64
        and is_plain_linear(estimator)
        and vars(template := create_template(estimator)).keys()
        == vars(estimator).keys()
    ):
        return estimator
    coef = to_canonical_csr(coef)
    with np.errstate(over="ignore"):
        weights = coef.data.astype(FLOAT32)
    is_exact = np.array_equal(weights, coef.data)
    return LinearRecord(template, {}, coef.indices, weights) if is_exact else estimator
