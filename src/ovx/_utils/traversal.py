"""The traversal of nested estimators.

`iter_nested` is the only traversal function. `get_children` selects the edges:

========================== ========================================================
`get_subestimators`        the fitted and unfitted children of a meta-estimator
`get_parameter_estimators` every estimator among the constructor parameters
`get_input_children`       the children of a container that receive untransformed X
`get_output_children`      the child of a container that computes its predictions
`get_training_children`    the child to which a meta-estimator passes fit parameters
`get_contents`             every attribute and item, estimator or not
========================== ========================================================

Each function returns None for an object that it cannot descend into.
"""

import copy
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from ovx._utils.sklearn_compat import BaseSearchCV

Model = TypeVar("Model")

# Attributes that hold an estimator, or a list of estimators or (name, estimator, ...).
_SUBESTIMATOR_ATTRIBUTES = tuple(
    """steps transformer_list transformers estimator base_estimator estimators
    transformers_ best_estimator_ estimators_ calibrated_classifiers_""".split()
)
_SCALAR_TYPES = str, bytes, int, float, type(None), np.generic, type
# The exceptions of `deepcopy` for a lock, an open file or an extension object.
_COPY_ERRORS = TypeError, ValueError, RuntimeError, pickle.PicklingError, copy.Error


def iter_nested(
    root: Any,
    get_children: Callable[[Any], Sequence[Any] | None],
    should_descend: Callable[[Any], object] | None = None,
    *,
    leaves_only: bool = False,
) -> Iterator[Any]:
    """Yield `root` and its descendants in depth-first preorder, each object once.

    An object is a leaf if `should_descend` rejects it or `get_children` returns None.
    With `leaves_only`, yield only the leaves, once for each occurrence, because a
    pipeline may apply one object twice. The graph must then have no cycle.
    """
    stack, visited_ids = [root], set()
    while stack:
        node = stack.pop()
        if not leaves_only:
            if id(node) in visited_ids:
                continue
            visited_ids.add(id(node))
            yield node
        can_descend = should_descend is None or should_descend(node)
        if can_descend and (children := get_children(node)) is not None:
            stack += reversed(children)
        elif leaves_only:
            yield node


def get_package_name(cls: type) -> str:
    """Return the top-level package that defines `cls`."""
    return cls.__module__.partition(".")[0]


def get_active_steps(steps: Sequence[tuple[str, Any]]) -> list[Any]:
    """Return the estimators among a pipeline's `steps`, without "passthrough"."""
    return [step for _, step in steps if step is not None and not isinstance(step, str)]


def get_subestimators(
    estimator: Any, attributes: Iterable[str] = _SUBESTIMATOR_ATTRIBUTES
) -> list[Any] | None:
    """Return the estimators that the instance `attributes` of `estimator` hold.

    Placeholders such as None, "drop" and "passthrough" are included.
    """
    state = getattr(estimator, "__dict__", {})
    values = [state[name] for name in attributes if name in state]
    children = []
    for value in values:
        for item in value if isinstance(value, list | tuple) else (value,):
            is_named = isinstance(item, list | tuple) and len(item) > 1
            children.append(item[1] if is_named else item)
    return children if values else None


def get_parameter_estimators(estimator: Any) -> list[Any]:
    """Return the estimators among the parameters, faster than `get_params` does."""
    state = getattr(estimator, "__dict__", {})
    values = [value for name, value in state.items() if not name.endswith("_")]
    children = []
    for value in values:  # The loop appends to `values`.
        if isinstance(value, list | tuple):
            values += value
        elif hasattr(type(value), "get_params"):
            children.append(value)
    return children


def get_input_children(container: Any) -> list[Any] | None:
    """Return the child estimators of `container` that receive X.

    For a pipeline without active steps, return `[None]`.
    """
    if isinstance(container, Pipeline):
        return get_active_steps(container.steps)[:1] or [None]
    if isinstance(container, FeatureUnion):
        return get_subestimators(container)
    return get_output_children(container)


def get_output_children(container: Any) -> list[Any] | None:
    """Return the child estimator of `container` that computes its predictions."""
    if isinstance(container, Pipeline):
        return [container.steps[-1][1]]
    if isinstance(container, FrozenEstimator):
        return [container.estimator]
    if isinstance(container, BaseSearchCV) and hasattr(container, "best_estimator_"):
        return [container.best_estimator_]
    return None


def get_training_children(estimator: Any) -> list[Any] | None:
    """Return the final step of a pipeline, or else the `estimator` parameter."""
    if isinstance(estimator, Pipeline):
        child = estimator.steps[-1][1]
    else:
        child = getattr(estimator, "estimator", None)
    return [child] if hasattr(child, "fit") else None


def get_contents(value: Any) -> list[Any] | None:
    """Return the non-scalar items of a collection, or attributes of an estimator."""
    package = get_package_name(type(value))
    items: Iterable[Any]
    if isinstance(value, dict):
        items = value.values()
    elif isinstance(value, list | tuple):
        items = value
    elif isinstance(value, np.ndarray):
        items = np.asarray(value).flat if value.dtype == object else ()
    elif package == "ovx" and is_dataclass(value):
        items = (getattr(value, field.name) for field in fields(value) if field.init)
    elif package in ("sklearn", "ovx") or hasattr(type(value), "get_params"):
        items = getattr(value, "__dict__", {}).values()
    else:
        return None
    return [item for item in items if not isinstance(item, _SCALAR_TYPES)]


def iter_nested_objects(root: Any) -> Iterator[Any]:
    """Yield `root` and every non-scalar in its parameters and fitted attributes."""
    return iter_nested(root, get_contents)


def copy_model(model: Model, memo: dict[int, Any] | None = None) -> Model:
    """Return a deep copy that shares the attributes which cannot be copied.

    A tokenizer such as `jieba.lcut` holds a lock. It is shared, as any function is.
    `memo` is passed to `copy.deepcopy`.
    """
    memo = dict(memo or {})
    try:
        return copy.deepcopy(model, dict(memo))
    except _COPY_ERRORS:
        for value in iter_nested_objects(model):
            if get_contents(value) is None and not _can_copy(value):
                memo[id(value)] = value
    return copy.deepcopy(model, memo)


def _can_copy(value: Any) -> bool:
    try:
        copy.deepcopy(value)
    except _COPY_ERRORS:
        return False
    return True
