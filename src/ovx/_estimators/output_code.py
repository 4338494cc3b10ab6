"""One binary model for each bit of a random code."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn import multiclass
from sklearn.utils import check_random_state

from ovx._core import FastPathMethod, Fingerprint
from ovx._estimators.base import SHARED_CONSTRAINTS, BaseReductionClassifier
from ovx._estimators.fit_data import FitData, validate_fit_data
from ovx._ir.outputs import ClassifierOutputs, build_output_code_outputs
from ovx._ir.scores import Scores
from ovx._training.problems import OutputCodeProblems
from ovx._utils.sklearn_compat import fit_context


def _generate_codes(n_classes: int, n_bits: int, rng: Any) -> np.ndarray:
    """Sample the same bits as scikit-learn, then resample each duplicate code."""
    if n_bits < max(1, (n_classes - 1).bit_length()):
        raise ValueError(
            f"`code_size` gives {n_bits} binary models, too few to distinguish "
            f"{n_classes} classes. Increase `code_size`."
        )
    bits, seen_codes = rng.uniform(size=(n_classes, n_bits)) > 0.5, set()
    for code in bits:
        while code.tobytes() in seen_codes:
            code[:] = rng.uniform(size=n_bits) > 0.5
        seen_codes.add(code.tobytes())
    return bits


def _find_zero_weight_classes(data: FitData) -> tuple[int, ...]:
    if data.params.has_weight is None:
        return ()
    counts = np.bincount(data.y[data.params.has_weight], minlength=len(data.classes))
    return tuple(np.flatnonzero(counts == 0).tolist())


class OutputCodeClassifier(BaseReductionClassifier, multiclass.OutputCodeClassifier):
    """Assign each class a random binary code, and fit one model for each bit.

    Parameters
    ----------
    estimator : estimator
        A classifier with `decision_function` or `predict_proba`.
    code_size : float, default=1.5
        The number of bits, as a multiple of the number of classes.
    random_state : int, RandomState or None, default=None
        The seed or generator of the codes.
    n_jobs : int, default=None
        The number of workers for `fit`, and the maximum number of threads for
        prediction. By default `fit` uses one worker, and compiled prediction all cores.
    verbose : int, default=0
        If nonzero, show a progress bar while fitting.
    class_weight : dict or "balanced", default=None
        The weight of each class of `y`, which multiplies `sample_weight`.
    fit_method : {"each", "joint"}, default="each"
        "each" calls `fit` on each clone. "joint" trains on all cores: blocks of linear
        problems together, and `SVC` or `NuSVC` on a shared kernel matrix.

    Attributes
    ----------
    estimators_ : list of estimators
        One binary model per code bit.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    code_book_ : ndarray of shape (n_classes, n_bits)
        The code of each class. No two codes are equal.
    weightless_ : tuple of int
        The indices of the classes whose rows all had weight 0. They are ranked last.
    n_features_in_ : int
        The number of columns of the training data, if it has columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names of the training data, if all were strings.
    """

    _parameter_constraints: ClassVar[dict] = {
        **multiclass.OutputCodeClassifier._parameter_constraints,
        **SHARED_CONSTRAINTS,
    }

    code_book_: np.ndarray

    def __init__(
        self,
        estimator: Any,
        *,
        code_size: float = 1.5,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        class_weight: Any = None,
        fit_method: str = "each",
    ) -> None:
        super().__init__(
            estimator, code_size=code_size, random_state=random_state, n_jobs=n_jobs
        )
        self.verbose, self.class_weight = verbose, class_weight
        self.fit_method = fit_method

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Generate the codes, and fit the binary models to multiclass targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows, in any format that `estimator` accepts, such as a list of
            documents for a text pipeline.
        y : array-like of shape (n_samples,)
            The class of each row.
        **fit_params : dict
            Passed to the `fit` method of `estimator`. `sample_weight` is always
            accepted; other keywords require metadata routing.

        Returns
        -------
        self : OutputCodeClassifier
            The fitted classifier.
        """
        data = validate_fit_data(self, X, y, fit_params)
        if data.is_multilabel:
            raise ValueError(
                f"y should be a 1d array, got shape {data.Y.shape}: output codes do "
                "not support multilabel targets."
            )
        n_classes, rng = len(data.classes), check_random_state(self.random_state)
        bits = _generate_codes(n_classes, int(n_classes * self.code_size), rng)
        negative_value = -1.0 if hasattr(self.estimator, "decision_function") else 0.0
        code_book = np.where(bits, 1.0, negative_value)
        store = self._fit_estimators(data, OutputCodeProblems(data.y, code_book))
        zero_weight_classes = _find_zero_weight_classes(data)
        self._set_fitted_attributes(
            data, store, code_book_=code_book, weightless_=zero_weight_classes
        )
        return self

    @FastPathMethod
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class whose code is nearest to each row's scores.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows, with the same features as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values from `classes_`.
        """
        return self._get_compiled_model(X).run("predict", X)

    @FastPathMethod
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the negative distance from each row's scores to each code.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The input rows, with the same features as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            In the order of `classes_`. For two classes, the difference of the two
            values, which is positive for the second class.
        """
        return self._get_compiled_model(X).run("decision_function", X)

    def _build_outputs(
        self, scores: Scores, fingerprint: Fingerprint
    ) -> ClassifierOutputs:
        fingerprint.add_object_graph(self.code_book_)
        code_book = np.array(self.code_book_, np.float64)
        return build_output_code_outputs(
            scores, code_book, getattr(self, "weightless_", ())
        )
