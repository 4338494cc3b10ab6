"""A fitted linear model without its estimator object."""

import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor

from ovx._utils.estimator_equality import SCALAR_TYPES
from ovx._utils.sklearn_compat import get_csr_class

# Attributes that prediction does not use, each at least as large as the dense weights.
_PER_FEATURE_ATTRIBUTES = """
    _standard_coef _average_coef coefs_paths_ coef_path_ sigma_ X_offset_ X_scale_
    means_ xbar_ scalings_ covariance_
""".split()


class LinearRecord(NamedTuple):
    """The weights of one model, and its differences from a shared template."""

    template: Any  # a fitted estimator whose `coef_` is replaced by its shape
    attributes: dict[str, Any]
    columns: np.ndarray | None  # indices of the nonzero weights; None if not pruned
    weights: np.ndarray  # float32 for a pruned model
    # Decision values on the pruner's sample, before (row 0) and after (row 1) pruning.
    sample_scores: np.ndarray | None = None

    def materialize(self) -> Any:
        """Return an ordinary estimator that shares no memory with this record."""
        estimator = create_instance(
            type(self.template), vars(self.template) | self.attributes
        )
        shape = self.template.coef_
        if self.columns is None:
            estimator.coef_ = np.array(self.weights).reshape(shape)
            return estimator
        # scikit-learn requires a sparse `coef_` to be float64 for float64 X.
        indptr = np.array([0, len(self.columns)], np.int32)
        arrays = self.weights.astype(np.float64), self.columns.astype(np.int32), indptr
        row = get_csr_class()(arrays, (1, shape[-1]))
        accepts_sparse = not is_regressor(estimator) or hasattr(estimator, "sparsify")
        estimator.coef_ = row if accepts_sparse else row.toarray().reshape(shape)
        return estimator


def create_template(estimator: Any) -> Any:
    """Return the template of a pruned `estimator`, which shares its attributes."""
    template = object.__new__(type(estimator))
    state = {
        k: v for k, v in vars(estimator).items() if k not in _PER_FEATURE_ATTRIBUTES
    }
    vars(template).update(state, coef_=estimator.coef_.shape)
    return template


def copy_attribute(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.array(value)  # np.array also loads a memory map into memory.
    return value if isinstance(value, SCALAR_TYPES) else copy.deepcopy(value)


def create_instance(cls: type, state: dict[str, Any]) -> Any:
    """Return an instance of `cls` with copies of the attributes in `state`."""
    instance: object = object.__new__(cls)
    vars(instance).update(
        (name, copy_attribute(value)) for name, value in state.items()
    )
    return instance


def materialize_estimator(model: Any) -> Any:
    """Return a `LinearRecord` as an estimator, and any other `model` unchanged."""
    return model.materialize() if isinstance(model, LinearRecord) else model
