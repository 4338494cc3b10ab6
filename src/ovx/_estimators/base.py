"""The base of the meta-estimators: training the binary models and storing the fit."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, get_tags

from ovx._estimators.accuracy import encode_targets_for_accuracy
from ovx._estimators.estimator_store import EstimatorStore
from ovx._estimators.fit_data import FitData
from ovx._estimators.linear_packer import LinearEstimatorPacker
from ovx._estimators.memory_check import check_weight_memory
from ovx._estimators.predictor_cache import PredictorCacheMixin
from ovx._estimators.sample_weights import reject_2d_sample_weight
from ovx._importers.registry import get_feature_names
from ovx._labels.name_matching import select_columns_by_name
from ovx._training.problems import BinaryProblemSet
from ovx._training.pruning import WeightPruner
from ovx._training.trainer import Trainer
from ovx._utils.constant_model import INPUT_FEATURE_ATTRIBUTES
from ovx._utils.estimator_inspection import get_first_estimator
from ovx._utils.estimator_side_effects import shares_state_with_clones
from ovx._utils.sklearn_compat import HasMethods, StrOptions

SHARED_CONSTRAINTS = {
    "verbose": ["verbose"],
    "class_weight": [dict, HasMethods(["items"]), StrOptions({"balanced"}), None],
    "fit_method": [StrOptions({"each", "joint"})],
}
# Attributes that only some fits set. A refit removes their previous values.
_OPTIONAL_ATTRIBUTES = *INPUT_FEATURE_ATTRIBUTES, "label_names_", "_tuned"


class BaseReductionClassifier(PredictorCacheMixin):
    """Mixin that precedes, in the MRO, the scikit-learn class that it accelerates."""

    # Minor differences between scikit-learn's meta-estimators.
    _accepts_column_vector: ClassVar[bool] = False  # no warning for y of shape (n, 1)
    _preserves_label_dtype: ClassVar[bool] = True
    _subset_error_subject: ClassVar[str] = "it"

    _memory_error_hint: ClassVar[str] = (
        "Use one-vs-rest (OneVsRestClassifier), which can also `prune` its weights."
    )

    verbose: int
    fit_method: str
    predict: Any

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict(X)`.

        A multilabel row counts as correct only if all its labels are correct.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows, in a format that the base estimator accepts.
        y : array-like or sparse matrix of shape (n_samples,) or (n_samples, n_labels)
            The true classes, or a 0/1 matrix of the true labels. The columns of a data
            frame are matched with `label_names_` by name.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. By default all are equal.

        Returns
        -------
        float
            The weighted fraction of correct rows.
        """
        reject_2d_sample_weight(sample_weight)
        y = select_columns_by_name(y, vars(self).get("label_names_"), "y")
        y, y_pred = encode_targets_for_accuracy(y, self.predict(X), self.classes_)
        return accuracy_score(y, y_pred, sample_weight=sample_weight)

    def _train_estimators(
        self, data: FitData, problems: BinaryProblemSet
    ) -> EstimatorStore:
        """Return a model for each problem, trained by the method `data.method`."""
        if data.method == "partial_fit":
            return self._partial_fit_estimators(data, problems)
        return self._fit_estimators(data, problems)

    def _fit_estimators(
        self,
        data: FitData,
        problems: BinaryProblemSet,
        old_store: EstimatorStore | None = None,
    ) -> EstimatorStore:
        """Return the `old_store` models, followed by a new model for each problem."""
        n_existing = len(old_store.estimators) if old_store else 0
        trainer = self._create_trainer(data, n_existing + len(problems))
        is_shared = shares_state_with_clones(self.estimator)
        is_shared |= old_store is not None and old_store.is_exposed
        packer = LinearEstimatorPacker(n_existing + len(problems), not is_shared)
        for index, model in enumerate(old_store.iter_records() if old_store else ()):
            packer.add(index, model)
        trainer.fit(
            problems, self.fit_method, lambda i, m: packer.add(n_existing + i, m)
        )
        models = packer.finish()
        if old_store and not old_store.is_exposed and isinstance(models, list):
            # A shallow copy of `self` may still reference and expose `old_store`.
            models[:n_existing] = copy.deepcopy(models[:n_existing])
        return self._create_store(models, is_shared)

    def _partial_fit_estimators(
        self, data: FitData, problems: BinaryProblemSet
    ) -> EstimatorStore:
        """Return the models after one `partial_fit` each. They are compiled lazily."""
        store = self._get_store()
        old_models = problems.align_models(store.estimators if store else ())
        models = [None] * len(problems)
        trainer = self._create_trainer(data, len(problems))
        trainer.update(problems, old_models, models.__setitem__)
        for index, model in enumerate(old_models):
            if models[index] is model:  # Not updated, so it aliases the old model.
                models[index] = copy.deepcopy(model)
        return self._create_store(models, shares_state_with_clones(self.estimator))

    def _create_trainer(self, data: FitData, n_models: int) -> Trainer:
        if (pruner := self._create_pruner(data)) is None:
            hint = self._memory_error_hint
            check_weight_memory(self.estimator, data.X, n_models, hint)
        settings = self.n_jobs, self.verbose, data.fold_name, pruner
        return Trainer(self.estimator, data.X, data.params, *settings)

    def _create_pruner(self, data: FitData) -> WeightPruner | None:
        return None

    def _create_store(self, models: Sequence[Any], is_shared: bool) -> EstimatorStore:
        store = EstimatorStore(models, self._is_pairwise)
        if is_shared:
            store.expose()
        return store

    def _set_fitted_attributes(
        self, data: FitData, store: EstimatorStore, **attributes: Any
    ) -> None:
        """Atomically replace the previous fit with `store` and `attributes`."""
        first_step = get_first_estimator(store.get_prototype())
        metadata = {
            "n_features_in_": getattr(first_step, "n_features_in_", None),
            "feature_names_in_": get_feature_names(first_step),
            "label_names_": data.label_names,
        }
        state = {k: v for k, v in vars(self).items() if k not in _OPTIONAL_ATTRIBUTES}
        state |= data.feature_attributes
        state |= {name: value for name, value in metadata.items() if value is not None}
        state |= attributes | {"classes_": data.classes, "_store": store}
        self._replace_state(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        base_tags = get_tags(self.estimator).input_tags
        tags.input_tags.allow_nan = base_tags.allow_nan
        tags.input_tags.pairwise = base_tags.pairwise
        return tags
