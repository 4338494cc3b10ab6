"""The objective of a scikit-learn linear model, and the supported parameters."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import LinearSVC

from ovx._core import LOGISTIC_LOSS, SQUARED_HINGE_LOSS, SQUARED_LOSS
from ovx._utils.estimator_inspection import is_defined_in
from ovx._utils.traversal import get_package_name

MIN_RELATIVE_GAP = 1e-24  # corresponds to a gradient that is accurate to 12 digits
KERNEL_SVM_NAMES = "SVC", "NuSVC"  # libsvm supports every parameter of these classes.
# The supported values of each parameter that changes the objective.
_SUPPORTED_VALUES: dict[str, dict[str, tuple]] = {
    "LogisticRegression": {
        "penalty": ("l2",),
        "l1_ratio": (0, None),
        "multi_class": ("auto", "ovr"),
    },
    "LinearSVC": {
        "penalty": ("l2",),
        "loss": ("squared_hinge",),
        "multi_class": ("ovr",),
    },
    "RidgeClassifier": {"positive": (False,)},
}
_SUPPORTED_CLASS_NAMES = {
    "joint": (*_SUPPORTED_VALUES, *KERNEL_SVM_NAMES),
    "hard_negatives": ("LinearSVC",),
}
_SUPPORT_DESCRIPTIONS = {
    "joint": "L2-regularized LogisticRegression, LinearSVC with the squared hinge "
    "loss, RidgeClassifier, SVC and NuSVC",
    "hard_negatives": "sparse X, and LinearSVC with the L2 penalty, the squared hinge "
    "loss and an intercept",
}


class Objective(NamedTuple):
    """`|w|^2 / 2 + intercept_penalty * b^2 / 2 + loss_weight * sum(weight * loss)`."""

    loss: int
    loss_weight: float
    intercept_penalty: float | None  # None if there is no intercept
    relative_gap: float  # the maximum relative suboptimality at convergence
    max_iter: int


def make_unsupported_error(fit_method: str, feature: str) -> ValueError:
    return ValueError(
        f'fit_method="{fit_method}" does not support {feature}. It supports '
        f'{_SUPPORT_DESCRIPTIONS[fit_method]}. Use fit_method="each" instead.'
    )


def check_supported_estimator(estimator: Any, fit_method: str) -> Any:
    """Return `estimator`, or raise ValueError if `fit_method` lacks support for it.

    An estimator of scikit-learn-intelex is converted to its scikit-learn equivalent.
    """
    cls = type(estimator)
    if is_defined_in(estimator, ("sklearnex", "daal4py")):
        cls = next((c for c in cls.__mro__ if get_package_name(c) == "sklearn"), cls)
    is_supported = cls.__name__ in _SUPPORTED_CLASS_NAMES[fit_method]
    if not (is_supported and get_package_name(cls) == "sklearn"):
        name = f"{cls.__module__.partition('._')[0]}.{cls.__name__}"
        raise make_unsupported_error(fit_method, name)
    return estimator if cls is type(estimator) else cls(**estimator.get_params())


def build_objective(estimator: Any, fit_method: str) -> Objective:
    """Return the objective of `estimator`, or raise ValueError if unsupported."""
    estimator._validate_params()
    params = {
        name: value
        for name, value in estimator.get_params().items()
        if not (isinstance(value, str) and value == "deprecated")
    }
    for name, values in _SUPPORTED_VALUES[type(estimator).__name__].items():
        if name in params and params[name] not in values:
            raise make_unsupported_error(fit_method, f"{name}={params[name]!r}")
    # A gradient norm of `tol` corresponds to a gap of the order of `tol**2`.
    gap = float(np.clip(5e3 * estimator.tol**2, MIN_RELATIVE_GAP, 5e-5))
    penalty = 0.0 if estimator.fit_intercept else None
    if isinstance(estimator, RidgeClassifier):
        if np.size(estimator.alpha) != 1 or not np.all(estimator.alpha):
            raise make_unsupported_error(fit_method, f"alpha={estimator.alpha!r}")
        C, max_iter = 0.5 / float(np.ravel(estimator.alpha)[0]), estimator.max_iter
        return Objective(SQUARED_LOSS, C, penalty, gap / 10, max_iter or 100)
    # From scikit-learn 1.10 on, LogisticRegression has `alpha`, which is 1 / C.
    if "C" in params:
        C = params["C"]
    else:
        C = 1 / params["alpha"] if params["alpha"] else np.inf
    if not np.isfinite(C):
        raise make_unsupported_error(fit_method, "C=inf (alpha=0)")
    is_svm = isinstance(estimator, LinearSVC)
    # LIBLINEAR penalizes the intercept as the weight of a constant feature.
    if estimator.fit_intercept and (is_svm or estimator.solver == "liblinear"):
        penalty = params.get("intercept_scaling", 1) ** -2.0
    loss = SQUARED_HINGE_LOSS if is_svm else LOGISTIC_LOSS
    return Objective(loss, C, penalty, gap, estimator.max_iter)
