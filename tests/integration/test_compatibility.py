"""Tests of ovx's classes as drop-in replacements for scikit-learn's."""

import pickle
import threading
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context, multiclass
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as sklearn_text
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Binarizer, StandardScaler
from sklearn.svm import SVC

import ovx
from ovx.feature_extraction.text import TfidfVectorizer
from tests.helpers import (
    IGNORE_CONSTANT_LABELS,
    make_documents,
    make_multiclass_data,
    make_multilabel_data,
)

X, Y = make_multilabel_data(3)
DOCUMENTS, DOCUMENT_CLASSES = make_documents()
DIGITS = load_digits(return_X_y=True, as_frame=True)


def test_tfidf_super_methods_return_counts():
    corpus = ["tea tea tea milk", "milk sugar"]
    vectorizer = TfidfVectorizer().fit(corpus)
    counts = super(TfidfVectorizer, vectorizer).transform(corpus[:1])
    assert counts.toarray().tolist() == [[1, 0, 3]]
    counts = super(TfidfVectorizer, vectorizer).fit_transform(corpus)
    assert counts.toarray().tolist() == [[1, 0, 3], [1, 1, 0]]


@pytest.mark.filterwarnings(IGNORE_CONSTANT_LABELS)
@pytest.mark.parametrize("value", [0, 1])
def test_chain_with_constant_label_matches_sklearn(value):
    labels = np.c_[Y[:, 0], np.full(len(Y), value), Y[:, 1]]
    actual, expected = (
        ClassifierChain(module.OneVsRestClassifier(LogisticRegression())).fit(X, labels)
        for module in (ovx, multiclass)
    )
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X))
    assert_array_equal(actual.predict(X), expected.predict(X))
    constant_model = actual.estimators_[1]
    assert ovx.compile(constant_model).predict_proba(np.ones((1, 8))).tolist() == [
        [1, 0]
    ]
    assert ovx.predict_top_k(constant_model, np.ones((1, 8)), 1)[1].tolist() == [[1]]


class TextLengthTransformer(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return [[len(document) / 50] for document in X]


def test_compile_union_with_stateless_transformer_matches_model():
    union = make_union(TfidfVectorizer(), TextLengthTransformer())
    model = make_pipeline(union, LogisticRegression()).fit(DOCUMENTS, DOCUMENT_CLASSES)
    predictor = ovx.compile(model)
    assert_allclose(predictor.predict_proba(DOCUMENTS), model.predict_proba(DOCUMENTS))
    assert "FeatureUnion runs in Python" in ovx.describe(predictor)
    with pytest.raises(NotFittedError):
        ovx.compile(make_pipeline(clone(union), model[-1]))


class LockingTokenizer:
    def __init__(self):
        self.lock = threading.RLock()

    def tokenize(self, document):
        with self.lock:
            return document.split()


@pytest.mark.parametrize("cls", [TfidfVectorizer, sklearn_text.TfidfVectorizer])
@pytest.mark.parametrize("convert", [ovx.compile, ovx.from_sklearn, ovx.to_sklearn])
def test_snapshot_with_uncopyable_tokenizer_keeps_predictions(cls, convert):
    vectorizer = cls(tokenizer=LockingTokenizer().tokenize, token_pattern=None)
    model = make_pipeline(vectorizer, ovx.OneVsRestClassifier(LogisticRegression()))
    expected = model.fit(DOCUMENTS, DOCUMENT_CLASSES).predict(DOCUMENTS)
    snapshot = convert(model)
    vectorizer.vocabulary_.clear()
    assert_array_equal(snapshot.predict(DOCUMENTS), expected)


@pytest.mark.parametrize("convert", [ovx.compile, lambda model: model])
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_dask_map_partitions_accepts_bound_method(convert, method):
    dd = pytest.importorskip("dask.dataframe")
    tokenize = pytest.importorskip("dask.base").tokenize
    frame = pd.DataFrame(X).add_prefix("x")
    function, other_function = (
        getattr(
            convert(ovx.OneVsRestClassifier(LogisticRegression()).fit(frame, y)), method
        )
        for y in (Y[:, 0], Y[:, 1])
    )
    actual = dd.from_pandas(frame, npartitions=3).map_partitions(function).compute()
    assert_array_equal(actual, function(frame))
    assert tokenize(function) != tokenize(other_function)


def test_predict_labels_of_multilabel_xgboost_equals_predict():
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5).fit(X, Y)
    for estimator in (model, ovx.compile(model)):
        scores = ovx.predict_labels(estimator, X, output="sparse").toarray()
        assert_array_equal(scores, model.predict(X) * model.predict_proba(X))
        top_labels = ovx.predict_top_k(estimator, X, 3)[0][:, 0]
        assert_array_equal(top_labels, model.predict_proba(X).argmax(axis=1))


def test_tune_thresholds_accepts_matrix_per_label():
    labels = np.c_[Y, np.zeros(len(Y), int), np.ones(len(Y), int)]
    forest = RandomForestClassifier(9, max_depth=2, random_state=0)
    matrices = MultiOutputClassifier(forest).fit(X, labels).predict_proba(X)
    scores = np.column_stack(
        [matrix[:, 1] for matrix in matrices[:3]] + [labels[:, 3:]]
    )
    expected = ovx.tune_thresholds(labels, scores, "macro")
    assert_array_equal(ovx.tune_thresholds(labels, matrices, "macro"), expected)
    with pytest.raises(ValueError, match="has 4 matrices"):
        ovx.tune_thresholds(labels, matrices[:4])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names.*LGBM")
