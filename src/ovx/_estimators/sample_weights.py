"""Validating and combining `sample_weight`, `label_weight` and `class_weight`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.utils import check_array

from ovx._inputs.array import to_canonical_csr
from ovx._inputs.containers import is_frame, to_indexable_table
from ovx._labels.factorize import build_class_index, find_class_indices
from ovx._labels.indicator import get_stored_values
from ovx._labels.name_matching import (
    are_column_indices,
    find_duplicates,
    format_truncated_list,
    get_indices_by_name,
    get_names,
)
from ovx._training.problems import build_class_indicator
from ovx._utils.parameter_routing import get_routed_parameter_name
from ovx._utils.sklearn_compat import check_sample_weight

if TYPE_CHECKING:
    from ovx._estimators.fit_data import FitData


def check_binary_weights(name: str, class_weight: Any) -> None:
    """Reject a base estimator's `class_weight` whose keys are not binary targets."""
    if isinstance(class_weight, dict) and not class_weight.keys() <= {-1, 0, 1}:
        raise ValueError(
            f"The base estimator has {name}={class_weight}, but each binary model is "
            "fitted on only the classes 0 and 1. To weight the classes of y, pass "
            "`class_weight` to the meta-estimator instead."
        )


def validate_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return `sample_weight` as an array of shape (n_rows,)."""
    sample_weight = to_indexable_table(sample_weight, "sample_weight")
    reject_2d_sample_weight(sample_weight)
    return check_sample_weight(sample_weight, np.empty(n_rows, bool))


def reject_2d_sample_weight(weights: Any) -> None:
    shape = weights.shape if hasattr(weights, "shape") else np.shape(weights)
    if len(shape) == 2:
        raise ValueError(
            f"`sample_weight` takes one weight for each row, but has shape {shape}. "
            "Pass per-label weights as `label_weight`, a parameter of "
            "OneVsRestClassifier.fit and of tune_thresholds."
        )


def validate_label_weight(
    label_weight: Any,
    shape: tuple[int, int],
    label_names: Any,
    columns: np.ndarray | None = None,
) -> Any:
    """Return `label_weight` as an array or CSC matrix of the given `shape`.

    A frame is matched with `label_names`. Other weights are in the column order of y,
    in which the labels are at the indices `columns`.
    """
    table = to_indexable_table(label_weight, "label_weight")
    weights = to_canonical_csr(table) if sp.issparse(table) else table
    weights = check_array(weights, "csc", ensure_2d=False, input_name="label_weight")
    n_labels = shape[1]
    if weights.ndim == 1 and n_labels == 1:  # `add_label` accepts 1-D weights.
        weights = weights[:, None]
    if weights.shape != shape:
        raise ValueError(
            f"`label_weight` has the shape {weights.shape}, but y has {shape}. Pass "
            "per-row weights as `sample_weight`."
        )
    if (minimum := get_stored_values(weights).min(initial=0)) < 0:
        raise ValueError(f"`label_weight` must not be negative, got {minimum}.")
    if is_frame(table):  # missing column or label names default to indices
        actual, expected = (
            list(range(n_labels) if names is None else names)
            for names in (get_names(table), label_names)
        )
        is_unnamed = are_column_indices(actual, n_labels)
        if is_unnamed == are_column_indices(expected, n_labels):
            columns = get_indices_by_name(actual, expected, "`label_weight`")
    return weights if columns is None else weights[:, columns]


def multiply_weights(label_weight: Any, sample_weight: np.ndarray | None) -> Any:
    """Return `label_weight`, dense or CSC, with its rows scaled by `sample_weight`."""
    if sample_weight is None:
        return label_weight
    if (minimum := sample_weight.min()) < 0:
        raise ValueError(
            f"`sample_weight` must not be negative with `label_weight`, got {minimum}."
        )
    if not sp.issparse(label_weight):
        return label_weight * sample_weight[:, None]
    product = label_weight.astype(np.float64)
    product.data *= sample_weight[product.indices]
    return product


def apply_label_weight(estimator: Any, data: "FitData", label_weight: Any) -> None:
    """Set `data.weights` to a matrix with a column for each binary problem."""
    if not data.is_multilabel:
        raise ValueError(
            "`label_weight` needs a multilabel y. With one class in each row, pass "
            "`sample_weight` or set `class_weight`."
        )
    shape, params = (data.n_rows, len(data.classes)), data.params
    weights = validate_label_weight(
        label_weight, shape, data.label_names, data.label_columns
    )
    data.weights = weights = multiply_weights(weights, data.weights)
    if data.method == "fit":  # a batch of `partial_fit` may be entirely unannotated
        check_nonzero_weights(get_stored_values(weights), "`label_weight`")
    key = get_routed_parameter_name(estimator, data.method, "sample_weight")
    if key is None and not np.isin(get_stored_values(weights), (0, 1)).all():
        raise _make_routing_error("label_weight", data.method)
    params.weight_key, params.has_weight = key or params.weight_key, None
    params.base_kwargs.pop(params.weight_key, None)


def _make_routing_error(name: str, method: str) -> ValueError:
    return ValueError(
        f"`{name}` is passed to the base estimator as `sample_weight`. With metadata "
        "routing enabled, the innermost estimator must request it: call its "
        f"set_{method}_request(sample_weight=True)."
    )


def apply_row_weights(estimator: Any, data: "FitData", class_weight: Any) -> None:
    """Multiply `sample_weight` by `class_weight`, and route the result to the learner.

    Also record in `data.params` which rows and classes have nonzero weight.
    """
    params = data.params
    if isinstance(class_weight, dict) and not class_weight:
        class_weight = None
    if class_weight is None and not params.base_kwargs:
        return
    is_routed = get_config()["enable_metadata_routing"]
    key = get_routed_parameter_name(estimator, data.method, "sample_weight")
    if key is None:
        if class_weight is None:
            return
        raise _make_routing_error("class_weight", data.method)
    params.weight_key = key
    weights = (
        params.base_kwargs.get(key)
        if is_routed
        else params.base_kwargs.pop("sample_weight", None)
    )
    if weights is not None:
        weights = validate_sample_weight(weights, data.n_rows)
        check_nonzero_weights(weights, "`sample_weight`")
    if class_weight is not None:
        class_weights = _compute_class_weights(class_weight, data, weights)
        check_nonzero_weights(class_weights, "`class_weight`")
        if not class_weights.all():
            params.weighted_classes = build_class_indicator(
                np.flatnonzero(class_weights), len(class_weights)
            )
        weights = class_weights[data.y] * (1 if weights is None else weights)
        if data.method == "fit":  # a batch may contain only zero-weight classes
            check_nonzero_weights(weights, "`class_weight` times `sample_weight`")
    if weights is None:
        return
    data.weights = weights
    if class_weight is not None or not is_routed:
        params.base_kwargs[key] = weights
    if not weights.all():
        params.has_weight = weights != 0


def check_nonzero_weights(weights: np.ndarray, name: str) -> None:
    if not weights.any():
        raise ValueError(f"{name} is zero for every row. Pass a nonzero weight.")


def _compute_class_weights(
    class_weight: Any, data: "FitData", sample_weight: np.ndarray | None
) -> np.ndarray:
    if data.is_multilabel:
        raise ValueError(
            "`class_weight` needs one class per row. For multilabel targets, set it on "
            "the base estimator, or pass `sample_weight`."
        )
    if not isinstance(class_weight, str):
        return _parse_class_weights(class_weight, data.classes)
    if data.method == "partial_fit":
        raise ValueError(
            'partial_fit does not support class_weight="balanced", which is computed '
            "from all rows. Pass a dict of weights instead."
        )
    totals = np.bincount(data.y, sample_weight)
    return totals.sum() / len(totals) / np.where(totals > 0, totals, 1)


def _parse_class_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    """Return each class's weight from a dict or a pandas Series; by default 1."""
    names, class_index = list(class_weight.keys()), build_class_index(classes)
    if get_names(class_weight) is None and len(names) == len(classes):
        names = list(class_index)
    indices, extra_keys = find_class_indices(names, class_index)
    # A fold may lack a rare class, so allow unknown keys if every class has a weight.
    if extra_keys and len(names) - len(extra_keys) < len(classes):
        raise ValueError(
            f"`class_weight` names {format_truncated_list(extra_keys)}, which y lacks."
        )
    if len(set(names)) < len(names):
        duplicates = format_truncated_list(find_duplicates(names))
        raise ValueError(f"`class_weight` names {duplicates} more than once.")
    weights = np.ones(len(classes) + 1)  # unknown keys have the index -1
    weights[indices] = [value for _, value in class_weight.items()]
    weights = weights[:-1]
    if len(invalid_weights := weights[~np.isfinite(weights) | (weights < 0)]):
        raise ValueError(
            f"`class_weight` must be finite and not negative, got {invalid_weights[0]}."
        )
    return weights
