"""Binarizing targets that have one label per row."""

import warnings
from contextlib import suppress
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import preprocessing
from sklearn.utils.validation import check_is_fitted

from ovx._inputs.array import to_dense
from ovx._inputs.containers import is_frame, to_indexable, to_indexable_table
from ovx._kernels import labels as label_kernels
from ovx._labels.dtypes import to_object_array
from ovx._labels.encoded import build_dense_indicator, build_sparse_indicator
from ovx._labels.factorize import (
    build_class_index,
    find_class_indices,
    list_classes,
    sort_classes,
)
from ovx._labels.indicator import get_stored_values, mask_to_csr, to_array_or_csr
from ovx._labels.name_matching import (
    are_column_indices,
    format_truncated_list,
    get_indices_by_name,
    get_names,
    select_columns_by_name,
)
from ovx._labels.targets import Target, validate_target
from ovx._utils.sklearn_compat import CachedParamNamesMixin, fit_context, get_csr_class
from ovx._utils.versioned_state import VersionedStateMixin


def label_binarize(
    y: Any,
    *,
    classes: Any,
    neg_label: int = 0,
    pos_label: int = 1,
    sparse_output: bool = False,
) -> Any:
    """Encode labels as an indicator matrix for a known list of classes.

    Parameters
    ----------
    y : array-like of shape (n_samples,) or (n_samples, n_classes)
        One label per row, in a list, a NumPy array, a pandas or polars column or an
        Arrow array; or a dense or sparse indicator matrix. The columns of an indicator
        correspond to the sorted classes, unless it is a data frame with column names.
    classes : array-like of shape (n_classes,)
        The class of each output column, in order.
    neg_label : int, default=0
        The output value where a row does not have the class.
    pos_label : int, default=1
        The output value where a row has the class. Must exceed `neg_label`.
    sparse_output : bool, default=False
        Whether to return a CSR matrix, which requires `neg_label=0`.

    Returns
    -------
    Y : {ndarray, sparse matrix} of shape (n_samples, n_classes) or (n_samples, 1)
        The int64 indicator matrix. Labels from two classes give a single column,
        which indicates the second class.

    Examples
    --------
    >>> from ovx import label_binarize
    >>> label_binarize(["b", "c"], classes=["a", "b", "c"]).tolist()
    [[0, 1, 0], [0, 0, 1]]
    """
    _check_output_values(neg_label, pos_label, sparse_output)
    classes = to_indexable(classes, "classes")
    if np.ndim(classes) != 1 or not len(classes):
        raise ValueError(
            "classes must be one-dimensional and list at least one class, but has "
            f"shape {np.shape(classes)}."
        )
    if isinstance(y, list) and y and isinstance(y[0], list) and len(y[0]) > 1:
        _check_column_count(len(y[0]), len(classes))
    target, classes = validate_target(y), list_classes(classes)
    if not target.encoded:
        _check_column_count(target.indicator.shape[1], len(classes))
        are_indices = set(classes) == set(range(len(classes)))
        if target.names is None or (
            are_indices and not are_column_indices(target.names, len(classes))
        ):
            with suppress(TypeError):  # unorderable classes keep the given order
                target = target._replace(names=sort_classes(classes)[0])
        target = _align_columns(target, classes)
    classes = to_object_array(classes)
    return _encode_target(target, classes, neg_label, pos_label, sparse_output)


