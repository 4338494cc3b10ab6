"""Detecting estimators that modify their input or process-wide state.

Each predicate traverses the estimator's parameters, so evaluate it once for a job,
not once for each binary problem.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from sklearn.base import BaseEstimator

from ovx._utils.estimator_inspection import inherits_from_module, is_defined_in
from ovx._utils.fork_safety import ForkSafeLock
from ovx._utils.traversal import get_parameter_estimators, iter_nested

_random_state_lock = ForkSafeLock(threading.RLock)


def _iter_components(estimator: Any) -> Iterator[Any]:
    return iter_nested(estimator, get_parameter_estimators)


def can_mutate_input(estimator: Any) -> bool:
    """Whether `estimator` or a nested estimator could modify X in place."""
    return any(
        not is_defined_in(component)
        or getattr(component, "func", None) is not None
        or not all(getattr(component, n, True) for n in ("copy", "copy_X", "copy_x"))
        for component in _iter_components(estimator)
    )


def resets_warning_filters(estimator: Any) -> bool:
    """Whether `estimator` predicts through scikit-learn's `Parallel`, as forests do.

    `Parallel` clears and restores the warning filters, which all threads share.
    """
    return any(
        hasattr(component, "n_jobs")
        and inherits_from_module(component, "sklearn.ensemble")
        for component in _iter_components(estimator)
    )


def shares_state_with_clones(estimator: Any) -> bool:
    """Whether `clone` leaves a component uncopied, as it does a `FrozenEstimator`."""
    default_clone = BaseEstimator.__sklearn_clone__
    return any(
        getattr(cls, "__sklearn_clone__", default_clone) is not default_clone
        for cls in map(type, _iter_components(estimator))
    )


def shares_random_state(estimator: Any) -> bool:
    """Whether `estimator` uses the process-wide generator of LIBLINEAR or libsvm."""
    components = list(_iter_components(estimator))
    uses_global_generator = any(
        getattr(component, "solver", None) == "liblinear"
        or inherits_from_module(component, "sklearn.svm")
        for component in components
    )
    # A nested ovx classifier acquires the lock itself, possibly on another thread.
    return uses_global_generator and not any(
        type(component).__module__ == "ovx" for component in components
    )


def lock_random_state(is_shared: bool) -> AbstractContextManager:
    """Return a context that serializes the fits which share a random state."""
    return _random_state_lock.lock if is_shared else nullcontext()
