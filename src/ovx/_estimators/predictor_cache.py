"""Caching a classifier's compiled model, and copying or pickling the classifier."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ovx._core import FastPathCache, FastPathMethod, Fingerprint
from ovx._estimators.estimator_store import EstimatorStore, copy_estimators
from ovx._importers.binary_estimators import (
    PRECOMPUTED_KERNEL,
    ImportedEstimators,
    import_binary_models,
)
from ovx._importers.classifier import get_methods
from ovx._importers.sklearn_trees import validate_trees
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.graph import Graph
from ovx._ir.node import Node
from ovx._ir.outputs import ClassifierOutputs
from ovx._ir.scores import Scores
from ovx._predictor.compiled_model import CompiledModel
from ovx._utils.constant_model import INPUT_FEATURE_ATTRIBUTES, ConstantModel
from ovx._utils.estimator_inspection import format_estimator, normalizes_feature_names
from ovx._utils.versioned_state import VersionedStateMixin


def check_estimator_method(classifier: "PredictorCacheMixin", name: str) -> None:
    """Raise AttributeError unless the binary models have the method `name`."""
    getattr(classifier._get_prototype_estimator(), name)


def estimator_has(name: str) -> Callable[["PredictorCacheMixin"], bool]:
    """Return the check that `available_if` takes, for the method `name`."""

    def check(classifier: "PredictorCacheMixin") -> bool:
        check_estimator_method(classifier, name)  # `available_if` chains its error.
        return True

    return check


def available_if_estimator_has(method: Callable[..., Any]) -> Any:
    return FastPathMethod(method, check_estimator_method)


class PredictorCache(FastPathCache):
    """The compiled model of a classifier. Setting any attribute replaces the cache."""

    # Exposed models bypass the fast path, because the store must check them first.
    exposed: tuple[ImportedEstimators, Fingerprint, CompiledModel] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return PredictorCache, ()


class PredictorCacheMixin(VersionedStateMixin):
    """Classifier mixin that owns an `EstimatorStore` and a compiled model."""

    _transient = ("_fast_path_cache", "_store")
    _fast_path_cache = PredictorCache()  # empty default for unfitted classifiers
    _is_pairwise: ClassVar[bool] = False  # The models form a tuple and receive arrays.

    _store: EstimatorStore
    estimator: Any
    classes_: np.ndarray
    n_jobs: int | None

    @property
    def estimators_(self) -> Any:
        """The binary models. Modifications take effect in the next prediction."""
        if (store := self._get_store()) is None:
            raise AttributeError(f"This {type(self).__name__} has no estimators_ yet.")
        return store.expose()

    @estimators_.setter
    def estimators_(self, estimators: Sequence[Any] | None) -> None:
        if estimators is not None:
            self._store = EstimatorStore.from_exposed(estimators)
        elif self._get_store():
            del self._store

    @estimators_.deleter
    def estimators_(self) -> None:
        del self._store

    def _get_store(self) -> EstimatorStore | None:
        """Return the store, creating it from any `estimators_` in `__dict__`."""
        state = self.__dict__
        if (saved_models := state.pop("estimators_", None)) is not None:
            load = (
                EstimatorStore.from_state
                if isinstance(saved_models, dict)
                else EstimatorStore.from_exposed
            )
            self._store = load(saved_models)
        elif "_store" not in state:
            # A subclass that saves `vars(self)` restores the store under an old name.
            for name, value in list(state.items()):
                if type(value) is EstimatorStore:
                    self._store = state.pop(name)
        return state.get("_store")

    def _get_fitted_store(self) -> EstimatorStore:
        if self._get_store() is None:
            check_is_fitted(self, "estimators_")
        return self._store

    def _build_outputs(
        self, scores: Scores, fingerprint: Fingerprint
    ) -> ClassifierOutputs:
        """Return the outputs, and add the mutable objects they use to `fingerprint`."""
        raise NotImplementedError

    def _get_compiled_model(self, X: Any = None) -> CompiledModel:
        """Return the compiled model of the current models and parameters."""
        cache = self._fast_path_cache
        if (model := cache.get_attached_predictor()) is not None:
            return model
        cache.detach_predictor()  # Free the old weights first.
        self._get_fitted_store()
        state = dict(self.__dict__)  # snapshot, in case another thread refits
        store, fingerprint = state["_store"], Fingerprint()
        is_exposed = fingerprint.add_attribute(store, "is_exposed")
        imported = store.get_imported(state.get("pairwise_indices_"), X)
        entry = cache.exposed
        if entry and entry[0] is imported and entry[1].is_unchanged():
            return entry[2]
        model = self._create_from_state(state)._build_compiled_model(
            imported, fingerprint
        )
        if cache is PredictorCacheMixin._fast_path_cache:  # first fit in progress
            return model
        if is_exposed:
            cache.exposed = imported, fingerprint, model
        else:
            cache.attach_predictor(model, model.fast_path, fingerprint)
        return model

    def _build_compiled_model(
        self, imported: ImportedEstimators, fingerprint: Fingerprint
    ) -> CompiledModel:
        def get_labels(labels: Any) -> Any:
            """Fingerprint non-array `labels`. The kernels read arrays in place."""
            is_array = labels is None or isinstance(labels, np.ndarray)
            return labels if is_array else np.array(fingerprint.add_content(labels))

        outputs = self._build_outputs(imported.scores, fingerprint)
        return CompiledModel(
            Graph.create(outputs, imported.transforms, **self._get_schema(imported)),
            get_labels(self.classes_),
            get_labels(vars(self).get("label_names_")),
            # A subclass may add a method that the graph has no output for.
            tuple(name for name in get_methods(self) if getattr(outputs, name)),
            self.n_jobs,
            has_shared_steps=bool(imported.transforms),
            fallback_reason=imported.fallback_reason,
        )

    def _get_schema(self, imported: ImportedEstimators) -> dict[str, Any]:
        """Return the fields of the `Input` operator."""
        n_features, names = map(vars(self).get, INPUT_FEATURE_ATTRIBUTES)
        if imported.transforms:  # The transforms validate X and change its columns.
            n_features = names = None
        # Python estimators validate X themselves, unless they receive a slice of a
        # precomputed kernel, were fitted without feature names, or are all constant.
        is_precomputed = vars(self).get("pairwise_indices_") is not None
        lacks_names = is_precomputed or (
            names is not None and imported.feature_names is None
        )
        is_constant = len(imported.scores.constant_signs) == imported.scores.n_columns
        # Boosters validate X less strictly than the kernels used for other batches.
        is_booster = not imported.transforms and normalizes_feature_names(
            self._get_prototype_estimator()
        )
        if imported.feature_names is not None and not is_precomputed:
            n_features, names = len(imported.feature_names), imported.feature_names
        return {
            "estimator_name": type(self).__name__,
            "n_features": n_features,
            "feature_names": None if names is None else np.array(names, object),
            "validates_python_input": lacks_names or is_constant or is_booster,
            "drops_feature_names": lacks_names and self._is_pairwise,
            "normalizes_feature_names": is_booster,
        }

    def _get_prototype_estimator(self) -> Any:
        """Return a representative estimator, for method availability checks."""
        store = self._get_store()
        model = (
            store.get_prototype() if store and len(store.estimators) else self.estimator
        )
        return self.estimator if isinstance(model, ConstantModel) else model

    def _create_from_state(self, state: dict[str, Any]) -> Self:
        instance = object.__new__(type(self))
        vars(instance).update(state, _fast_path_cache=PredictorCache())
        return instance

    def _replace_state(self, state: dict[str, Any]) -> None:
        """Replace `__dict__` atomically, so that no thread reads partial state."""
        self.__dict__ = state | {"_fast_path_cache": PredictorCache()}

    def _invalidate_cache(self) -> None:
        if "_store" in self.__dict__ or "_fast_path_cache" in self.__dict__:
            self.__dict__["_fast_path_cache"] = PredictorCache()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self._invalidate_cache()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._invalidate_cache()

    def __copy__(self) -> Self:
        return self._create_from_state(vars(self))

    def __getstate__(self) -> dict[str, Any]:
        self._get_store()
        snapshot = copy.copy(self)  # Another thread may refit `self` concurrently.
        state = super(PredictorCacheMixin, snapshot).__getstate__()
        if "_store" in vars(snapshot):
            state["estimators_"] = snapshot._store.get_state(self)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "estimators_" in vars(self):
            self._store = EstimatorStore.from_state(vars(self).pop("estimators_"))

    def __dir__(self) -> list[str]:
        """List the attributes without exposing the models or copying the weights."""
        is_fitted = self._get_store() is not None
        has_attr = {
            "estimators_": is_fitted,
            "coef_": is_fitted and hasattr(self._get_prototype_estimator(), "coef_"),
            "thresholds_": is_fitted and self._has_thresholds(),
        }
        names = object.__dir__(self)
        return [
            n for n in names if (has_attr[n] if n in has_attr else hasattr(self, n))
        ]

    def _has_thresholds(self) -> bool:
        try:
            return hasattr(self, "thresholds_")
        except ValueError:  # `predict` reports an invalid `threshold`
            return False

    def _get_fitted_attr_html(self, *args: Any, **options: Any) -> Any:
        """Render a copy, because the notebook display reads every attribute."""
        snapshot = copy.copy(self)
        if store := self._get_store():
            snapshot._store = store.copy_unexposed()
        parent: Any = super(PredictorCacheMixin, snapshot)
        return parent._get_fitted_attr_html(*args, **options)


def get_compiled_model(classifier: PredictorCacheMixin, X: Any = None) -> CompiledModel:
    """Return the classifier's own compiled model, for a call on `X`."""
    return classifier._get_compiled_model(X)


def import_meta_estimator(
    classifier: PredictorCacheMixin, features: Node
) -> ClassifierOutputs:
    """Import a fitted classifier into another graph, without exposing its models."""
    estimators = classifier._get_fitted_store().estimators
    if vars(classifier).get("pairwise_indices_") is not None:
        raise UnsupportedModelError(PRECOMPUTED_KERNEL)
    models = import_binary_models(list(estimators), features, classifier._is_pairwise)
    return classifier._build_outputs(Scores.stack(models), Fingerprint())


def summarize_estimators(classifier: PredictorCacheMixin) -> tuple[str, int, bool]:
    """Return the repr of one binary model, the model count, and `is_exposed`."""
    store = classifier._get_fitted_store()
    text = format_estimator(classifier._get_prototype_estimator())
    return text, len(store.estimators), store.is_exposed


def set_estimators(
    classifier: PredictorCacheMixin, estimators: Sequence[Any], should_copy: bool
) -> None:
    """Store `estimators`, which must not be modified later unless `should_copy`."""
    is_tuple = isinstance(estimators, tuple)
    if should_copy:
        validate_trees(estimators)
        estimators = copy_estimators(estimators)
    classifier._store = EstimatorStore(estimators, is_tuple)
