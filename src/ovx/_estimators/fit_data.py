"""Validating the arguments of `fit` and `partial_fit`."""

import warnings
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from ovx._estimators.label_alignment import (
    align_label_columns,
    apply_label_names,
    resolve_label_columns,
)
from ovx._estimators.sample_weights import (
    apply_label_weight,
    apply_row_weights,
    check_binary_weights,
    reject_2d_sample_weight,
)
from ovx._inputs.array import materialize, validate_sparse
from ovx._inputs.containers import (
    is_frame,
    reject_unindexable,
    to_indexable,
    to_indexable_table,
)
from ovx._inputs.estimator_input import adapt_input, iter_input_consumers
from ovx._inputs.vectors import stack_vector_column
from ovx._labels.factorize import build_class_index, find_class_indices
from ovx._labels.name_matching import format_truncated_list
from ovx._labels.targets import validate_target
from ovx._training.fit_params import PER_FEATURE_PARAMETERS, FitParams
from ovx._training.problems import build_class_indicator
from ovx._training.validation_sets import ValidationSets
from ovx._utils.constant_model import get_feature_attributes, infer_feature_attributes
from ovx._utils.parameter_routing import (
    get_routed_parameter_name,
    requires_numeric_input,
)
from ovx._utils.sklearn_compat import count_rows


@dataclass
class FitData:
    """The validated arguments of one call of `method`."""

    method: str  # "fit" or "partial_fit"
    X: Any
    classes: np.ndarray
    params: FitParams
    y: Any = None  # each row's index in `classes`, unless the target is multilabel
    Y: Any = None  # the CSC indicator of a multilabel target
    label_names: np.ndarray | None = None
    has_sparse_target: bool = False
    label_columns: np.ndarray | None = None  # indices into a reordered input y
    weights: Any = None  # shape (n_rows,), or an array or CSC matrix shaped like `Y`
    fold_name: str | None = None  # set if the data is the training set of a fold
    splitter_params: dict[str, Any] = field(default_factory=dict)  # e.g. `groups`
    # The columns that later batches must match, even if the models do not record them.
    feature_attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def is_multilabel(self) -> bool:
        return self.y is None

    @property
    def output_names(self) -> np.ndarray:
        return self.classes if self.label_names is None else self.label_names

    @property
    def n_rows(self) -> int:
        return self.Y.shape[0] if self.is_multilabel else len(self.y)

    def build_indicator(self) -> Any:
        """Return a CSC column for each label, or only the second of two classes."""
        if self.is_multilabel:
            return self.Y
        Y = build_class_indicator(self.y, len(self.classes))
        return Y if len(self.classes) > 2 else Y[:, [1]]

    def select_fold(self, name: str, X: Any, rows: np.ndarray) -> Self:
        """Return the subset `rows` of multilabel data. `X` is already that subset."""
        return replace(
            self,
            X=X,
            Y=self.Y[rows],
            params=self.params.select_rows(self.X, rows),
            weights=None if self.weights is None else self.weights[rows],
            fold_name=name,
        )


def validate_fit_data(
    classifier: Any,
    X: Any,
    y: Any,
    params: dict[str, Any],
    label_names: Any = None,
    label_weight: Any = None,
    *,
    method: str = "fit",
    classes: Any = None,
) -> FitData:
    """Validate the arguments of `method`. `classes` restricts the values of `y`."""
    estimator_params, splitter_params = _route_params(classifier, method, params)
    for name, value in classifier.estimator.get_params().items():
        if name.endswith("class_weight"):
            check_binary_weights(name, value)
    if y is None:
        raise ValueError(
            f"{type(classifier).__name__} requires y to be passed, but the target y "
            "is None"
        )
    X, target = materialize(X), validate_target(y := to_indexable_table(y))
    reject_unindexable(X, "X")
    if all(map(requires_numeric_input, iter_input_consumers(classifier.estimator))):
        X = stack_vector_column(to_indexable(X, "X") if is_frame(X) else X)
    else:
        X = adapt_input(classifier.estimator, X)
    if count_rows(validate_sparse(X)) != target.n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"{[count_rows(X), target.n_rows]}"
        )
    is_update = method == "partial_fit" and hasattr(classifier, "classes_")
    if is_update and target.is_column and getattr(classifier, "multilabel_", False):
        target = target.to_single_label_indicator()
    if has_names := label_names is not None:
        target = apply_label_names(target, label_names)
    if target.is_column and not classifier._accepts_column_vector:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Flatten it.",
            DataConversionWarning,
            stacklevel=4,
        )
    fit_params = FitParams(estimator_params)
    if target.encoded:
        if method == "partial_fit" and classes is None:
            raise ValueError(
                "classes must be passed on the first call to partial_fit."
                + " If y is one label's column, pass `label_names`." * target.is_column
            )
        classes, indices = _resolve_classes(classifier, target, classes)
        data = FitData(method, X, classes, fit_params, y=indices[target.encoded.codes])
    else:
        label_state = (
            (len(classes), vars(classifier).get("label_names_")) if is_update else ()
        )
        columns, names = resolve_label_columns(target, has_names, *label_state)
        Y = target.indicator.tocsc()
        Y, classes = Y if columns is None else Y[:, columns], np.arange(Y.shape[1])
        data = FitData(method, X, classes, fit_params, Y=Y, label_names=names)
        data.has_sparse_target, data.label_columns = sp.issparse(y), columns
    data.splitter_params = splitter_params
    if estimator_params.keys() - {"sample_weight"}:
        _parse_extra_params(classifier.estimator, data)
    apply_row_weights(classifier.estimator, data, classifier.class_weight)
    if label_weight is not None:
        apply_label_weight(classifier.estimator, data, label_weight)
    return data


