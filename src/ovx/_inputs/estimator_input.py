"""Converting X for third-party estimators that would misinterpret its container."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from ovx._inputs.array import validate_sparse
from ovx._inputs.batch import is_canonical_input
from ovx._inputs.containers import is_frame, to_indexable
from ovx._inputs.text import resolve_documents
from ovx._inputs.vectors import stack_vector_column
from ovx._utils.estimator_inspection import KNOWN_PACKAGES, is_defined_in
from ovx._utils.traversal import get_input_children, get_subestimators, iter_nested

_LIBRARY_PACKAGES = *KNOWN_PACKAGES, "imblearn"
_CONTAINER_TYPES = Pipeline, FeatureUnion, FrozenEstimator
_BASE_ESTIMATOR_ATTRIBUTES = "estimator", "estimators", "base_estimator"


def _is_library_estimator(estimator: object) -> bool:
    """Whether `estimator` has a known input format, unlike user-defined code."""
    is_function = type(estimator) is FunctionTransformer
    return not is_function and is_defined_in(estimator, _LIBRARY_PACKAGES)


def _is_library_container(estimator: object) -> bool:
    return isinstance(estimator, _CONTAINER_TYPES) and _is_library_estimator(estimator)


def iter_input_consumers(estimator: Any) -> Iterator[Any]:
    """Yield the estimators that receive untransformed X, in pipelines and unions."""
    return iter_nested(
        estimator, get_input_children, _is_library_container, leaves_only=True
    )


def _get_input_or_base_estimators(estimator: Any) -> list[Any] | None:
    children = get_input_children(estimator)
    return children or get_subestimators(estimator, _BASE_ESTIMATOR_ATTRIBUTES)


def _has_text_input(estimator: Any) -> bool:
    """Return whether X reaches a vectorizer, possibly through meta-estimators."""
    nodes = iter_nested(estimator, _get_input_or_base_estimators, _is_library_estimator)
    return any(isinstance(node, CountVectorizer | HashingVectorizer) for node in nodes)


def adapt_input(estimator: Any, X: Any) -> Any:
    """Convert `X` to documents for a vectorizer, or a column of vectors to a matrix.

    scikit-learn's vectorizers would otherwise iterate over the column names of a frame
    or the keys of a dict.
    """
    if type(X) is list or (type(X) is np.ndarray and X.dtype != object):
        return X
    if _has_text_input(estimator):
        return resolve_documents(X)
    if not _is_library_estimator(consumer := next(iter_input_consumers(estimator))):
        return X
    if is_frame(X) and hasattr(consumer, "feature_names_in_"):
        X = to_indexable(X, "X")  # scikit-learn can then validate the column names.
    is_one_column = tuple(getattr(X, "shape", ()))[1:] in ((), (1,))
    if is_one_column and (getattr(consumer, "n_features_in_", 0) or 0) > 1:
        return stack_vector_column(X)
    return X


def adapt_booster_input(X: Any, has_feature_names: bool) -> Any:
    """Convert input that the kernels accept to a form for XGBoost and LightGBM."""
    if sp.issparse(X):
        dtype = X.dtype if X.dtype.kind == "f" else np.float32
        return sp.csr_matrix(validate_sparse(X), dtype=dtype)
    if not (is_frame(X) and is_canonical_input(X)):
        return X
    if has_feature_names and list(X.columns) != list(range(X.shape[1])):
        return X
    values = X.to_numpy()  # the columns are matched by position
    return values if values.dtype.kind == "f" else values.astype(np.float64)
