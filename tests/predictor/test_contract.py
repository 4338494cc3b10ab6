"""Every pair of a model operator and an output operator matches the binary estimators.

The expected outputs come from the Python methods of the fitted binary estimators.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    Normalizer,
    StandardScaler,
)
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from ovx import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from ovx._ir.operators.columns import Concat, Mean
from ovx._ir.operators.kernel_svm import KernelSVM
from ovx._ir.operators.linear import PackedLinear, SparseLinear
from ovx._ir.operators.model import ModelOperator
from ovx._ir.operators.output_code import CodeDistance
from ovx._ir.operators.pairwise import PairwiseCoupling, PairwiseVote, VoteArgMax
from ovx._ir.operators.python_call import PythonCall
from ovx._ir.operators.selection import ArgMax, Threshold
from ovx._ir.operators.tree_ensemble import TreeEnsemble
from ovx._utils.constant_model import ConstantModel
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    OverriddenPredictClassifier,
    make_multiclass_data,
    to_dense,
)
from tests.internals import get_graph

pytestmark = pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)

X, y = make_multiclass_data(4, 170, 9)
X = X.clip(0).astype(np.float32).astype(float)
X_TRAIN, X_TEST, y = X[:60], X[60:], y[:60]
# The first and last labels are constant.
Y_MULTILABEL = np.c_[y < 0, y % 2, y > 1, y >= 0].astype(int)
Y_FIVE_CLASSES = np.where(np.arange(60) % 5, y, 4)
# The second small batch and the second large batch use cached plans.
BATCHES = np.s_[:1, 1:2, 2:9, :, 9:]
INPUT_TYPES = [
    (np.float32, np.asarray),
    (np.float32, sp.csr_matrix),
    (np.float64, sp.csr_matrix),
    (np.float64, np.asarray),
]

MODEL_OPERATORS = {
    "linear": PackedLinear,
    "sparse_linear": SparseLinear,
    "kernel_svm": KernelSVM,
    "concat": Concat,
    "tree_ensemble": TreeEnsemble,
    "python_call": PythonCall,
}
OUTPUT_OPERATORS = {
    "argmax": ArgMax,
    "threshold": Threshold,
    "vote": VoteArgMax,
    "label_ranking": PairwiseVote,
    "coupling": PairwiseCoupling,
    "code_distance": CodeDistance,
}


def test_contract_cases_cover_every_model_operator():
    executable = {cls for cls in ModelOperator.__subclasses__() if hasattr(cls, "path")}
    covered_operators = {
        MODEL_OPERATORS[case.operator] for case in MODEL_CASES.values()
    }
    assert executable <= covered_operators


def assert_expected_structure(predictor, model_case, output_case):
    """Check that `predictor` contains the operators that the cases are meant to run."""
    graph = get_graph(predictor)
    assert graph.find_operators(MODEL_OPERATORS[model_case.operator])
    assert graph.find_operators(OUTPUT_OPERATORS[output_case.operator])
    models = graph.find_operators(ModelOperator)
    assert (len(models) > 1) == (model_case.operator == "concat")
    fold_counts = {mean.n_groups for mean in graph.find_operators(Mean)} or {1}
    assert fold_counts == {model_case.n_folds}
    assert len(graph.transforms) == model_case.n_shared_steps
    models = models or graph.find_operators(PythonCall)
    assert any(model.constant_signs for model in models) == output_case.has_constants


class ModelCase(NamedTuple):
    """A base estimator, and the model operator that it must be imported to."""

    operator: str
    estimator: Any
    n_folds: int = 1
    n_shared_steps: int = 0


def make_model_cases(operator, estimator, uncalibrated_estimator):
    """Return cases for `operator` alone, calibrated, and after transformers."""
    calibrated_estimator = CalibratedClassifierCV(uncalibrated_estimator, cv=2)
    transformer_pipeline = make_pipeline(FunctionTransformer(np.abs), estimator)
    cases = {
        operator: ModelCase(operator, estimator),
        f"{operator}_calibrated": ModelCase(operator, calibrated_estimator, n_folds=2),
        f"{operator}_shared_step": ModelCase(
            operator, transformer_pipeline, n_shared_steps=1
        ),
    }
    if operator != "tree_ensemble":
        normalizer_pipeline = make_pipeline(Normalizer(), estimator)
        cases[f"{operator}_normalized"] = ModelCase(operator, normalizer_pipeline)
    return cases


class TemperatureScaledClassifier(LogisticRegression):
    """A classifier whose probabilities and decision values rank classes differently."""

    def predict_proba(self, X):
        scores = self.decision_function(X) / np.square(self.coef_).sum()
        return expit(np.c_[-scores, scores] / 9)


class PositiveClassScaler(MaxAbsScaler):
    """A scaler that learns different scales for each binary problem."""

    def fit(self, X, y):
        return super().fit(X[y == 1])


RIDGE = RidgeClassifier(solver="lsqr")
BOOSTER = GradientBoostingClassifier(n_estimators=3, max_depth=2, random_state=0)
MODEL_CASES = {
    **make_model_cases("linear", LogisticRegression(), RIDGE),
    **make_model_cases("sparse_linear", LogisticRegression(), RIDGE),
    **make_model_cases("kernel_svm", SVC(gamma=0.1), SVC(gamma=0.1)),
    "linear_no_probabilities": ModelCase("linear", RIDGE),
    "linear_no_decision_function": ModelCase("linear", MultinomialNB()),
    "linear_scaled": ModelCase(
        "linear", make_pipeline(StandardScaler(with_mean=False), RIDGE)
    ),
    "concat": ModelCase("concat", make_pipeline(PositiveClassScaler(), SVC(gamma=0.1))),
    **make_model_cases("tree_ensemble", BOOSTER, BOOSTER),
    "tree_ensemble_probabilities": ModelCase(
        "tree_ensemble", DecisionTreeClassifier(max_depth=2)
    ),
    "python_call": ModelCase(
        "python_call", BaggingClassifier(n_estimators=2, random_state=0)
    ),
    "python_call_custom_predict": ModelCase(
        "python_call", OverriddenPredictClassifier()
    ),
    "python_call_custom_proba": ModelCase("python_call", TemperatureScaledClassifier()),
    "python_call_shared_step": ModelCase(
        "python_call",
        make_pipeline(Normalizer(), OverriddenPredictClassifier()),
        n_shared_steps=1,
    ),
}


def sparsify_weights(estimator):
    for fold in getattr(estimator, "calibrated_classifiers_", ()):
        sparsify_weights(fold.estimator)
    estimator = estimator[-1] if hasattr(estimator, "steps") else estimator
    if hasattr(estimator, "coef_"):
        estimator.coef_ = sp.csr_array(estimator.coef_.reshape(1, -1))


class BinaryOutputs:
    """The outputs of the binary estimators of `model` on `X`, one column each."""

    def __init__(self, model, X):
        self.model, self.X = model, X
        # The sign of each constant estimator, and NaN for all others.
        self.signs = np.array([getattr(e, "sign", np.nan) for e in model.estimators_])
        self.decision = self._call_estimators("decision_function", 10 * self.signs)
        self.proba = self._call_estimators("predict_proba", (self.signs + 1) / 2)
        predictions = self._call_estimators("predict", (self.signs + 1) / 2)
        self.predictions = predictions.astype(float)
        self.scores = self.proba if self.decision is None else self.decision
        confidences = self.proba - 0.5 if self.decision is None else self.decision
        self.confidences = self.fill_constant_columns(confidences, 10)

    def _call_estimators(self, method, constant_outputs):
        if not hasattr(self.model.estimator, method):
            return None
        n_rows = self.X.shape[0]
        columns = {
            index: getattr(estimator, method)(self.X).reshape(n_rows, -1)[:, -1]
            for index, estimator in enumerate(self.model.estimators_)
            if not isinstance(estimator, ConstantModel)
        }
        outputs = np.tile(constant_outputs, (n_rows, 1))
        outputs[:, list(columns)] = np.transpose(list(columns.values()))
        return outputs.astype(np.result_type(np.float32, *columns.values()))

    def fill_constant_columns(self, scores, magnitude):
        return np.where(np.isnan(self.signs), scores, magnitude * self.signs)


def sum_by_class(first_values, second_values, n_classes):
    """Sum the values for the first and the second class of each pair, by class."""
    is_first, is_second = np.eye(n_classes)[np.array(np.triu_indices(n_classes, 1))]
    return first_values @ is_first + second_values @ is_second


class ExpectedOutputs(NamedTuple):
    ranking_keys: np.ndarray
    decision_function: np.ndarray | None
    predict_proba: np.ndarray | None = None
    predict: np.ndarray | None = None  # None means a class with the maximum key.

    def select_rows(self, batch):
        return self._make(None if array is None else array[batch] for array in self)


def compute_expected_argmax(binary):
    proba = binary.proba
    if proba is not None:
        proba = proba + proba.dtype.type(1e-30)  # A row of zeros becomes uniform.
        proba /= proba.sum(axis=1, keepdims=True)
    ranking_keys = binary.fill_constant_columns(binary.scores, 1e9)
    return ExpectedOutputs(ranking_keys, binary.decision, proba)


def compute_expected_two_classes(binary):
    return ExpectedOutputs(
        np.c_[1 - binary.predictions, binary.predictions],
        None if binary.decision is None else binary.decision[:, 0],
        None if binary.proba is None else np.c_[1 - binary.proba, binary.proba],
    )


def compute_expected_threshold(binary):
    scores = binary.decision if binary.proba is None else binary.proba
    ranking_keys = binary.fill_constant_columns(scores, 1e9)
    threshold = binary.model.threshold
    indicator = binary.predictions if threshold is None else ranking_keys > threshold
    return ExpectedOutputs(ranking_keys, binary.decision, binary.proba, indicator)


def compute_expected_vote(binary):
    n_classes = len(binary.model.classes_)
    votes = sum_by_class(1 - binary.predictions, binary.predictions, n_classes)
    sums = sum_by_class(-binary.confidences, binary.confidences, n_classes)
    vote_scores = votes + sums / (3 * (abs(sums) + 1))
    return ExpectedOutputs(vote_scores, vote_scores)


def compute_expected_label_ranking(binary):
    votes = sum_by_class(1 - binary.predictions, binary.predictions, 5)
    relative_votes = votes[:, 1:] - votes[:, :1]  # Column 0 is the virtual label.
    # The tie-breaking term is only specified to be less than half a vote.
    decision = binary.model.decision_function(binary.X)
    assert_array_equal(np.ceil(2 * decision) / 2, relative_votes)
    return ExpectedOutputs(decision, decision, None, relative_votes > 0)


def compute_expected_coupling(binary):
    proba = ovx.couple_probabilities(binary.proba.astype(float))
    return ExpectedOutputs(proba, proba, proba)


def compute_expected_code_distance(binary):
    differences = binary.scores[:, None] - binary.model.code_book_
    distances = np.linalg.norm(differences[..., np.isnan(binary.signs)], axis=2)
    return ExpectedOutputs(-distances, -distances)


class OutputCase(NamedTuple):
    """A meta-estimator and target, and the output operator that they must produce."""

    operator: str
    compute_expected: Callable[[BinaryOutputs], ExpectedOutputs]
    meta_estimator: type
    target: Any
    params: dict
    has_constants: bool


ARGMAX = "argmax", compute_expected_argmax, OneVsRestClassifier
TWO_CLASSES = "argmax", compute_expected_two_classes, OneVsRestClassifier
THRESHOLD = "threshold", compute_expected_threshold, OneVsRestClassifier
VOTE = "vote", compute_expected_vote, OneVsOneClassifier
LABEL_RANKING = "label_ranking", compute_expected_label_ranking, OneVsOneClassifier
COUPLING = "coupling", compute_expected_coupling, OneVsOneClassifier
CODE_DISTANCE = "code_distance", compute_expected_code_distance, OutputCodeClassifier
ZERO_WEIGHTS = {"class_weight": {1: 0, 2: 0}}  # The pair (1, 2) has no training rows.
OUTPUT_CASES = {
    "argmax": OutputCase(*ARGMAX, y + 5, {}, has_constants=False),
    "two_classes": OutputCase(*TWO_CLASSES, y % 2 + 5, {}, has_constants=False),
    "argmax_constants": OutputCase(*ARGMAX, y, ZERO_WEIGHTS, has_constants=True),
    "threshold": OutputCase(*THRESHOLD, Y_MULTILABEL, {}, has_constants=True),
    "threshold_per_label": OutputCase(
        *THRESHOLD,
        sp.csr_array(Y_MULTILABEL),
        {"threshold": np.array([0, 0.31, 0.73, 0.9])},
        has_constants=True,
    ),
    "vote": OutputCase(*VOTE, y + 5, {}, has_constants=False),
    "vote_constants": OutputCase(
        *VOTE, Y_FIVE_CLASSES, ZERO_WEIGHTS, has_constants=True
    ),
    "label_ranking": OutputCase(*LABEL_RANKING, Y_MULTILABEL, {}, has_constants=True),
    "coupling": OutputCase(
        *COUPLING, y + 5, {"combine": "coupling"}, has_constants=False
    ),
    "coupling_constants": OutputCase(
        *COUPLING,
        Y_FIVE_CLASSES,
        {"combine": "coupling", **ZERO_WEIGHTS},
        has_constants=True,
    ),
    "code_distance": OutputCase(
        *CODE_DISTANCE, y + 5, {"code_size": 2, "random_state": 0}, has_constants=True
    ),
}


def assert_batch_matches(model, X, expected, tolerance):
    def assert_close(actual, desired):
        assert_allclose(actual, desired, rtol=tolerance, atol=tolerance)

    for method in ("predict_proba", "decision_function"):
        expected_scores = getattr(expected, method)
        assert hasattr(model, method) == (expected_scores is not None)
        if expected_scores is not None:
            actual = getattr(model, method)(X)
            assert actual.dtype == expected_scores.dtype
            assert actual.shape == expected_scores.shape
            assert_close(actual, expected_scores)

    output_scores = expected.predict_proba
    if output_scores is None:
        output_scores = expected.decision_function
    if output_scores.ndim == 1:
        output_scores = np.c_[-output_scores, output_scores]
    top_labels, top_scores = ovx.predict_top_k(model, X, 2)
    columns = model.classes_.searchsorted(top_labels)
    assert (columns[:, 0] != columns[:, 1]).all()
    top_keys = -np.sort(-expected.ranking_keys)[:, :2]
    assert_close(np.take_along_axis(expected.ranking_keys, columns, 1), top_keys)
    assert_close(top_scores, np.take_along_axis(output_scores, columns, 1))

    if expected.predict is None:
        assert_array_equal(model.predict(X), top_labels[:, 0])
        return
    assert_array_equal(to_dense(model.predict(X)), expected.predict)
    label_scores = np.full(output_scores.shape, np.nan)
    for row, pairs in zip(label_scores, ovx.predict_labels(model, X), strict=True):
        row[[label for label, _ in pairs]] = [score for _, score in pairs]
    assert_close(label_scores, np.where(expected.predict, output_scores, np.nan))


def is_applicable(model_case, output_case):
    if output_case.operator == "coupling":
        return hasattr(model_case.estimator, "predict_proba")
    if output_case is OUTPUT_CASES["two_classes"]:
        # A single binary estimator has no steps to share or operators to concatenate.
        return not model_case.n_shared_steps and model_case.operator != "concat"
    return True


def iter_test_cases():
    """Yield each applicable pair of cases, with the input types to run it on.

    The main case of each compiled operator gets all input types. The other cases get
    one of two complementary halves, each with both dtypes and both containers.
    """
    for i, (model_name, model_case) in enumerate(MODEL_CASES.items()):
        is_main_case = model_name == model_case.operator != "python_call"
        for j, (output_name, output_case) in enumerate(OUTPUT_CASES.items()):
            if is_applicable(model_case, output_case):
                input_types = (
                    INPUT_TYPES if is_main_case else INPUT_TYPES[(i + j) % 2 :: 2]
                )
                test_id = f"{model_name}-{output_name}"
                yield pytest.param(model_case, output_case, input_types, id=test_id)


@pytest.mark.parametrize(
    ("model_case", "output_case", "input_types"), list(iter_test_cases())
)
def test_operator_pair_matches_binary_estimators(model_case, output_case, input_types):
    model = output_case.meta_estimator(model_case.estimator, **output_case.params)
    model.fit(sp.csr_matrix(X_TRAIN), output_case.target)
    # Copied first, because scikit-learn rejects some inputs with sparse weights.
    reference_model = copy.deepcopy(model)
    if model_case.operator == "sparse_linear":
        for estimator in model.estimators_:
            sparsify_weights(estimator)
    predictor = ovx.compile(model)
    assert_expected_structure(predictor, model_case, output_case)
    # `describe` also forces the import, which small batches would defer.
    assert ovx.describe(model).path == ovx.describe(predictor).path
    for dtype, container in input_types:
        X = container(X_TEST.astype(dtype))
        tolerance = 1e-4 if dtype is np.float32 else 1e-9
        expected = output_case.compute_expected(BinaryOutputs(reference_model, X))
        for batch in BATCHES:
            assert_batch_matches(
                model, X[batch], expected.select_rows(batch), tolerance
            )