def validate_partial_fit_data(
    classifier: Any,
    X: Any,
    y: Any,
    classes: Any,
    params: dict[str, Any],
    label_names: Any,
    label_weight: Any = None,
) -> FitData:
    """Validate the arguments of `partial_fit`, which must agree with earlier calls."""
    is_fitted = (old_classes := vars(classifier).get("classes_")) is not None
    labels = None if classes is None else validate_target(classes).get_classes()[0]
    was_multilabel = is_fitted and getattr(classifier, "multilabel_", False)
    can_compare = is_fitted and labels is not None and not was_multilabel
    if can_compare and not np.array_equal(old_classes, labels):  # type: ignore[arg-type]
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to "
            f"partial_fit, was: {old_classes!r}"
        )
    arguments = X, y, params, label_names, label_weight
    classes = old_classes if is_fitted else labels
    data = validate_fit_data(
        classifier, *arguments, method="partial_fit", classes=classes
    )
    if data.is_multilabel and labels is not None and len(labels) != len(data.classes):
        raise ValueError(
            f"y has {len(data.classes)} columns for {len(labels)} labels in `classes`."
        )
    if is_fitted:
        if was_multilabel != data.is_multilabel:
            raise ValueError(
                "partial_fit cannot mix multilabel and multiclass targets: y has a "
                f"different type than previous batches (multilabel_={was_multilabel})."
            )
        # The binary models may neither validate nor record the columns.
        validate_data(classifier, data.X, skip_check_array=True, reset=False)
        data.has_sparse_target = was_multilabel and classifier._has_sparse_target
        data.feature_attributes = get_feature_attributes(classifier)
    elif len(getattr(data.X, "shape", ())) == 2:
        data.feature_attributes = infer_feature_attributes(data.X)
    return data


def _resolve_classes(
    classifier: Any, target: Any, classes: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return `classes`, by default those of `target`, and each label's class index."""
    if classes is None:
        classes, indices = target.get_classes()
        is_text = target.dtype is not None and target.dtype.kind in "OU"
        if classifier._preserves_label_dtype and is_text:
            classes = classes.astype(target.dtype)
        return classes, indices
    indices, extras = find_class_indices(
        target.encoded.labels, build_class_index(classes)
    )
    if extras:
        is_long = len(extras) > 10
        actual = format_truncated_list(extras) if is_long else target.get_classes()[0]
        raise ValueError(
            f"Mini-batch contains {actual} while {classifier._subset_error_subject} "
            f"must be subset of {classes}"
        )
    return classes, indices


def _parse_extra_params(estimator: Any, data: FitData) -> None:
    """Find the fit parameters that must not be sliced with the rows of X."""
    params = data.params
    get_keyword = partial(get_routed_parameter_name, estimator, data.method)
    params.unsliced_keys += map(get_keyword, PER_FEATURE_PARAMETERS)
    params.validation = ValidationSets.from_kwargs(
        params.base_kwargs,
        estimator,
        data.method,
        partial(_encode_validation_target, data),
    )
    if params.validation:
        params.unsliced_keys += params.validation.per_problem_keys
    weights = params.base_kwargs.get(get_keyword("eval_class_weight") or "") or ()
    for class_weight in weights.values() if isinstance(weights, dict) else weights:
        check_binary_weights("eval_class_weight", class_weight)


def _encode_validation_target(data: FitData, y: Any) -> Any:
    """Return a CSC indicator of `y`, whose columns match those of `data`."""
    name = "the validation y"
    target, n_classes = validate_target(y), len(data.classes)
    if (target.encoded is None) != data.is_multilabel:
        raise ValueError(
            f"Either both y and {name} are multilabel, or neither is, but only "
            f"{'y' if data.is_multilabel else name} is."
        )
    if target.encoded is None:
        return align_label_columns(target, data.label_names, n_classes, name)
    indices, extras = find_class_indices(
        target.encoded.labels, build_class_index(data.classes)
    )
    if extras:
        raise ValueError(
            f"The validation y has {format_truncated_list(extras)}, which y lacks."
        )
    return build_class_indicator(indices[target.encoded.codes], n_classes)


def _route_params(
    classifier: Any, method: str, params: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parameters for the base estimator, and those for the `cv` splitter.

    `sample_weight` is accepted without metadata routing.
    """
    if "label_weight" in params:
        raise ValueError(
            f"{type(classifier).__name__} takes no `label_weight`. It is a parameter "
            "of OneVsRestClassifier, for a multilabel y."
        )
    reject_2d_sample_weight(params.get("sample_weight"))
    if get_config()["enable_metadata_routing"]:
        routed_params = process_routing(classifier, method, **params)
        has_splitter = params and "splitter" in routed_params
        return (
            {k: materialize(v) for k, v in routed_params["estimator"][method].items()},
            routed_params["splitter"].get("split", {}) if has_splitter else {},
        )
    if extra_keys := sorted(params.keys() - {"sample_weight"}):
        raise ValueError(
            f"Passing extra keyword arguments to {type(classifier).__name__}.{method} "
            "is only supported if enable_metadata_routing=True, which you can set "
            f"using `sklearn.set_config`. Extra parameters passed are: {extra_keys}"
        )
    return {key: materialize(v) for key, v in params.items() if v is not None}, {}
