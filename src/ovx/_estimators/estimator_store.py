"""Storage and compilation policy for the binary models of one fit.

They are compiled on first use. Once `estimators_` has exposed them, each call compares
a fingerprint, and a mismatch recompiles them. A fingerprint does not cover trees, so
exposed trees are recompiled per batch if `should_compile(X)`, and else run in Python.
"""

import copy
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Self
from weakref import WeakValueDictionary

from ovx._core import Fingerprint
from ovx._estimators.linear_packer import try_packing
from ovx._estimators.packed_linear import PackedLinearEstimators
from ovx._importers.binary_estimators import (
    ImportedEstimators,
    import_estimators,
    import_packed_estimators,
)
from ovx._importers.sklearn_trees import has_trees, validate_trees
from ovx._importers.verification import VerificationError
from ovx._inputs.batch import is_canonical_input
from ovx._predictor.serialization import deserialize, report_invalid_state, serialize
from ovx._utils.constant_model import get_first_nonconstant
from ovx._utils.fork_safety import ForkSafeLock
from ovx._utils.sklearn_compat import estimate_row_count
from ovx._utils.versioned_state import add_format_version, migrate_state

# Minimum batch size at which per-call compilation is faster than the Python methods.
MIN_ROWS_TO_COMPILE = 4096

# Preserves the sharing of a store among estimator copies that are pickled together.
_LOADED_STORES: WeakValueDictionary[int, Any] = WeakValueDictionary()


def should_compile(X: Any) -> bool:
    """Whether to compile a model for one call on `X`. X=None means a large batch."""
    return estimate_row_count(X) >= MIN_ROWS_TO_COMPILE or not is_canonical_input(X)


def copy_estimators(estimators: Sequence[Any], owner: object = None) -> Sequence[Any]:
    """Return a deep copy of `estimators`, packed if possible."""
    if isinstance(packed := try_packing(estimators), PackedLinearEstimators):
        return packed
    return copy.deepcopy(estimators, {id(owner): owner})  # Do not copy `owner`.


