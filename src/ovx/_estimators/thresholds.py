"""The `threshold` parameter of one-vs-rest: fixed, or tuned by cross-validation."""

import copy
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.metadata_routing import MethodMapping
from sklearn.utils.validation import check_is_fitted

from ovx._core import Fingerprint
from ovx._estimators.base import BaseReductionClassifier
from ovx._estimators.cross_validation import (
    ScoreFunction,
    collect_held_out_scores,
    resolve_splits,
)
from ovx._estimators.fit_data import FitData
from ovx._labels.name_matching import are_column_indices, get_indices_by_name, get_names
from ovx._training.threshold_tuner import (
    AVERAGES,
    ThresholdTuner,
    ThresholdTuningResult,
)
from ovx._utils.parameter_routing import is_pairwise

DEFAULT_FOLDS = 3
# Whether the scores are probabilities, and their default decision threshold.
ScoreScale = tuple[bool, float]


class ThresholdMixin(BaseReductionClassifier):
    """One-vs-rest mixin that implements `threshold` and `cv`.

    A fit that tunes thresholds stores them in `_tuned`, which any other fit removes.
    """

    threshold: Any
    cv: Any
    multilabel_: bool

    @property
    def thresholds_(self) -> np.ndarray | None:
        """The read-only per-label thresholds. Set `threshold` to change them."""
        check_is_fitted(self)
        if self.threshold is None:
            return None
        self._check_multilabel(self.multilabel_)
        if is_tuned(self.threshold):
            thresholds = self._get_tuning_result()["thresholds"].copy()
        else:
            thresholds = validate_thresholds(
                self.threshold,
                len(self.classes_),
                vars(self).get("label_names_"),
                hasattr(self, "predict_proba"),
            )
        thresholds.flags.writeable = False
        return thresholds

    def get_metadata_routing(self) -> Any:
        """Describe which metadata this classifier passes to `estimator` and `cv`.

        Returns
        -------
        MetadataRouter
            Routes from `fit` and `partial_fit` to the same methods of `estimator`. If
            `cv` is a splitter, it also routes from `fit` to its `split`.
        """
        router = super().get_metadata_routing()  # type: ignore[misc]
        if hasattr(self.cv, "split"):  # A search may set `threshold` after routing.
            mapping = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=mapping)
        return router

    def _fit_problems(self, data: FitData, **attributes: Any) -> Self:
        """Fit the binary models on `data`, and store them with `attributes`."""
        raise NotImplementedError

    def _check_multilabel(self, is_multilabel: bool) -> None:
        if not is_multilabel:
            raise ValueError(
                "`threshold` is for multilabel targets, but y has one class per row "
                f"and threshold={reprlib.repr(self.threshold)}. For two classes, wrap "
                "the model in scikit-learn's FixedThresholdClassifier or "
                "TunedThresholdClassifierCV."
            )

    def _tune_thresholds(self, data: FitData) -> ThresholdTuningResult:
        self._check_multilabel(data.is_multilabel)
        tuner, scale = self._cross_validate(data, self.cv)
        return tuner.compute_thresholds(self.threshold, *scale)

    def _tune_added_label(self, data: FitData) -> ThresholdTuningResult:
        """Return the tuned thresholds, extended for the single label in `data`."""
        result = self._get_tuning_result().copy()
        if result["average"] == "micro":  # all labels have the same threshold
            result["thresholds"] = np.append(result["thresholds"], result["common"])
            return result
        # Explicit splits index the rows of the first fit, so they do not apply here.
        is_explicit = isinstance(self.cv, Iterable | PredefinedSplit)
        tuner, _ = self._cross_validate(data, None if is_explicit else self.cv)
        return tuner.extend_thresholds(result)

    def _extend_threshold(self, names: np.ndarray) -> Any:
        """Return the fixed `threshold`, in its format, with the new labels in `names`.

        New labels use the value common to all existing labels, or else the default.
        """
        threshold, n_known = self.threshold, len(vars(self).get("classes_", names))
        if threshold is None or n_known == len(names):
            return threshold
        is_keyed = _is_keyed_by_name(threshold, n_known, vars(self).get("label_names_"))
        if not (is_keyed or np.shape(threshold) == (n_known,)):
            return threshold
        values = [v for _, v in threshold.items()] if is_keyed else list(threshold)
        fill_value = values[0] if len(set(values)) == 1 else self._get_score_scale()[1]
        new_names = names[n_known:].tolist()
        if not is_keyed:
            return np.append(threshold, [fill_value] * len(new_names))
        mapping = dict(threshold.items())
        mapping |= {name: fill_value for name in new_names if name not in mapping}
        return mapping if isinstance(threshold, Mapping) else type(threshold)(mapping)

    def _get_tuning_result(self) -> ThresholdTuningResult:
        result = vars(self).get("_tuned")
        if result is None or result["average"] != self.threshold:
            raise ValueError(
                f"threshold={self.threshold!r} is tuned by `fit`, but was set after "
                "it. Refit, or set numeric thresholds, as from ovx.tune_thresholds."
            )
        return result

    def _cross_validate(
        self, data: FitData, cv: Any
    ) -> tuple[ThresholdTuner, ScoreScale]:
        """Return a tuner with the out-of-fold scores of `data`, and their scale."""
        scales = []

        def fit_fold(fold: FitData) -> ScoreFunction:
            model = copy.copy(self)._fit_problems(fold, threshold=None)
            scales.append(model._get_score_scale())
            method = "predict_proba" if scales[-1][0] else "decision_function"
            return lambda X: model._get_compiled_model(X).run(method, X)

        splits = resolve_splits(DEFAULT_FOLDS if cv is None else cv, data)
        is_kernel = is_pairwise(self.estimator)
        return collect_held_out_scores(data, splits, is_kernel, fit_fold), scales[0]

    def _get_score_scale(self) -> ScoreScale:
        if hasattr(self, "predict_proba"):
            return True, 0.5
        return False, 0.0 if hasattr(self, "decision_function") else 0.5


