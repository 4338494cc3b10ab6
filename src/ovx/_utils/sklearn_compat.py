"""Every private name of scikit-learn that ovx uses, and version differences."""

from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.base import _fit_context as fit_context
from sklearn.model_selection._search import BaseSearchCV
from sklearn.multiclass import _ConstantPredictor as SklearnConstantPredictor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils._set_output import _wrap_data_with_container
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import _check_method_params as slice_fit_params
from sklearn.utils.validation import _check_sample_weight as check_sample_weight
from sklearn.utils.validation import _num_samples as count_rows

_SKLEARN_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))
# Since scikit-learn 1.10, calibration uses `predict_proba` as input if available.
CALIBRATES_PROBABILITIES = _SKLEARN_VERSION >= (1, 10)

__all__ = [
    "BaseSearchCV",
    "HasMethods",
    "Interval",
    "SklearnConstantPredictor",
    "StrOptions",
    "check_sample_weight",
    "count_rows",
    "fit_context",
    "slice_fit_params",
]


def estimate_row_count(X: Any) -> float:
    """Return the row count of `X`, or infinity if `X` is None or a stream."""
    try:
        return float(count_rows(X))
    except (TypeError, ValueError):
        return np.inf


def select_indices(X: Any, indices: Any, axis: int = 0) -> Any:
    """Return the rows (`axis=0`) or columns at `indices` of any container."""
    if type(X) is np.ndarray and not axis:
        can_use_take = X.flags.c_contiguous and not isinstance(indices, slice)
        return X.take(indices, axis=0) if can_use_take else X[indices]
    return _safe_indexing(X, indices, axis=axis)


def get_metadata_request(estimator: Any) -> Any:
    """Return the metadata request of `estimator`, or None if it is only a router.

    Since scikit-learn 1.10, `LogisticRegression` is both a consumer and a router.
    """
    routing = get_routing_for_object(estimator)
    return routing._self_request if isinstance(routing, MetadataRouter) else routing


class CachedParamNamesMixin:
    """Mixin that reads the signature of `__init__` once, and not in every `fit`."""

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()  # type: ignore[misc]


def enable_set_output(transformer: type) -> Any:
    """Enable `set_output` on a class, without the wrapper that renames `y` to `X`."""
    transformer._sklearn_auto_wrap_output_keys = {"transform"}  # type: ignore[attr-defined]
    return transformer


def wrap_configured_output(transformer: Any, result: Any, original: Any) -> Any:
    """Return `result` in the container that `set_output` configured.

    The global `transform_output` is for features, so binarizers ignore it.
    """
    if "transform" not in getattr(transformer, "_sklearn_output_config", ()):
        return result
    return _wrap_data_with_container("transform", result, original, transformer)


@cache
def is_scaler_mean_rounded() -> bool:
    """Whether StandardScaler rounds its mean to float32 for float32 input."""
    scaler = StandardScaler(with_std=False).fit([[1 + 2**-30]])
    return bool(scaler.transform(np.ones((1, 1), np.float32))[0, 0] == 0)


def get_csr_class() -> Any:
    """Return the CSR class that scikit-learn is configured to return."""
    uses_sparse_arrays = sklearn.get_config().get("sparse_interface") == "sparray"
    return sp.csr_array if uses_sparse_arrays else sp.csr_matrix
