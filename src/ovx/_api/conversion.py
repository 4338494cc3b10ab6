"""Converting fitted models between scikit-learn and ovx, without refitting."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import multiclass, preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import text
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from ovx import _estimators, _labels
from ovx._api.sklearn_export import (
    CONSTANT_VALUE_ATTRIBUTE,
    export_estimators,
    make_export_error,
)
from ovx._estimators.predictor_cache import set_estimators
from ovx._importers.registry import are_placeholder_names, get_feature_names
from ovx._text import vectorizers
from ovx._utils.constant_model import (
    ConstantModel,
    get_feature_attributes,
    get_first_nonconstant,
)
from ovx._utils.estimator_inspection import get_sklearn_class
from ovx._utils.sklearn_compat import BaseSearchCV, SklearnConstantPredictor
from ovx._utils.traversal import copy_model, get_subestimators, iter_nested

OVX_CLASSES: dict[Any, type] = {
    multiclass.OneVsRestClassifier: _estimators.OneVsRestClassifier,
    multiclass.OneVsOneClassifier: _estimators.OneVsOneClassifier,
    multiclass.OutputCodeClassifier: _estimators.OutputCodeClassifier,
    preprocessing.LabelBinarizer: _labels.LabelBinarizer,
    preprocessing.MultiLabelBinarizer: _labels.MultiLabelBinarizer,
}
_OVX_VECTORIZERS: dict[Any, type] = {
    text.CountVectorizer: vectorizers.CountVectorizer,
    text.TfidfVectorizer: vectorizers.TfidfVectorizer,
}
_SKLEARN_VECTORIZERS = {value: key for key, value in _OVX_VECTORIZERS.items()}
OVX_CLASSES |= _OVX_VECTORIZERS
_SKLEARN_CLASSES = {value: key for key, value in OVX_CLASSES.items()}
_OVX_ONLY_ATTRIBUTES = """
    _store _fast_path_cache _lookup _tuned label_names_ multilabel_
    sparse_target_ weightless_
""".split()
_CONTAINERS = Pipeline, FeatureUnion, ColumnTransformer, BaseSearchCV, FrozenEstimator


def _find_convertible(model: Any) -> list[Any]:
    """Return the objects in `model` whose class exists in both libraries."""
    components = iter_nested(
        model, get_subestimators, lambda node: isinstance(node, _CONTAINERS)
    )
    return [component for component in components if _is_convertible(component)]


def _is_convertible(component: Any) -> bool:
    cls = type(component)
    if isinstance(component, text.CountVectorizer):  # subclasses are left unconverted
        return cls in _OVX_VECTORIZERS or cls in _SKLEARN_VECTORIZERS
    return isinstance(component, tuple(OVX_CLASSES))


def _convert_nested(model: Any, classes: dict, convert: Callable[[Any], Any]) -> Any:
    """Return a deep copy of `model`, with each instance of `classes` converted."""
    if not (components := _find_convertible(model)):
        hint = " `ovx.compile(model)` accepts any classifier, and accelerates many."
        raise TypeError(
            f"`model` is a {type(model).__name__}, which neither is nor contains a "
            "class that ovx replaces "
            f"({', '.join(cls.__name__ for cls in OVX_CLASSES)})."
            + (hint if classes is OVX_CLASSES and hasattr(model, "predict") else "")
        )
    for component in components:
        if type(component) not in {*classes, *classes.values()}:
            raise TypeError(
                f"{type(component).__name__} in `model` is a subclass, whose overrides "
                "a conversion would lose."
            )
    # `deepcopy` uses an object's entry in the memo as its copy.
    memo = {id(item): convert(item) for item in components if type(item) in classes}
    return copy_model(model, memo)


def _replace_vectorizers(model: Any, classes: dict[Any, type]) -> Any:
    """Return a copy with vectorizers mapped by `classes`, or `model` if none match."""
    memo = {
        id(component): copy_model(_cast_estimator(component, classes[type(component)]))
        for component in _find_convertible(model)
        if type(component) in classes
    }
    return copy_model(model, memo) if memo else model


def replace_with_ovx_vectorizers(model: Any) -> Any:
    """Return a copy with ovx's vectorizers, or `model` if none needs replacing."""
    return _replace_vectorizers(model, _OVX_VECTORIZERS)


def find_replaceable_vectorizers(model: Any) -> list[Any]:
    """Return the vectorizers in `model` whose class exists in both libraries."""
    return [c for c in _find_convertible(model) if isinstance(c, text.CountVectorizer)]


def _cast_estimator(source: Any, cls: type, excluded_names: Any = ()) -> Any:
    """Return an instance of `cls` that shares the attributes of `source`.

    The `excluded_names` attributes and the parameters that `cls` lacks are omitted.
    """
    target = cls(source.estimator) if hasattr(source, "estimator") else cls()
    skip_keys = source.get_params(deep=False).keys() - target.get_params(deep=False)
    skip_keys.update(excluded_names)
    vars(target).update((k, v) for k, v in vars(source).items() if k not in skip_keys)
    return target