def test_lightgbm_placeholder_names_are_ignored():
    base_estimator = pytest.importorskip("lightgbm").LGBMClassifier(
        n_estimators=3, verbosity=-1
    )
    features, classes = make_multiclass_data()
    frame = pd.DataFrame(features).add_prefix("x")
    sklearn_model = multiclass.OneVsOneClassifier(base_estimator).fit(frame, classes)
    expected = ovx.OneVsOneClassifier(base_estimator).fit(frame, classes).predict(frame)
    for model in (ovx.from_sklearn(sklearn_model), ovx.compile(sklearn_model)):
        assert_array_equal(model.predict(frame), expected)
        assert list(model.feature_names_in_) == list(frame)
    array_model = ovx.OneVsRestClassifier(base_estimator).fit(features, classes)
    assert not hasattr(array_model, "feature_names_in_")


def wrap_in_calibration(svm):
    return CalibratedClassifierCV(svm, ensemble=False, cv=3)


def wrap_in_search(svm):
    return GridSearchCV(svm, {"C": [1e-3, 10]}, cv=3)


def wrap_in_calibration_and_search(svm):
    return GridSearchCV(wrap_in_calibration(svm), {"estimator__C": [1, 10]}, cv=3)


@pytest.mark.parametrize(
    ("wrap", "kernel"),
    [
        *product([wrap_in_calibration, wrap_in_search], ["precomputed", rbf_kernel]),
        (wrap_in_calibration_and_search, rbf_kernel),
    ],
)
def test_nested_svm_with_zero_weights_equals_builtin_kernel(wrap, kernel):
    features, classes = load_iris(return_X_y=True)
    weights = (np.arange(len(classes)) % 3 > 0).astype(float)
    expected = ovx.OneVsRestClassifier(wrap(SVC(gamma=1 / 4)))
    expected.fit(features, classes, sample_weight=weights)
    rows = rbf_kernel(features) if kernel == "precomputed" else features
    model = ovx.OneVsRestClassifier(wrap(SVC(kernel=kernel)))
    model.fit(rows, classes, sample_weight=weights)
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    actual = getattr(model, method)(rows)
    assert_allclose(actual, getattr(expected, method)(features), atol=5e-3)
    for estimator, reference in zip(
        model.estimators_, expected.estimators_, strict=True
    ):
        assert getattr(estimator, "best_score_", 0) == getattr(
            reference, "best_score_", 0
        )
    assert b"ovx" not in pickle.dumps(model.estimators_)


def test_nested_svm_with_routed_zero_weights_equals_builtin_kernel():
    features, classes = load_iris(return_X_y=True)
    weights = (np.arange(len(classes)) % 3 > 0).astype(float)
    with config_context(enable_metadata_routing=True):
        actual, expected = (
            ovx.OneVsRestClassifier(
                wrap_in_calibration(
                    svm.set_fit_request(sample_weight=True)
                ).set_fit_request(sample_weight=True)
            )
            .fit(features, classes, sample_weight=weights)
            .predict_proba(features)
            for svm in (SVC(kernel=rbf_kernel), SVC(gamma=1 / 4))
        )
    assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize(
    "base_estimator",
    [
        MultinomialNB(),
        ComplementNB(),
        BernoulliNB(binarize=4),
        GaussianNB(),
        CategoricalNB(min_categories=17),
        make_pipeline(Binarizer(threshold=3), MultinomialNB()),
        GridSearchCV(MultinomialNB(), {"alpha": [1]}, cv=2),
    ],
    ids=lambda base_estimator: type(base_estimator).__name__,
)
def test_to_sklearn_naive_bayes_preserves_outputs(base_estimator):
    features, classes = (part[:600] for part in DIGITS)
    model = ovx.OneVsRestClassifier(base_estimator).fit(features, classes)
    pickled_model = pickle.dumps(ovx.to_sklearn(model))
    assert b"ovx" not in pickled_model
    converted_model = pickle.loads(pickled_model)
    assert_array_equal(converted_model.predict(features), model.predict(features))
    assert_allclose(
        converted_model.predict_proba(features),
        model.predict_proba(features),
        atol=1e-9,
    )


def test_to_sklearn_with_some_naive_bayes_models_keeps_labels():
    features, classes = make_multiclass_data()
    model = ovx.OneVsRestClassifier(GaussianNB()).fit(features, classes)
    model.estimators_[1] = LogisticRegression().fit(features, classes == 1)
    assert_array_equal(ovx.to_sklearn(model).predict(features), model.predict(features))


def test_nested_svm_is_picklable_during_fit(tmp_path):
    """`Pipeline(memory=...)` pickles its steps, as a multiprocess search does."""
    features, classes = load_iris(return_X_y=True)
    selector = SequentialFeatureSelector(
        SVC(kernel=rbf_kernel), n_features_to_select=1, cv=2
    )
    base_estimator = make_pipeline(selector, LogisticRegression(), memory=str(tmp_path))
    model = ovx.OneVsRestClassifier(base_estimator).fit(features, classes)
    expected = multiclass.OneVsRestClassifier(base_estimator).fit(features, classes)
    assert_array_equal(model.predict(features), expected.predict(features))
    assert b"ovx" not in pickle.dumps(model.estimators_)


def test_describe_column_transformer_is_not_compiled():
    frame = pd.DataFrame({"text": DOCUMENTS, "size": np.arange(len(DOCUMENTS))})
    columns = make_column_transformer(
        (TfidfVectorizer(), "text"), (StandardScaler(), ["size"])
    )
    model = make_pipeline(columns, ovx.OneVsRestClassifier(LogisticRegression()))
    model.fit(frame, DOCUMENT_CLASSES)
    for description in (ovx.describe(model), ovx.describe(ovx.compile(model))):
        assert "ColumnTransformer runs in Python" in description
        assert "Inside it, TfidfVectorizer is compiled" in description
