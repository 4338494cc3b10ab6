"""Structural equality of fitted objects, which implies identical behavior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator

from ovx._utils.estimator_inspection import get_sklearn_class

SCALAR_TYPES = str, bytes, int, float, complex, type(None), np.generic, np.dtype, slice
# A vectorizer caches this `id` to validate its stop words only once.
_IGNORED_ATTRIBUTES = frozenset(["_stop_words_id"])


def _is_pure(function: object) -> bool:
    package = getattr(function, "__module__", None) or "numpy"
    return package.partition(".")[0] in ("sklearn", "numpy", "builtins")


def are_structurally_equal(values: Sequence[Any]) -> bool:
    """Whether all `values` are provably equal. False may also mean unknown."""
    first = values[0]
    if len(set(map(type, values))) > 1:
        return False
    if isinstance(first, SCALAR_TYPES):
        return all(v == first or (v != v and first != first) for v in values)
    if isinstance(first, np.ndarray):
        if any(v.shape != first.shape or v.dtype != first.dtype for v in values):
            return False
        if first.dtype.hasobject:
            return are_structurally_equal([tuple(value.flat) for value in values])
        expected = first.tobytes()
        return all(value.tobytes() == expected for value in values[1:])
    if isinstance(first, BaseEstimator):
        cls = get_sklearn_class(first)
        if cls is None or cls.__name__ == "IterativeImputer":  # nondeterministic
            return False
        return all(map(get_sklearn_class, values)) and _has_equal_attributes(values)
    if sp.issparse(first):
        return _has_equal_attributes(values)
    if isinstance(first, dict):
        if all(isinstance(item, SCALAR_TYPES) for item in first.values()):
            return all(value == first for value in values)
        return are_structurally_equal([tuple(value.items()) for value in values])
    if isinstance(first, list | tuple):
        if all(type(item) is str for item in first):  # fast path for lists of names
            return all(value == first for value in values)
        return all(len(value) == len(first) for value in values) and all(
            map(are_structurally_equal, zip(*values, strict=True))
        )
    if isinstance(first, frozenset):
        return all(value == first for value in values)
    # A user-defined function may be stateful or nondeterministic.
    return callable(first) and _is_pure(first) and all(v is first for v in values)


def _has_equal_attributes(objects: Sequence[object]) -> bool:
    names = vars(objects[0]).keys() - _IGNORED_ATTRIBUTES
    if any(vars(obj).keys() - _IGNORED_ATTRIBUTES != names for obj in objects):
        return False
    return all(
        are_structurally_equal([vars(obj)[name] for obj in objects]) for name in names
    )