class LabelBinarizer(
    VersionedStateMixin,
    CachedParamNamesMixin,
    preprocessing.LabelBinarizer,
    auto_wrap_output_keys=None,
):
    """Encode one label per row as an indicator matrix with one column per class.

    Labels may be in a list, a NumPy array, a pandas or polars column, an Arrow array or
    a one-column data frame.

    Parameters
    ----------
    neg_label : int, default=0
        The output value where a row does not have the class.
    pos_label : int, default=1
        The output value where a row has the class. Must exceed `neg_label`.
    sparse_output : bool, default=False
        Whether `transform` returns a CSR matrix, which requires `neg_label=0`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    y_type_ : {"binary", "multiclass", "multilabel-indicator"}
        The type of the target passed to `fit`.
    sparse_input_ : bool
        Whether that target was a sparse matrix.
    label_names_ : ndarray of shape (n_classes,)
        The column names of that target. Defined only if it was a multilabel data
        frame; later data frames are aligned with these names.

    Examples
    --------
    >>> from ovx import LabelBinarizer
    >>> LabelBinarizer().fit_transform(["b", "c", "a"]).tolist()
    [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    """

    def fit(self, y: Any, *args: Any) -> Self:
        """Learn the classes of `y`.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            One label per row, or a dense or sparse indicator matrix.
        *args : tuple
            Ignored. A `Pipeline` passes its target here.

        Returns
        -------
        self : LabelBinarizer
            The fitted binarizer.
        """
        self._fit_target(y)
        return self

    def fit_transform(self, y: Any, *args: Any) -> Any:
        """Learn the classes of `y` and encode it, reading `y` only once.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            One label per row, or a dense or sparse indicator matrix.
        *args : tuple
            Ignored. A `Pipeline` passes its target here.

        Returns
        -------
        Y : {ndarray, sparse matrix} of shape (n_samples, n_classes) or (n_samples, 1)
            The int64 indicator matrix. A binary target gives a single column, which
            indicates the second class.
        """
        return self._encode(self._fit_target(y))

    def transform(self, y: Any) -> Any:
        """Encode `y` with the fitted classes.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            One label per row, or an indicator matrix if `fit` received one. An unknown
            label gives a row of `neg_label`, with a warning if there are two classes.

        Returns
        -------
        Y : {ndarray, sparse matrix} of shape (n_samples, n_classes) or (n_samples, 1)
            The int64 indicator matrix. A binary target gives a single column, which
            indicates the second class.
        """
        check_is_fitted(self)
        target = validate_target(y)
        if not target.encoded and not self.y_type_.startswith("multilabel"):
            raise ValueError("The object was not fitted with multilabel input.")
        return self._encode(_align_columns(target, getattr(self, "label_names_", None)))

    def inverse_transform(self, Y: Any, threshold: float | None = None) -> Any:
        """Decode an indicator matrix, or a matrix of scores, to labels.

        Parameters
        ----------
        Y : {array-like, sparse matrix} of shape (n_samples, n_classes)
            One score per class. For a binary target, shape (n_samples,) or
            (n_samples, 1) is accepted too. A data frame is aligned by column name.
        threshold : float, default=None
            For a binary or multilabel target, a score above this value is positive.
            None means the mean of `neg_label` and `pos_label`. A multiclass target
            ignores it, and takes the first class with the highest score.

        Returns
        -------
        y : {ndarray, sparse matrix} of shape (n_samples,) or (n_samples, n_classes)
            One label per row, or for a multilabel target a 0/1 indicator matrix, which
            is sparse if `sparse_input_` is True.
        """
        check_is_fitted(self)
        Y = to_array_or_csr(self._align_score_columns(to_indexable_table(Y, "Y")))
        n_classes, is_binary = len(self.classes_), self.y_type_ == "binary"
        if is_binary and Y.ndim == 1:
            Y = Y.reshape(-1, 1)
        if Y.ndim != 2 or Y.shape[1] not in (n_classes, 1 if is_binary else n_classes):
            raise ValueError(
                f"Expected a column for each of {n_classes} classes, but Y has shape "
                f"{Y.shape}."
            )
        if get_stored_values(Y).dtype.kind not in "biuf":
            Y = Y.astype(np.float64)
        if self.y_type_ == "multiclass":
            return self.classes_[_compute_row_argmax(Y)]
        _reject_nan(get_stored_values(Y))
        if threshold is None:
            threshold = (self.pos_label + self.neg_label) / 2
        if is_binary:
            scores = Y[:, [-1]].toarray() if sp.issparse(Y) else Y
            return self.classes_.take(scores[:, -1] > threshold, mode="clip")
        if sp.issparse(Y) and threshold >= 0:
            Y = mask_to_csr(Y, Y.data > threshold)
        else:
            Y = (to_dense(Y) > threshold).astype(np.int64)
        return get_csr_class()(Y) if self.sparse_input_ else to_dense(Y)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored. Pipelines and column transformers pass it.

        Returns
        -------
        feature_names_out : ndarray of shape (n_classes,) or (1,)
            The class or label name of each column, as `str` objects.
        """
        check_is_fitted(self)
        names = getattr(self, "label_names_", self.classes_)
        names = names[-1:] if self.y_type_ == "binary" else names
        return to_object_array([str(name) for name in names])

    def _align_score_columns(self, Y: Any) -> Any:
        if self.y_type_.startswith("multilabel"):
            names = getattr(self, "label_names_", None)
        elif self.y_type_ == "binary" and np.shape(Y)[1:] == (1,):
            # A single column holds the scores of `classes_[1]`. Its name is ignored
            # unless it is that of `classes_[0]`, which is a mismatch.
            columns = {*map(str, get_names(Y) or ())} if is_frame(Y) else set()
            names = self.classes_[-1:] if str(self.classes_[0]) in columns else None
        else:
            names = self.classes_
        return select_columns_by_name(Y, names, "the columns of Y")

    @fit_context(prefer_skip_nested_validation=True)
    def _fit_target(self, y: Any) -> Target:
        _check_output_values(self.neg_label, self.pos_label, self.sparse_output)
        target = validate_target(y)
        if target.encoded:
            classes = target.get_classes()[0]
        else:
            classes = np.arange(target.indicator.shape[1])
        self._set_fitted_attributes(classes, not target.encoded, sp.issparse(y))
        if target.names is not None:
            self.label_names_ = to_object_array(target.names)
        return target

    def _set_fitted_attributes(
        self, classes: np.ndarray, is_multilabel: bool, is_sparse: bool
    ) -> None:
        y_type = "multiclass" if len(classes) > 2 else "binary"
        self.y_type_ = "multilabel-indicator" if is_multilabel else y_type
        self.classes_, self.sparse_input_ = classes, is_sparse
        self.__dict__.pop("label_names_", None)

    def _encode(self, target: Target) -> Any:
        return _encode_target(
            target, self.classes_, self.neg_label, self.pos_label, self.sparse_output
        )


def _check_output_values(neg_label: Any, pos_label: Any, sparse_output: bool) -> None:
    if not all(isinstance(value, int | np.integer) for value in (neg_label, pos_label)):
        raise ValueError(
            f"neg_label={neg_label} and pos_label={pos_label} must be integers."
        )
    if neg_label >= pos_label:
        raise ValueError(
            f"neg_label={neg_label} must be strictly less than pos_label={pos_label}."
        )
    if sparse_output and neg_label:
        raise ValueError(
            "Sparse binarization is only supported with non zero pos_label and zero "
            f"neg_label, got pos_label={pos_label} and neg_label={neg_label}"
        )


def _check_column_count(n_columns: int, n_classes: int) -> None:
    if n_columns != n_classes:
        raise ValueError(
            f"The {n_classes} classes mismatch with the labels in y, which has "
            f"{n_columns} columns. For lists of labels, use MultiLabelBinarizer."
        )


def _align_columns(target: Target, names: Any) -> Target:
    """Reorder the indicator's columns by `names`, if it and `target.names` are set."""
    if target.names is None or names is None:
        return target
    indices = get_indices_by_name(target.names, names, "the columns of y")
    return target._replace(indicator=target.indicator[:, indices].sorted_indices())


