"""Rejecting a fit whose linear weights would exceed the memory limit."""

from typing import Any

from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import Pipeline

from ovx._importers.linear import is_plain_linear
from ovx._importers.scalers import is_scaler
from ovx._utils.estimator_inspection import get_sklearn_class_name
from ovx._utils.memory import get_memory_limit
from ovx._utils.parameter_routing import iter_wrapped_estimators
from ovx._utils.traversal import get_active_steps

_MIN_CHECKED_BYTES = 64 << 20  # smaller weight matrices skip the memory limit query


def _estimate_bytes_per_feature(estimator: Any, X: Any) -> int:
    """Return a lower bound on the bytes of one fitted model for each column of `X`."""
    *meta_estimators, learner = iter_wrapped_estimators(estimator)
    pipelines = (layer for layer in meta_estimators if isinstance(layer, Pipeline))
    steps = get_active_steps([step for layer in pipelines for step in layer.steps[:-1]])
    if not all(is_scaler(step) or isinstance(step, TfidfTransformer) for step in steps):
        return 0  # the learner's feature count is unknown
    name = get_sklearn_class_name(learner)
    if name in ("MultinomialNB", "ComplementNB", "BernoulliNB"):
        return 32  # float64 counts and log probabilities, for both classes
    if not is_plain_linear(learner):
        return 0
    is_liblinear = name == "LinearSVC" or getattr(learner, "solver", "") == "liblinear"
    dtypes = {X.dtype} if hasattr(X, "dtype") else set(getattr(X, "dtypes", ()))
    is_float32 = any(str(dtype).lower() == "float32" for dtype in dtypes)
    return 4 if is_float32 and not is_liblinear else 8


def check_weight_memory(estimator: Any, X: Any, n_models: int, hint: str) -> None:
    """Raise MemoryError if the weights of `n_models` models exceed the memory limit."""
    if len(getattr(X, "shape", ())) != 2:
        return
    n_bytes = n_models * int(X.shape[1]) * _estimate_bytes_per_feature(estimator, X)
    if n_bytes > _MIN_CHECKED_BYTES and n_bytes > (limit := get_memory_limit()):
        raise MemoryError(
            f"{n_models:,} linear models of {X.shape[1]:,} features need "
            f"{n_bytes / 1e9:,.1f} GB for their weights, and this process may use "
            f"{limit / 1e9:,.1f} GB. {hint}"
        )
