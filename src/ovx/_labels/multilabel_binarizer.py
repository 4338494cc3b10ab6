"""Binarizing targets that have a set of labels per row."""

import warnings
from collections.abc import Container, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn import preprocessing
from sklearn.utils.validation import check_is_fitted

from ovx import _core
from ovx._inputs.containers import to_indexable
from ovx._kernels import labels as label_kernels
from ovx._labels.diagnostics import find_label_warnings
from ovx._labels.dtypes import to_object_array, to_python_scalars
from ovx._labels.encoded import (
    EncodedLabels,
    build_dense_indicator,
    build_sparse_indicator,
)
from ovx._labels.factorize import (
    build_class_index,
    factorize_label_sets,
    find_class_indices,
    list_classes,
    sort_classes,
)
from ovx._labels.indicator import get_stored_values, mask_to_csr, to_array_or_csr
from ovx._labels.name_matching import (
    find_duplicates,
    format_truncated_list,
    select_columns_by_name,
)
from ovx._labels.normalization import (
    add_string_aliases,
    normalize_labels,
    strip_outer_brackets,
    to_normalized_string,
)
from ovx._utils.sklearn_compat import (
    CachedParamNamesMixin,
    enable_set_output,
    fit_context,
    wrap_configured_output,
)
from ovx._utils.versioned_state import VersionedStateMixin


