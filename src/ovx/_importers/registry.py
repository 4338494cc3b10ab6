"""The importer registry, and utilities shared by all importers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from ovx._inputs.array import validate_sparse
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.outputs import ClassifierOutputs
from ovx._ir.scores import Scores
from ovx._utils.estimator_inspection import (
    flatten_steps,
    get_first_estimator,
    get_registry_key,
    get_sklearn_class,
    normalizes_feature_names,
    unwrap_frozen,
)
from ovx._utils.sklearn_compat import BaseSearchCV

# A binary model is imported as `Scores`, so that meta-estimators can stack it.
ImportedClassifier = Scores | ClassifierOutputs
ClassifierImporter = Callable[[Any, Node], ImportedClassifier]
TransformerImporter = Callable[[Any, Node], Node]
Importer = TypeVar("Importer", bound=Callable[..., Any])

_MAX_DEPTH = 16
_CLASSIFIER_IMPORTERS: dict[Any, ClassifierImporter] = {}
_TRANSFORMER_IMPORTERS: dict[Any, TransformerImporter] = {}


def register_classifier(*keys: str | type) -> Callable[[Importer], Importer]:
    """Register `importer(estimator, features)` for values of `get_registry_key`.

    Keys are names, because boosters are optional, and accelerators patch the classes
    in scikit-learn's modules. A class as a key matches only that exact class.
    """
    return lambda importer: _register(_CLASSIFIER_IMPORTERS, keys, importer)


def register_transformer(*keys: str) -> Callable[[Importer], Importer]:
    """As `register_classifier`, for an importer that returns transformed features."""
    return lambda importer: _register(_TRANSFORMER_IMPORTERS, keys, importer)


def _register(registry: dict, keys: Iterable[Any], importer: Importer) -> Importer:
    registry.update(dict.fromkeys(keys, importer))
    return importer


def import_classifier(estimator: object, features: Node) -> ImportedClassifier:
    """Return the nodes of `estimator` on `features`, or raise UnsupportedModelError."""
    if importer := _CLASSIFIER_IMPORTERS.get(type(estimator)):
        return importer(estimator, features)
    key, name = get_registry_key(estimator), type(estimator).__name__
    if key is None:
        raise UnsupportedModelError(f"{name} has custom prediction methods")
    if key not in _CLASSIFIER_IMPORTERS:
        if not issubclass(get_sklearn_class(estimator) or object, BaseSearchCV):
            raise UnsupportedModelError(f"{name} is not a model that ovx compiles")
        key = BaseSearchCV.__name__
    return _CLASSIFIER_IMPORTERS[key](estimator, features)


def require_binary(imported: ImportedClassifier, estimator: object) -> Scores:
    if not isinstance(imported, Scores):
        raise UnsupportedModelError(
            f"{type(estimator).__name__} is not one binary model"
        )
    return imported


def has_importer(transformer: object) -> bool:
    steps = map(unwrap_frozen, flatten_steps([transformer]) or [transformer])
    return all(get_registry_key(step) in _TRANSFORMER_IMPORTERS for step in steps)


def check_depth(name: str, count: int) -> None:
    """Limit the depth of a graph, because passes and lowering are recursive."""
    if count > _MAX_DEPTH:
        raise UnsupportedModelError(f"{count} {name} exceed the limit of {_MAX_DEPTH}")


def import_transformers(steps: Sequence[Any], features: Node) -> Node:
    """Apply `steps` to `features`, or raise UnsupportedModelError."""
    check_depth("pipeline steps", len(steps))
    for step in map(unwrap_frozen, steps):
        if not (importer := _TRANSFORMER_IMPORTERS.get(get_registry_key(step))):
            raise UnsupportedModelError(
                f"the pipeline has a {type(step).__name__} step"
            )
        features = importer(step, features)
    return features


def get_fitted_array(estimator: object, name: str, n_rows: int | None = None) -> Any:
    """Return the dense or sparse attribute `name`, which must have `n_rows` rows."""
    value: Any = getattr(estimator, name, None)
    is_array = isinstance(value, np.ndarray) or sp.issparse(value)
    if not is_array or n_rows not in (None, *np.shape(value)[:1]):
        raise UnsupportedModelError(
            f"{type(estimator).__name__}.{name} is missing or has the wrong shape"
        )
    return validate_sparse(value)


def check_supported_values(name: str, values: Iterable[Any], supported: str) -> None:
    """Raise unless all `values` are among the space-separated tokens of `supported`."""
    if unknown := sorted(set(map(str, values)) - set(supported.split())):
        raise UnsupportedModelError(f"ovx does not support {name} {', '.join(unknown)}")


def get_feature_names(estimator: Any) -> np.ndarray | None:
    """Return the column names that `estimator` was fitted on, if there were any."""
    first_step = get_first_estimator(estimator)
    names = getattr(first_step, "feature_names_in_", None)
    if names is None or (
        normalizes_feature_names(first_step) and are_placeholder_names(names)
    ):
        return None
    return np.array(names, object)


def are_placeholder_names(names: Sequence[str]) -> bool:
    """Whether `names` are the defaults of LightGBM 4.5 and 4.6 for array input."""
    return len(names) > 0 and all(n == f"Column_{i}" for i, n in enumerate(names))