def is_tuned(threshold: Any) -> bool:
    """Whether `threshold` makes `fit` tune the thresholds."""
    return isinstance(threshold, str) and threshold in AVERAGES


def validate_thresholds(
    threshold: Any, n_labels: int, names: np.ndarray | None, are_probabilities: bool
) -> np.ndarray:
    """Return `threshold` as an array of shape (n_labels,), or raise ValueError."""
    is_mapping = isinstance(threshold, Mapping)
    try:
        values = np.array(list(threshold.values()) if is_mapping else threshold, float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim == 1 and _is_keyed_by_name(threshold, n_labels, names):
        expected = range(n_labels) if names is None else names
        values = values[get_indices_by_name(threshold.keys(), expected, "`threshold`")]
    if values.shape not in ((), (n_labels,)) or np.isnan(values).any():
        raise ValueError(
            f"`threshold` must be a number, or one for each of {n_labels} labels; or "
            f'before a fit, "micro" or "macro". Got {reprlib.repr(threshold)}.'
        )
    is_out_of_range = np.isfinite(values) & ((values < 0) | (values > 1))
    if are_probabilities and is_out_of_range.any():
        raise ValueError(
            f"`threshold` contains {values[is_out_of_range][0]:g}, but the scores "
            "are probabilities, from 0 to 1. Tune it on the output of predict_proba."
        )
    return np.full(n_labels, values)


def add_thresholds_to_fingerprint(
    threshold: Any, names: np.ndarray | None, fingerprint: Fingerprint
) -> None:
    """Make `fingerprint` detect in-place edits of `threshold` and `names`."""
    fingerprint.add_content(threshold)
    if get_names(threshold) is not None:
        fingerprint.add_content(names)
    if hasattr(threshold, "iloc"):  # pandas may reallocate the values on assignment.
        fingerprint.add_function_result(
            lambda: (id(threshold.index), np.asarray(threshold.values).tobytes())
        )
        # Keep a reference to the index, so that its `id` is not reused.
        fingerprint.add_content([threshold.index])
    elif isinstance(threshold, Mapping) and not isinstance(threshold, dict):
        fingerprint.add_function_result(lambda: dict(threshold))
    elif np.ndim(threshold) and not isinstance(threshold, np.ndarray | list | tuple):
        fingerprint.add_function_result(lambda: list(threshold))


def _is_keyed_by_name(threshold: Any, n_labels: int, names: np.ndarray | None) -> bool:
    """Whether `threshold` is keyed by label name, or by index for unnamed labels."""
    keys = get_names(threshold)
    return keys is not None and (
        names is not None
        or isinstance(threshold, Mapping)
        or are_column_indices(keys, n_labels)
    )
