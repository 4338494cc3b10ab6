"""The public, immutable snapshot of a fitted classifier."""

import copy
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from ovx._core import FastPathMethod
from ovx._predictor.compiled_model import CompiledModel
from ovx._predictor.requests import check_method
from ovx._predictor.serialization import deserialize_model, serialize
from ovx._utils.versioned_state import add_format_version, migrate_state

_PUBLIC_NAMES = """classes_ decision_function feature_names_in_ label_names_
    n_features_in_ predict predict_proba""".split()


def _check_method(predictor: "Predictor", name: str) -> None:
    check_method(predictor._model, name)


class Predictor:
    """An immutable snapshot of a fitted classifier, which `ovx.compile` creates.

    It exposes `predict`, `predict_proba` and `decision_function` if the classifier
    does, and returns the same results. It is thread-safe.

    Attributes
    ----------
    classes_ : ndarray or list of ndarray
        The classes, or the column indices of a multilabel target. For a multi-output
        classifier, a list with the classes of each output.
    label_names_ : ndarray of shape (n_labels,)
        The names of the labels, if the classifier has them.
    n_features_in_ : int
        The number of features, if the classifier has recorded it.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the features, if the classifier has them.
    """

    _model: CompiledModel

    def __init__(self) -> None:
        raise TypeError("A Predictor is created by ovx.compile(model).")

    @FastPathMethod
    def predict(self, X: Any) -> Any:
        """Predict the class or the labels of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or iterable of documents
            The rows, in any format that the classifier accepts.

        Returns
        -------
        ndarray or sparse matrix of shape (n_samples,) or (n_samples, n_labels)
            The classes, or an indicator matrix for a multilabel classifier.
        """
        return self._model.run("predict", X)

    @partial(FastPathMethod, check_available=_check_method)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute the probability of each class or label.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or iterable of documents
            The rows, in any format that the classifier accepts.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or list of ndarray
            The probabilities; for a multi-output classifier, a matrix per output.
        """
        return self._model.run("predict_proba", X)

    @partial(FastPathMethod, check_available=_check_method)
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the decision value of each class or label.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or iterable of documents
            The rows, in any format that the classifier accepts.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The decision values; for two classes, those of `classes_[1]`.
        """
        return self._model.run("decision_function", X)

    @property
    def classes_(self) -> Any:
        """The classes, read-only."""
        return self._model.classes

    @property
    def label_names_(self) -> np.ndarray:
        """The names of the labels, read-only."""
        if self._model.label_names is None:
            raise AttributeError("This model has no label_names_.")
        return self._model.label_names

    @property
    def n_features_in_(self) -> int:
        """The number of columns that X must have."""
        return self._get_input_attribute("n_features_in_", "n_features")

    @property
    def feature_names_in_(self) -> np.ndarray:
        """A copy of the column names that X must have."""
        return self._get_input_attribute("feature_names_in_", "feature_names").copy()

    def _get_input_attribute(self, name: str, schema_field: str) -> Any:
        graph = self._model.graph
        if graph.transforms:
            return getattr(getattr(graph.transforms[0], "transformer", None), name)
        if (value := getattr(graph.schema, schema_field)) is None:
            raise AttributeError(f"This {graph.schema.estimator_name} has no {name}.")
        return value

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A Predictor is immutable, so {name} cannot be changed.")

    __delattr__ = __setattr__

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Predictor":
        return create_predictor(copy.deepcopy(self._model, memo))

    def __getstate__(self) -> dict[str, Any]:
        return add_format_version(serialize(self._model))

    def __setstate__(self, state: dict[str, Any]) -> None:
        _set_model(self, deserialize_model(migrate_state(Predictor, state)))

    def __dask_tokenize__(self) -> Any:
        """Dask would hash every attribute, and the caches are unhashable."""
        from dask.base import normalize_token

        return normalize_token(self.__getstate__())

    def __dir__(self) -> list[str]:
        dunder_names = [name for name in super().__dir__() if name.startswith("__")]
        return dunder_names + [name for name in _PUBLIC_NAMES if hasattr(self, name)]

    def __repr__(self) -> str:
        name = self._model.graph.schema.estimator_name
        return f"<ovx.Predictor of a {name} with {self._model.estimator_repr}>"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_label=self._model.is_multilabel),
        )


def create_predictor(model: CompiledModel) -> Predictor:
    """Return the Predictor of `model`, which must not alias estimator state."""
    _set_model(predictor := object.__new__(Predictor), model)
    return predictor


def get_predictor_model(predictor: Predictor) -> CompiledModel:
    return predictor._model


def _set_model(predictor: Predictor, model: CompiledModel) -> None:
    vars(predictor).update(_model=model, _fast_path_cache=model.fast_path)