@enable_set_output
class MultiLabelBinarizer(
    VersionedStateMixin,
    CachedParamNamesMixin,
    preprocessing.MultiLabelBinarizer,
    auto_wrap_output_keys=None,
):
    """Encode a set of labels per row as an indicator matrix, and decode it again.

    The rows may be Python collections, or in a NumPy array, a pandas or polars column,
    an Arrow list array or a one-column data frame. A missing row has no labels. For a
    row that is a dict, such as `{"a": 1.0, "b": 0.0}`, the labels are the keys with a
    positive value.

    Parameters
    ----------
    classes : array-like of shape (n_classes,), default=None
        The label of each output column, in order. None means all labels seen in
        `fit`, sorted.
    sparse_output : bool, default=False
        Whether `transform` returns a CSR matrix.
    sep : str, default=None
        The delimiter at which a row that is a string is split into labels. Each label
        is normalized: surrounding whitespace and invisible characters are removed,
        non-ASCII spaces become ASCII spaces, and accents are composed (NFC). A row
        that is a number becomes one string label. `sep="><"` parses rows such as
        "<git><bash>". `fit` warns if the labels indicate a different delimiter.
    dtype : data-type, default=None
        The numeric or boolean dtype of the output. None means int64.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The label of each output column.

    Examples
    --------
    >>> from ovx import MultiLabelBinarizer
    >>> MultiLabelBinarizer(sep="|").fit_transform(["a| b", "", "b|"]).tolist()
    [[1, 1], [0, 0], [0, 1]]
    """

    _parameter_constraints: ClassVar[dict] = {
        **preprocessing.MultiLabelBinarizer._parameter_constraints,
        "sep": [str, None],
        "dtype": "no_validation",
    }
    _transient = ("_lookup",)
    # Whether label normalization is disabled, as for a binarizer saved in format 1.
    _verbatim = False

    def __init__(
        self,
        *,
        classes: Any = None,
        sparse_output: bool = False,
        sep: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(classes=classes, sparse_output=sparse_output)
        self.sep, self.dtype = sep, dtype

    def fit(self, y: Any, *args: Any) -> Self:
        """Learn the labels in `y`, or use those of the `classes` parameter.

        Parameters
        ----------
        y : iterable of length n_samples
            A collection of labels per row, or a delimited string if `sep` is set. It
            is not read if `classes` is set.
        *args : tuple
            Ignored. A `Pipeline` passes its target here.

        Returns
        -------
        self : MultiLabelBinarizer
            The fitted binarizer.
        """
        classes = self._validate_classes()
        if classes is None:
            encoded = self._factorize(y)
            classes = sort_classes(encoded.labels)[0]
            self._warn_about_labels(classes, encoded)
        self._set_classes(classes)
        return self

    def partial_fit(self, y: Any, *args: Any) -> Self:
        """Append a column for each new label in `y`, preserving the existing columns.

        Parameters
        ----------
        y : iterable of length n_samples
            A collection of labels per row, or a delimited string if `sep` is set. It
            is not read if `classes` is set.
        *args : tuple
            Ignored. A `Pipeline` passes its target here.

        Returns
        -------
        self : MultiLabelBinarizer
            The updated binarizer.
        """
        classes = self._validate_classes(self._verbatim)
        if classes is None:
            is_fitted = hasattr(self, "classes_")
            class_index = self._get_class_index() if is_fitted else {}
            encoded = self._factorize(y, self._verbatim, class_index)
            known_labels, new_labels = [], encoded.labels
            if is_fitted:
                if not (new_labels := find_class_indices(new_labels, class_index)[1]):
                    return self
                known_labels = list_classes(self.classes_)
            new_labels = sort_classes(new_labels)[0]
            self._warn_about_labels(new_labels, encoded, known_labels)
            classes = [*known_labels, *new_labels]
        self._set_classes(classes, self._verbatim)
        return self

    def fit_transform(self, y: Any, *args: Any) -> Any:
        """Learn the labels in `y` and encode it, reading `y` only once.

        Parameters
        ----------
        y : iterable of length n_samples
            A collection of labels per row, or a delimited string if `sep` is set.
        *args : tuple
            Ignored. A `Pipeline` passes its target here.

        Returns
        -------
        Y : {ndarray, sparse matrix, data frame} of shape (n_samples, n_classes)
            1 where the row has the label, and 0 elsewhere. It is a data frame only
            after `set_output`.
        """
        classes = self._validate_classes()
        encoded = self._factorize(y := to_indexable(y), known_labels=set(classes or ()))
        if classes is None:
            classes, columns = sort_classes(encoded.labels)
            self._warn_about_labels(classes, encoded)
            self._set_classes(classes)
        else:
            self._set_classes(classes)
            columns = _find_columns(encoded, self._get_class_index())
        return self._encode(encoded, columns, y)

    def transform(self, y: Any) -> Any:
        """Encode `y` with the fitted labels.

        Parameters
        ----------
        y : iterable of length n_samples
            A collection of labels per row, or a delimited string if `sep` is set.
            Unknown labels are ignored, with a warning.

        Returns
        -------
        Y : {ndarray, sparse matrix, data frame} of shape (n_samples, n_classes)
            1 where the row has the label, and 0 elsewhere. It is a data frame only
            after `set_output`.
        """
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")
        class_index = self._get_class_index()
        encoded = self._factorize(y := to_indexable(y), self._verbatim, class_index)
        return self._encode(encoded, _find_columns(encoded, class_index), y)

    def inverse_transform(self, yt: Any) -> list[tuple[Any, ...]]:
        """Decode an indicator matrix to the labels of each row.

        Parameters
        ----------
        yt : {array-like, sparse matrix} of shape (n_samples, n_classes)
            A matrix of 0 and 1. A data frame is aligned with `classes_` by column name.

        Returns
        -------
        y : list of tuple, of length n_samples
            The labels of each row, in the order of `classes_`.
        """
        check_is_fitted(self, "classes_")
        yt = select_columns_by_name(yt, self.classes_, "the columns of yt")
        Y = to_array_or_csr(yt)
        if Y.ndim != 2 or Y.shape[1] != len(self.classes_):
            raise ValueError(
                f"Expected indicator for {len(self.classes_)} classes, but got "
                f"{Y.shape[1] if Y.ndim == 2 else Y.shape}"
            )
        values = get_stored_values(Y)
        is_one = values == 1
        if np.count_nonzero(is_one) != np.count_nonzero(values != 0):
            invalid_values = np.unique(values[~is_one & (values != 0)])[:10]
            raise ValueError(
                f"Expected only 0s and 1s in label indicator. Also got {invalid_values}"
            )
        if not (sp.issparse(Y) and is_one.all()):
            Y = mask_to_csr(Y, is_one)
        return label_kernels.decode_tuples(Y.indices, Y.indptr, list(self.classes_))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored. Pipelines and column transformers pass it.

        Returns
        -------
        feature_names_out : ndarray of shape (n_classes,)
            The label of each column, as `str` objects.
        """
        check_is_fitted(self, "classes_")
        return to_object_array([str(label) for label in self.classes_])

    @fit_context(prefer_skip_nested_validation=True)
    def _validate_classes(self, is_verbatim: bool = False) -> list[Any] | None:
        """Validate all parameters, and return `classes` as a list."""
        if self._get_output_dtype().kind not in "biuf":
            raise ValueError(f"dtype={self.dtype!r} must be numeric or boolean.")
        if self.classes is None:
            return None
        classes = list_classes(self.classes)
        if len(build_class_index(_to_class_array(classes))) < len(classes):
            raise ValueError(
                "The classes argument contains duplicate classes. Remove these "
                "duplicates before passing them to MultiLabelBinarizer."
            )
        if self.sep is not None and not is_verbatim:
            strings = [to_normalized_string(c) for c in classes if isinstance(c, str)]
            if duplicates := find_duplicates(strings):
                raise ValueError(
                    f"classes contains {format_truncated_list(duplicates)} more than "
                    "once after Unicode normalization. Remove the duplicates."
                )
        return classes

    def _get_output_dtype(self) -> np.dtype:
        return np.dtype(np.int64 if self.dtype is None else self.dtype)

    def _factorize(
        self, y: Any, is_verbatim: bool = False, known_labels: Container[Any] = ()
    ) -> EncodedLabels:
        if self.sep == "":
            raise ValueError("sep='' is invalid: pass a non-empty string or None.")
        encoded = factorize_label_sets(to_indexable(y), self.sep)
        if self.sep is None or is_verbatim:
            return encoded
        encoded = normalize_labels(encoded, self.sep)
        return strip_outer_brackets(encoded, self.sep, known_labels)

    def _warn_about_labels(
        self, labels: list[Any], encoded: EncodedLabels, classes: Sequence[Any] = ()
    ) -> None:
        if not self.sep:
            return
        if messages := find_label_warnings(labels, classes, encoded, self.sep):
            hint = "If the labels are correct, list them in `classes`."
            warnings.warn(" ".join([*messages, hint]), stacklevel=3)

    def _set_classes(self, classes: list[Any], is_verbatim: bool = False) -> None:
        self.classes_ = _to_class_array(classes)
        self._cached_dict = None  # scikit-learn's cache, which `_lookup` replaces
        if not is_verbatim:
            self.__dict__.pop("_verbatim", None)

    def _get_class_index(self) -> dict[Any, int]:
        """Return the column of each class, cached until `classes_` or `sep` changes."""
        classes, has_aliases = self.classes_, not (self.sep is None or self._verbatim)
        cache = vars(self).get("_lookup", (None,) * 4)
        cached_classes, fingerprint, had_aliases, class_index = cache
        is_same = cached_classes is classes and had_aliases == has_aliases
        if not (is_same and fingerprint.is_unchanged()):
            fingerprint = _core.Fingerprint()
            class_index = build_class_index(
                np.asarray(fingerprint.add_content(classes))
            )
            if has_aliases:
                class_index = add_string_aliases(class_index)
            self._lookup = classes, fingerprint, has_aliases, class_index
        return class_index

    def _encode(self, encoded: EncodedLabels, columns: np.ndarray, y: Any) -> Any:
        build = build_sparse_indicator if self.sparse_output else build_dense_indicator
        Y = build(encoded, columns, len(self.classes_), self._get_output_dtype())
        return wrap_configured_output(self, Y, y)


def _find_columns(encoded: EncodedLabels, class_index: dict[Any, int]) -> np.ndarray:
    """Return the column of each label, or -1, and warn about unknown labels."""
    columns, unknown_labels = find_class_indices(encoded.labels, class_index)
    if unknown_labels:
        names = format_truncated_list(unknown_labels)
        warnings.warn(f"unknown class(es) {names} will be ignored", stacklevel=3)
    return columns


def _to_class_array(classes: list[Any]) -> np.ndarray:
    """Return `classes` as a bool or int64 array if lossless, or else as objects."""
    if set(map(type, classes)) == {str}:
        return to_object_array(classes)
    classes = to_python_scalars(classes)
    types = set(map(type, classes))
    if types == {bool}:
        return np.array(classes, bool)
    if types <= {int} and all(-(2**63) <= label < 2**63 for label in classes):
        return np.array(classes, np.int64)
    return to_object_array(classes)