def _encode_target(
    target: Target, classes: np.ndarray, neg_label: int, pos_label: int, is_sparse: bool
) -> Any:
    encoded, n_columns = target.encoded, len(classes)
    if not encoded:
        Y = target.indicator
        _check_column_count(Y.shape[1], n_columns)
        if is_sparse:
            return Y * pos_label
        return (Y * (pos_label - neg_label)).toarray() + neg_label
    class_index = build_class_index(classes)
    if len(class_index) < len(classes):
        raise ValueError(f"classes={classes} contains a duplicate.")
    columns, extras = find_class_indices(encoded.labels, class_index)
    if len(classes) <= 2:
        if extras and len(classes) == 2:
            warnings.warn(
                f"unknown class(es) {format_truncated_list(extras)} will be encoded "
                f"like {classes.tolist()[0]!r}, because two classes share one column",
                stacklevel=3,
            )
        columns, n_columns = np.where(columns == 1, 0, -1).astype(np.int32), 1
    if is_sparse:
        return build_sparse_indicator(encoded, columns, n_columns, np.int64, pos_label)
    return build_dense_indicator(
        encoded, columns, n_columns, np.int64, pos_label, neg_label
    )


def _reject_nan(scores: np.ndarray) -> None:
    if scores.dtype.kind == "f" and np.isnan(scores.min(initial=0)):
        raise ValueError("Y contains NaN, so the predicted class is undefined.")


def _compute_row_argmax(Y: Any) -> np.ndarray:
    if not sp.issparse(Y):
        indices = Y.argmax(axis=1)
        if Y.dtype.kind == "f":  # `argmax` selects any NaN, so check only the maxima
            _reject_nan(np.take_along_axis(Y, indices[:, None], 1))
        return indices
    _reject_nan(Y.data)
    dtype = np.int64 if Y.dtype.kind == "i" else np.float64
    scores = np.ascontiguousarray(Y.data, dtype)
    return label_kernels.argmax_csr(scores, Y.indices, Y.indptr, Y.shape[1])