def convert_to_ovx(source: Any, should_copy: bool = True) -> Any:
    """Convert `source`. The result shares its state unless `should_copy` is True."""
    cls = OVX_CLASSES[get_sklearn_class(source)]
    model = _cast_estimator(source, cls, ["estimators_"])
    model = copy_model(model) if should_copy else model
    if should_copy and hasattr(model, "estimator"):
        model.estimator = replace_with_ovx_vectorizers(model.estimator)
    if not hasattr(source, "estimators_"):
        return model
    models = map(_import_constant_model, source.estimators_)
    models = type(source.estimators_)(
        map(replace_with_ovx_vectorizers, models) if should_copy else models
    )
    if hasattr(model, "label_binarizer_"):
        binarizer = model.label_binarizer_
        model.label_binarizer_ = convert_to_ovx(binarizer, should_copy=False)
        if len(model.classes_) == 2 and not model.multilabel_:
            models = models[:1]
    if isinstance(model, _estimators.OneVsOneClassifier):
        model.multilabel_ = model.sparse_target_ = False
    if (names := get_feature_names(get_first_nonconstant(models))) is not None:
        model.feature_names_in_ = names
    elif are_placeholder_names(getattr(model, "feature_names_in_", ())):
        del model.feature_names_in_
    set_estimators(model, models, should_copy)
    return model


def _import_constant_model(model: Any) -> Any:
    """Return the `ConstantModel` that `model` represents, or else `model`."""
    is_exported = hasattr(model, CONSTANT_VALUE_ATTRIBUTE)
    if is_exported or isinstance(model, SklearnConstantPredictor):
        constant = ConstantModel(
            getattr(model, CONSTANT_VALUE_ATTRIBUTE)
            if is_exported
            else int(model.y_[0] > 0)
        )
        constant.__dict__.update(get_feature_attributes(model))
        return constant
    # A pairwise model that received no rows in `partial_fit` is an unfitted clone.
    is_incremental = isinstance(model, BaseEstimator) and hasattr(model, "partial_fit")
    is_unfitted = is_incremental and not any(name.endswith("_") for name in vars(model))
    return ConstantModel(None) if is_unfitted else model


def _find_unsupported_parameter(model: Any) -> str | None:
    """Return a parameter of `model` that scikit-learn's class cannot reproduce."""
    if getattr(model, "sep", None) is not None:
        return f"`sep` (got {model.sep!r})"
    is_binarizer = isinstance(model, _labels.MultiLabelBinarizer)
    if is_binarizer and np.dtype(model.dtype or np.int64) != np.int64:
        return f"`dtype` (got {np.dtype(model.dtype)})"
    if getattr(model, "combine", "vote") != "vote":
        return 'combine="coupling"'
    is_fitted = hasattr(model, "classes_")
    for name in ("threshold", "class_weight", "prune"):
        if (value := getattr(model, name, None)) is not None and not is_fitted:
            return f"`{name}` (got {reprlib.repr(value)})"
    return None


def _convert_to_sklearn(source: Any) -> Any:
    if parameter := _find_unsupported_parameter(source):
        raise make_export_error(source, parameter)
    source = copy_model(source)
    cls = _SKLEARN_CLASSES[type(source)]
    model = _cast_estimator(source, cls, _OVX_ONLY_ATTRIBUTES)
    if hasattr(source, "estimators_"):
        models = export_estimators(source)
        model.estimators_ = type(models)(
            _replace_vectorizers(m, _SKLEARN_VECTORIZERS) for m in models
        )
    if hasattr(model, "estimator"):
        model.estimator = _replace_vectorizers(model.estimator, _SKLEARN_VECTORIZERS)
    if hasattr(model, "label_binarizer_"):
        model.label_binarizer_ = _convert_to_sklearn(model.label_binarizer_)
    return model


def from_sklearn(model: Any) -> Any:
    """Return the ovx counterpart of a scikit-learn model, without refitting.

    Parameters
    ----------
    model : estimator
        One of the classes that ovx replaces, or a `Pipeline`, `FeatureUnion`,
        `ColumnTransformer` or search that contains one. It is not changed.

    Returns
    -------
    estimator
        A copy that shares no state with `model`.

    Raises
    ------
    TypeError
        If `model` contains no convertible class, or a subclass of a meta-estimator or
        binarizer.
    """
    return _convert_nested(model, OVX_CLASSES, convert_to_ovx)


def to_sklearn(model: Any) -> Any:
    """Return the scikit-learn counterpart of an ovx model, without refitting.

    Parameters
    ----------
    model : estimator
        An ovx model, or a `Pipeline`, `FeatureUnion`, `ColumnTransformer` or search
        that contains one. It is not changed.

    Returns
    -------
    estimator
        A copy that loads and predicts without ovx.

    Raises
    ------
    ValueError
        If `model` uses a feature that scikit-learn does not support.
    """
    return _convert_nested(model, _SKLEARN_CLASSES, _convert_to_sklearn)
