"""Correcting the `support_` of an SVM that was fitted with zero-weight rows.

libsvm drops those rows, so `support_` indexes the remaining rows instead of X.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from sklearn.svm import SVC

from ovx._utils.traversal import iter_nested_objects


@cache
def _has_support_index_bug() -> bool:
    """Detect the bug at run time, so that a fixed scikit-learn is not patched."""
    svm = SVC(kernel="precomputed", random_state=0)
    return 0 in svm.fit(np.eye(3), [0, 0, 1], sample_weight=[0, 1, 1]).support_


def get_support_indices(svm: Any, sample_weight: Any) -> np.ndarray:
    """Return the indices of the support vectors among all rows passed to `fit`."""
    if sample_weight is None:
        return svm.support_
    has_weight = np.asarray(sample_weight, np.float64) > 0
    if has_weight.all() or not _has_support_index_bug():
        return svm.support_
    return np.flatnonzero(has_weight)[svm.support_].astype(svm.support_.dtype)


def _is_unfitted_svm(value: Any) -> bool:
    # A subclass that overrides `fit` may index the rows differently.
    uses_libsvm_fit = getattr(type(value), "fit", None) is SVC.fit
    return uses_libsvm_fit and "support_" not in vars(value)


def _uses_support_indices(kernel: Any) -> bool:
    """Whether prediction reads `support_`. Built-in kernels read `support_vectors_`."""
    return callable(kernel) or (isinstance(kernel, str) and kernel == "precomputed")


def needs_support_fix(estimator: Any) -> bool:
    """Whether `estimator` may fit an SVM that selects kernel values by `support_`."""
    objects = list(iter_nested_objects(estimator))
    if not (kernels := [svm.kernel for svm in filter(_is_unfitted_svm, objects)]):
        return False
    for param_grid in (value for value in objects if isinstance(value, dict)):
        for name, candidates in param_grid.items():
            if str(name).endswith("kernel") and np.iterable(candidates):
                kernels += list(candidates)
    return any(map(_uses_support_indices, kernels))


class _SupportFixMixin:
    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        SVC.fit(self, X, y, sample_weight)
        if _uses_support_indices(self.kernel):
            self.support_ = get_support_indices(self, sample_weight)
        return self

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        """Pickle by base class for parallel searches: a subclass is not importable."""
        return _create_fixed_svm, (type(self).__bases__[1],), self.__getstate__()


@cache
def _get_fixed_subclass(cls: type) -> type:
    return type(cls.__name__, (_SupportFixMixin, cls), {})


def _create_fixed_svm(cls: type) -> Any:
    return object.__new__(_get_fixed_subclass(cls))


@contextmanager
def fix_support_indices(model: Any) -> Iterator[None]:
    """Make each SVM that `model.fit` trains index `support_` among all of its rows.

    A search or a calibrator predicts with the SVMs of its folds during `fit`, so
    `support_` must be correct before then. Instead, the SVMs inside `model`, which
    must be a private clone, are switched to a subclass for the duration of the block.
    """
    for svm in filter(_is_unfitted_svm, iter_nested_objects(model)):
        svm.__class__ = _get_fixed_subclass(svm.__class__)
    try:
        yield
    finally:
        for value in iter_nested_objects(model):
            if isinstance(value, _SupportFixMixin):
                value.__class__ = type(value).__bases__[1]
