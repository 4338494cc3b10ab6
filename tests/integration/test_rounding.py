"""Compiled models round like their source models where one ULP changes the output."""

import copy
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import calibration, clone, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.feature_extraction import text as sklearn_text
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.tree import DecisionTreeClassifier

import ovx
from ovx.feature_extraction.text import TfidfVectorizer
from tests.helpers import assert_same_predictions, make_documents

DIGITS, DIGIT_CLASSES = load_digits(return_X_y=True)
CALIBRATION_METHODS = ["sigmoid", "isotonic"]
CALIBRATION_METHODS += ["temperature"] * hasattr(calibration, "_TemperatureScaling")


class InputRecorder(DecisionTreeClassifier):
    """Returns its input, which exposes the features of a compiled pipeline."""

    def decision_function(self, X):
        return X.toarray()


def make_random_union(rng, depth=0):
    def make_transformer():
        if not depth and rng.random() < 0.2:
            return make_random_union(rng, depth + 1)
        dtype = rng.choice([np.float32, np.float32, np.float64])
        options = {"ngram_range": (1, int(rng.integers(1, 3))), "dtype": dtype}
        weighting = {
            "norm": rng.choice(["l1", "l2", None]),
            "sublinear_tf": rng.random() < 0.5,
        }
        return [
            sklearn_text.TfidfVectorizer(**options, **weighting),
            sklearn_text.CountVectorizer(**options),
            sklearn_text.CountVectorizer(),
            make_pipeline(
                sklearn_text.CountVectorizer(**options),
                sklearn_text.TfidfTransformer(**weighting),
            ),
        ][rng.choice(4, p=[0.55, 0.15, 0.1, 0.2])]

    names = "abc"[: rng.integers(2, 4)]
    weights = {name: [0.3, 0.7, 3, 1][rng.integers(4)] for name in names}
    transformers = [(name, make_transformer()) for name in names]
    return FeatureUnion(transformers, transformer_weights=weights)


@pytest.mark.parametrize("seed", range(40))
def test_union_rounds_each_part_in_its_dtype(seed):
    documents, classes = make_documents(30)
    union = make_random_union(np.random.default_rng(seed))
    model = make_pipeline(union, InputRecorder(max_depth=1)).fit(documents, classes)
    actual = ovx.compile(model).decision_function(documents)
    expected = model.decision_function(documents)
    assert actual.dtype == expected.dtype
    assert_allclose(actual, expected, rtol=1e-14)  # exact for float32 values


def test_weighted_float32_union_before_xgboost_keeps_labels():
    documents, classes = make_documents(300)
    transformers = [
        (name, sklearn_text.TfidfVectorizer(analyzer=name, dtype=np.float32))
        for name in ("word", "char")
    ]
    union = FeatureUnion(transformers, transformer_weights={"word": 0.3, "char": 0.7})
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=10, n_jobs=1)
    model = make_pipeline(union, booster)
    model.fit(documents, np.roll(classes, 7) ^ classes[::-1] % 3)
    predictor = ovx.compile(model)
    assert "FeatureUnion is compiled" in ovx.describe(predictor)
    assert_same_predictions(predictor, model, documents)


def test_float32_sublinear_tf_of_large_counts_is_exact():
    documents = ["tea " * count + "milk" for count in range(1000, 1400)]
    options = {"sublinear_tf": True, "dtype": np.float32, "norm": None}
    actual, expected = (
        cls(**options).fit(documents).transform(documents).toarray()
        for cls in (TfidfVectorizer, sklearn_text.TfidfVectorizer)
    )
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("threshold", [0.3, 0.1, np.float64(0.3), np.float32(0.1)])
@pytest.mark.parametrize("training_dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_chain", [False, True])
def test_bernoulli_nb_compares_threshold_as_numpy(
    dtype, threshold, training_dtype, is_chain
):
    rng = np.random.default_rng(0)
    Y = rng.integers(2, size=(200, 2))
    features = (rng.random((200, 6)) * (0.3 + Y[:, :1])).astype(training_dtype)
    model = BernoulliNB(binarize=threshold)
    model = (
        ClassifierChain(model).fit(features, Y)
        if is_chain
        else model.fit(features, Y[:, 0])
    )
    rounded_threshold = dtype(threshold)
    neighbors = np.nextafter(
        rounded_threshold, np.array([0, rounded_threshold, 1], dtype)
    )
    rows = rng.choice(neighbors, (50, 6))
    predictor = ovx.compile(model)
    assert ovx.describe(predictor).path.endswith("linear")
    assert_allclose(predictor.predict_proba(rows), model.predict_proba(rows), atol=1e-5)


