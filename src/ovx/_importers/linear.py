"""scikit-learn's linear classifiers and regressors."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import RegressorMixin

from ovx._importers.registry import ImportedClassifier, register_classifier
from ovx._inputs.array import validate_sparse
from ovx._ir import scores
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node
from ovx._ir.operators.linear import Linear
from ovx._ir.outputs import build_argmax_outputs, build_multilabel_outputs
from ovx._ir.scores import Activation
from ovx._utils.estimator_inspection import get_sklearn_class_name

LINEAR_CLASSES = frozenset(
    """
    LogisticRegression LogisticRegressionCV SGDClassifier Perceptron RidgeClassifier
    RidgeClassifierCV PassiveAggressiveClassifier LinearSVC LinearDiscriminantAnalysis
    LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LarsCV
    LassoLars LassoLarsCV LassoLarsIC OrthogonalMatchingPursuit
    OrthogonalMatchingPursuitCV HuberRegressor QuantileRegressor TheilSenRegressor
    ARDRegression BayesianRidge SGDRegressor PassiveAggressiveRegressor LinearSVR
    """.split()
)
_LOGISTIC_CLASSES = (
    "LogisticRegression LogisticRegressionCV LinearDiscriminantAnalysis".split()
)
_SGD_ACTIVATIONS = {
    "log_loss": scores.SIGMOID,
    "modified_huber": scores.FLOAT64_HARD_SIGMOID,
}


def is_plain_linear(estimator: Any) -> bool:
    """Whether `estimator` is an unmodified scikit-learn model in `LINEAR_CLASSES`."""
    return get_sklearn_class_name(estimator) in LINEAR_CLASSES


def get_binary_activation(estimator: Any, name: str | None) -> Activation:
    """Return the activation of binary `estimator`, given its class `name`."""
    if name in _LOGISTIC_CLASSES:
        # Before scikit-learn 1.8, a model could apply a softmax to (-score, score).
        is_softmax = vars(estimator).get("multi_class") == "multinomial"
        return scores.IDENTITY if is_softmax else scores.SIGMOID
    if name == "SGDClassifier":
        return _SGD_ACTIVATIONS.get(estimator.loss, scores.IDENTITY)
    return (
        scores.REGRESSION if isinstance(estimator, RegressorMixin) else scores.IDENTITY
    )


def _get_multiclass_activation(estimator: Any, name: str | None) -> Activation:
    if name in _LOGISTIC_CLASSES:
        # Before scikit-learn 1.8, a logistic regression could be one-vs-rest.
        multi_class = vars(estimator).get("multi_class", "multinomial")
        is_one_vs_rest = multi_class == "ovr" or (
            multi_class != "multinomial" and estimator.solver == "liblinear"
        )
        return scores.SIGMOID if is_one_vs_rest else scores.SOFTMAX
    activation = get_binary_activation(estimator, name)
    return (
        scores.HARD_SIGMOID if activation is scores.FLOAT64_HARD_SIGMOID else activation
    )


def get_linear_operator(estimator: Any) -> Linear:
    """Return the operator of `intercept_` and of a view of `coef_`."""
    coef, intercept = vars(estimator).get("coef_"), vars(estimator).get("intercept_")
    n_outputs = 1 if np.ndim(coef) < 2 else np.shape(coef)[0]
    if not (
        (isinstance(coef, np.ndarray) or getattr(coef, "format", "") == "csr")
        and coef.dtype.kind in "fiu"
        and coef.ndim in (1, 2)
        and min(coef.shape)
        and isinstance(intercept, np.ndarray | np.generic | float | int)
        and np.size(intercept) in (1, n_outputs)
        and n_outputs in (1, len(getattr(estimator, "classes_", ())))
    ):
        raise UnsupportedModelError(
            f"{type(estimator).__name__} has a missing or invalid coef_ or intercept_"
        )
    weights = validate_sparse(coef) if sp.issparse(coef) else np.asarray(coef)
    return Linear.create(weights.reshape(n_outputs, -1), intercept)


@register_classifier(*LINEAR_CLASSES)
def import_linear(estimator: Any, features: Node) -> ImportedClassifier:
    raw = get_linear_operator(estimator)(features)
    name = get_sklearn_class_name(estimator)
    if raw.n_columns == 1:
        return get_binary_activation(estimator, name).apply(raw)
    class_scores = _get_multiclass_activation(estimator, name).apply(raw)
    if binarizer := get_multilabel_binarizer(estimator):
        return build_multilabel_outputs(class_scores, bool(binarizer.sparse_input_))
    return build_argmax_outputs(class_scores)


def get_multilabel_binarizer(estimator: Any) -> Any:
    """Return the `_label_binarizer` of a multilabel `estimator`, else None."""
    binarizer = getattr(estimator, "_label_binarizer", None)
    is_multilabel = getattr(binarizer, "y_type_", None) == "multilabel-indicator"
    return binarizer if is_multilabel else None
