"""Identifying the library class that an estimator is equivalent to."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from inspect import getattr_static
from typing import Any

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from ovx._utils.traversal import (
    get_active_steps,
    get_input_children,
    get_output_children,
    get_package_name,
    iter_nested,
)

BOOSTER_PACKAGES = "xgboost", "lightgbm"
KNOWN_PACKAGES = "sklearn", "ovx", *BOOSTER_PACKAGES

# Attributes that a subclass can override without changing its predictions.
_OVERRIDABLE_ATTRIBUTES = frozenset(
    "fit partial_fit fit_transform score get_params set_params get_metadata_routing "
    "__module__ __doc__ __init__ __dict__ __weakref__ __annotations__ __repr__ "
    "__abstractmethods__ __slotnames__ __firstlineno__ __static_attributes__ "
    "_abc_impl _parameter_constraints _sklearn_auto_wrap_output_keys".split()
)
_PREDICTION_METHODS = frozenset(
    ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform")
)
# Attributes that can change predictions even if the parent class lacks them.
_PROTECTED_ATTRIBUTES = _PREDICTION_METHODS | {"coef_", "intercept_", "__getattr__"}


def is_defined_in(model: object, packages: Collection[str] = KNOWN_PACKAGES) -> bool:
    """Whether one of the top-level `packages` defines the exact class of `model`."""
    return get_package_name(type(model)) in packages


def inherits_from_module(model: object, prefix: str) -> bool:
    """Whether `model` has a class or base class whose module starts with `prefix`."""
    return any(cls.__module__.startswith(prefix) for cls in type(model).__mro__)


def get_library_class(
    model: Any,
    library: str | tuple[type, ...],
    methods: tuple[str, ...] | None = None,
) -> type | None:
    """Return the class of `library` that predicts identically to `model`, if any.

    `library` is a top-level package name or a tuple of classes. The result is the
    nearest base class from it, unless a subclass or the instance overrides one of
    `methods`. By default, every override that could affect predictions counts.
    """
    base = _find_unmodified_base(model.__class__, library, methods)
    if base and vars(model).keys().isdisjoint(methods or _PREDICTION_METHODS):
        return base
    return None


@lru_cache(maxsize=256)
def _find_unmodified_base(
    cls: type, library: str | tuple[type, ...], methods: tuple[str, ...] | None
) -> type | None:
    for base in cls.__mro__:
        if isinstance(library, str):
            is_in_library = get_package_name(base) == library
        else:
            is_in_library = base in library
        if is_in_library:
            return None if any(_iter_overrides(cls, base, methods)) else base
    return None


def _iter_overrides(
    cls: type, base: type, methods: tuple[str, ...] | None
) -> Iterator[str]:
    """Yield the attributes through which `cls` may predict differently from `base`."""
    if methods:
        for name in methods:
            if getattr_static(cls, name, None) is not getattr_static(base, name, None):
                yield name
        return
    for subclass in set(cls.__mro__) - set(base.__mro__):
        if get_package_name(subclass) == "ovx" and issubclass(cls, CountVectorizer):
            continue  # ovx's vectorizers return the same matrices
        for name in vars(subclass).keys() - _OVERRIDABLE_ATTRIBUTES:
            is_request = name.startswith("set_") and name.endswith("_request")
            if name in _PROTECTED_ATTRIBUTES or (
                hasattr(base, name) and not is_request
            ):
                yield name


def get_sklearn_class(model: Any) -> type | None:
    """Return the scikit-learn class that predicts identically to `model`, if any."""
    return get_library_class(model, "sklearn")


def get_sklearn_class_name(model: object) -> str | None:
    """Return the name of `get_sklearn_class(model)`, if there is such a class."""
    cls = get_sklearn_class(model)
    return cls.__name__ if cls else None


def get_registry_key(model: Any) -> str | None:
    """Return `get_sklearn_class_name(model)`, or "package.Class" for a booster."""
    package = get_package_name(type(model))
    if package not in BOOSTER_PACKAGES:
        return get_sklearn_class_name(model)
    cls = get_library_class(model, package)
    return f"{package}.{cls.__name__}" if cls else None


def unwrap_frozen(step: Any) -> Any:
    """Return the estimator inside a `FrozenEstimator`, and any other `step` as is."""
    return step.estimator if get_sklearn_class(step) is FrozenEstimator else step


def flatten_steps(steps: Sequence[Any]) -> list[Any]:
    """Return `steps`, with each unmodified pipeline replaced by its active steps."""
    return [
        leaf
        for step in steps
        for leaf in iter_nested(
            step,
            lambda pipeline: get_active_steps(pipeline.steps),
            lambda node: get_sklearn_class(node) is Pipeline,
            leaves_only=True,
        )
    ]


def get_first_estimator(model: object) -> Any:
    """Return the estimator that receives X, in unmodified pipelines and searches."""
    (estimator,) = iter_nested(
        model,
        get_input_children,
        lambda node: get_sklearn_class(node) not in (None, FeatureUnion),
        leaves_only=True,
    )
    return estimator


def get_final_estimator(model: object) -> Any:
    """Return the estimator that predicts, inside unmodified pipelines and searches."""
    (estimator,) = iter_nested(
        model, get_output_children, get_sklearn_class, leaves_only=True
    )
    return estimator


def normalizes_feature_names(model: object) -> bool:
    """Whether `model` passes X to a booster, which normalizes the column names."""
    return "." in (get_registry_key(get_first_estimator(model)) or "")


def format_estimator(model: object) -> str:
    """Return `repr(model)` on one line, without XGBoost's many None parameters."""
    text = " ".join(repr(model).split())
    return (
        re.sub(r" ?\w+=None,", "", text).replace("( ", "(") if "XGB" in text else text
    )