@cache
def fit_isotonic_xgboost(n_classes):
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=20, n_jobs=1)
    model = CalibratedClassifierCV(booster, method="isotonic", cv=2)
    return model.fit(DIGITS[:400], DIGIT_CLASSES[:400] % n_classes)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_rows", [1, 600])
def test_isotonic_xgboost_matches_sklearn(instruction_set, n_classes, n_rows):
    model = fit_isotonic_xgboost(n_classes)
    predictor, rows = ovx.compile(model), DIGITS[:n_rows]
    assert ovx.describe(predictor).path == "trees"
    for _ in range(2):  # the second call reuses the stages of the first
        assert_allclose(
            predictor.predict_proba(rows), model.predict_proba(rows), atol=1e-6
        )


@pytest.mark.parametrize("is_calibration_outside", [False, True])
def test_isotonic_xgboost_with_one_vs_rest_matches_sklearn(is_calibration_outside):
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=20, n_jobs=1)
    options = {"method": "isotonic", "cv": 2}
    if is_calibration_outside:
        model = CalibratedClassifierCV(
            multiclass.OneVsRestClassifier(booster), **options
        )
    else:
        model = multiclass.OneVsRestClassifier(
            CalibratedClassifierCV(booster, **options)
        )
    model.fit(DIGITS[:400], DIGIT_CLASSES[:400] % 3)
    actual = ovx.compile(model).predict_proba(DIGITS)
    assert_allclose(actual, model.predict_proba(DIGITS), atol=1e-6)


@pytest.mark.parametrize("method", CALIBRATION_METHODS)
@pytest.mark.parametrize(
    "base_estimator",
    [
        MultinomialNB(),
        ComplementNB(),
        BernoulliNB(),
        SGDClassifier("log_loss", max_iter=8, tol=None, random_state=0),
    ],
)
@pytest.mark.parametrize("target", [DIGIT_CLASSES, DIGIT_CLASSES == 8], ids=["10", "2"])
def test_calibration_of_saturated_model_matches_sklearn(method, base_estimator, target):
    model = CalibratedClassifierCV(base_estimator, method=method, cv=3)
    for estimator in (model, multiclass.OneVsRestClassifier(model)):
        estimator = clone(estimator).fit(DIGITS, target)
        actual = ovx.compile(estimator).predict_proba(DIGITS)
        assert_allclose(actual, estimator.predict_proba(DIGITS), rtol=0, atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_isotonic_float32_error_is_within_sklearn_rounding():
    """Reordering the features changes only the rounding of scikit-learn's product."""
    features = DIGITS.astype(np.float32)
    model = CalibratedClassifierCV(
        LogisticRegression(max_iter=30), method="isotonic", cv=3
    )
    expected = model.fit(features, DIGIT_CLASSES).predict_proba(features)
    sklearn_error = 1e-6
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(features.shape[1])
        reordered_model = copy.deepcopy(model)
        for fold in reordered_model.calibrated_classifiers_:
            fold.estimator.coef_ = fold.estimator.coef_[:, order]
        error = abs(reordered_model.predict_proba(features[:, order]) - expected).max()
        sklearn_error = max(sklearn_error, error)
    for rows in (features, sp.csr_array(features)):
        actual = ovx.compile(model).predict_proba(rows)
        assert abs(actual - expected).max() <= 10 * sklearn_error