class EstimatorStore:
    """Stores the binary models. Linear models stay packed until `expose` is called."""

    def __init__(
        self,
        estimators: Sequence[Any],
        is_tuple: bool = False,
        is_exposed: bool = False,
    ) -> None:
        self.estimators = estimators  # Callers must not modify or expose the models.
        self.is_exposed, self._is_tuple = is_exposed, is_tuple
        self._guard = ForkSafeLock(threading.RLock)
        self._kernel_columns: Sequence[Any] | None = None
        self._imported: ImportedEstimators | None = None
        self._fingerprint: Fingerprint | None = None

    @classmethod
    def from_exposed(cls, estimators: Sequence[Any]) -> Self:
        return cls(estimators, isinstance(estimators, tuple), is_exposed=True)

    def get_prototype(self) -> Any:
        """Return a representative binary model, which may lack weights."""
        if isinstance(estimators := self.estimators, PackedLinearEstimators):
            return estimators.template
        return get_first_nonconstant(estimators)

    def iter_records(self) -> Iterable[Any]:
        """Return the models for `LinearEstimatorPacker`, pruned ones as records."""
        if isinstance(estimators := self.estimators, PackedLinearEstimators):
            return estimators.iter_records()
        return estimators

    def expose(self) -> Sequence[Any]:
        """Return the models as ordinary estimators, which the caller may modify."""
        with self._guard.lock:
            if not self.is_exposed:
                self._materialize()
                if self._imported and not has_trees(self.estimators):
                    self._fingerprint = self._create_fingerprint(self._imported)
                self.is_exposed = True
            return self.estimators

    def copy_unexposed(self) -> "EstimatorStore":
        """Return a store through which the models can be read without exposing them."""
        return EstimatorStore(self.estimators, self._is_tuple)

    def get_imported(
        self, kernel_columns: Sequence[Any] | None, X: Any = None
    ) -> ImportedEstimators:
        """Return the graph nodes of the current `estimators`, for a call on `X`."""
        with self._guard.lock:
            if kernel_columns is not self._kernel_columns:
                self._kernel_columns, self._imported = kernel_columns, None
            if not self.is_exposed:
                self._imported = self._imported or self._import_unexposed()
                return self._imported
            estimators, imported = self.estimators, self._imported
            if not (
                imported and self._fingerprint and self._fingerprint.is_unchanged()
            ):
                self._imported = imported = None  # Free the old weights first.
                imported = import_estimators(
                    estimators, kernel_columns, self._is_tuple, compiles_trees=False
                )
                self._fingerprint = self._create_fingerprint(imported)
                self._imported = imported
            if imported.python_call and has_trees(estimators):
                # A shared transformer's output is canonical for any X.
                is_small = estimate_row_count(X) < MIN_ROWS_TO_COMPILE
                if should_compile(X) and not (is_small and imported.transforms):
                    return import_estimators(estimators, kernel_columns, self._is_tuple)
                validate_trees(estimators)
            return imported

    def get_state(self, owner: object = None) -> Any:
        """Return plain data that shares no state with the exposed estimators."""
        with self._guard.lock:
            if not self.is_exposed:
                if not isinstance(
                    models := try_packing(self.estimators), PackedLinearEstimators
                ):
                    return self._materialize()
            else:
                try:
                    models = copy_estimators(self.estimators, owner)
                except TypeError:  # cloudpickle may accept what `deepcopy` rejects
                    return add_format_version({"exposed": self.estimators})
        if not isinstance(models, PackedLinearEstimators):
            return models
        state = {"operator": serialize(models.operator), "template": models.template}
        return add_format_version(
            state | {"attributes": models.attributes, "is_tuple": self._is_tuple}
        )

    @classmethod
    def from_state(cls, state: Any) -> Self:
        if not isinstance(state, dict):
            store = _LOADED_STORES.get(id(state))
            if store is None or store.estimators is not state:
                validate_trees(state)
                store = _LOADED_STORES[id(state)] = cls(state, isinstance(state, tuple))
            return store
        state = migrate_state(cls, state)
        if "exposed" in state:
            return cls.from_exposed(state["exposed"])
        with report_invalid_state():
            arguments = (
                deserialize(state["operator"]),
                state["template"],
                state["attributes"],
            )
            return cls(PackedLinearEstimators(*arguments), state["is_tuple"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Support estimator subclasses whose `__getstate__` returns `vars(self)`."""
        return load_estimator_store, (self.get_state(),)

    def _materialize(self) -> Sequence[Any]:
        """Convert the models to a list or tuple, which `PythonCall` references."""
        container = tuple if self._is_tuple else list
        if type(self.estimators) is not container:
            self.estimators = container(self.estimators)
        return self.estimators

    def _import_unexposed(self) -> ImportedEstimators:
        if self._kernel_columns is None:
            self.estimators = packed = try_packing(self.estimators)
            if isinstance(packed, PackedLinearEstimators):
                signs = packed.operator.constant_signs
                column = next(i for i in range(len(packed)) if i not in signs)
                with suppress(VerificationError):
                    return import_packed_estimators(
                        packed.operator, packed[column], column
                    )
        estimators = self._materialize()
        return import_estimators(estimators, self._kernel_columns, self._is_tuple)

    def _create_fingerprint(self, imported: ImportedEstimators) -> Fingerprint:
        fingerprint, estimators = Fingerprint(), self.estimators
        if not isinstance(estimators, list | tuple):  # user-defined sequence type
            fingerprint.add_function_result(lambda: list(map(id, estimators)))
        models = (
            estimators if isinstance(estimators, list | tuple) else list(estimators)
        )
        if call := imported.python_call:
            call.nan_check.is_cacheable = False
        if call and not imported.transforms:  # No fitted value was copied.
            fingerprint.add_estimator_structure(models)
        else:
            fingerprint.add_object_graph(models)
        return fingerprint


def load_estimator_store(state: Any) -> EstimatorStore:
    """Restore a store from `state`. Pickles reference `ovx.load_estimator_store`."""
    return EstimatorStore.from_state(state)
