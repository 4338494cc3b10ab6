"""Prediction with kernel SVMs, pipelines and other base estimators.

A base estimator reduces to a linear model if its scores are linear, as after scalers
or inside a calibration. One without a compiled path runs through its Python methods,
and one-vs-one then skips the pairs that cannot change the prediction.
"""

import copy
from functools import cache, partial

from sklearn import multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from benchmarks.baselines import runtimes, vectorized
from benchmarks.comparison import has_same_labels
from benchmarks.harness import Case
from benchmarks.workloads import (
    generate_texts,
    load_shuffled_digits,
    sample_rows,
    scale_dataset,
)
from ovx import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier

LINEAR_ESTIMATORS = {
    "MultinomialNB": MultinomialNB(),
    "ComplementNB": ComplementNB(),
    "BernoulliNB": BernoulliNB(binarize=0.5),
    "LinearDiscriminantAnalysis": LinearDiscriminantAnalysis(),
    "scaler and LogisticRegression": make_pipeline(
        StandardScaler(), LogisticRegression()
    ),
    "GridSearchCV": GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2),
    "calibrated LinearSVC": CalibratedClassifierCV(LinearSVC()),
}
FALLBACK_ESTIMATORS = {
    "GaussianNB": GaussianNB(),
    "AdaBoost": AdaBoostClassifier(n_estimators=5, random_state=0),
}
MLP = MLPClassifier(20, max_iter=30, random_state=0)
PCA_PIPELINE = make_pipeline(PCA(10), LogisticRegression())


def _convert_to_sklearn(model):
    if not isinstance(model, OneVsOneClassifier):
        return ovx.to_sklearn(model)
    # `to_sklearn` rejects a model whose ties scikit-learn would break differently.
    sklearn_model = multiclass.OneVsOneClassifier(model.estimator)
    sklearn_model.classes_, sklearn_model.pairwise_indices_ = model.classes_, None
    sklearn_model.estimators_ = copy.deepcopy(model).estimators_
    return sklearn_model


def _make_sklearn_case(group, name, model, X, max_mismatch_rate=2e-3):
    baselines = {"scikit-learn": partial(_convert_to_sklearn(model).predict, X)}
    comparator = partial(has_same_labels, max_mismatch_rate=max_mismatch_rate)
    ovx_call = partial(model.predict, X)
    return Case(group, name, ovx_call, baselines, comparator=comparator)


def _make_svm_case(name, cls, estimator, X_train, y, X):
    model = cls(estimator, n_jobs=-1).fit(X_train, y)
    compute_scores, n_vectors = vectorized.build_rbf_decision_function(
        model.estimators_
    )
    is_one_vs_one = cls is OneVsOneClassifier
    combine = vectorized.tally_votes if is_one_vs_one else lambda scores: scores
    baselines = {
        "NumPy": vectorized.build_chunked_call(
            lambda rows: combine(compute_scores(rows)).argmax(1), X, n_vectors // 8
        )
    }
    if is_one_vs_one:  # a multiclass SVC uses one gamma, and breaks ties by class order
        svc = SVC(**estimator.get_params()).fit(X_train, y)
        baselines |= runtimes.build_svc_baselines(svc, X_train, y, X)
    references = {"scikit-learn": partial(ovx.to_sklearn(model).predict, X)}
    comparator = partial(has_same_labels, max_mismatch_rate=0.02)
    ovx_call = partial(model.predict, X)
    return Case("kernel SVMs", name, ovx_call, baselines, references, comparator)


def _iter_svm_cases(datasets, dataset, is_selected):
    scale = partial(scale_dataset, dataset, MinMaxScaler((-1, 1)))
    exponent = 1 if dataset.name == "letter" else 1.7
    tuned = SVC(C=16, gamma=64 / dataset.X.shape[1] ** exponent)
    specs = [
        (f"one-vs-one, {dataset.name}, one gamma", OneVsOneClassifier, tuned, scale),
        (f"one-vs-one, {dataset.name}, SVC()", OneVsOneClassifier, SVC(), scale),
        (f"one-vs-rest, {dataset.name}, one gamma", OneVsRestClassifier, tuned, scale),
    ]
    if "isolet" in datasets:
        scale = partial(scale_dataset, datasets["isolet"], StandardScaler())
        specs.append(("one-vs-one, isolet, SVC()", OneVsOneClassifier, SVC(), scale))
    for name, cls, estimator, make_splits in specs:
        if is_selected("kernel SVMs", name):
            yield _make_svm_case(name, cls, estimator, *make_splits())


def iter_cases(datasets, is_selected):
    dataset = datasets.get("letter") or load_shuffled_digits()
    yield from _iter_svm_cases(datasets, dataset, is_selected)

    X_train, y, X = scale_dataset(dataset, MinMaxScaler(clip=True))
    X = sample_rows(X, 50_000)
    fit_model = cache(lambda cls, estimator: cls(estimator).fit(X_train, y))
    for name, estimator in FALLBACK_ESTIMATORS.items():
        for group, cls, rows in (
            ("Python fallback, one-vs-one", OneVsOneClassifier, X),
            ("Python fallback, one-vs-one, 300 rows", OneVsOneClassifier, X[:300]),
            ("Python fallback, one-vs-one, one row", OneVsOneClassifier, X[:1]),
            ("Python fallback, one-vs-rest", OneVsRestClassifier, X),
        ):
            if is_selected(group, name):
                # Up to 10% differ, since scikit-learn gives ties to the last class.
                model = fit_model(cls, estimator)
                yield _make_sklearn_case(group, name, model, rows, 0.1)
    for name, cls, estimator, rows in (
        ("MLP, one-vs-one", OneVsOneClassifier, MLP, X),
        ("MLP, one-vs-one, 300 rows", OneVsOneClassifier, MLP, X[:300]),
        ("MLP, one-vs-one, one row", OneVsOneClassifier, MLP, X[:1]),
        ("MLP, one-vs-rest", OneVsRestClassifier, MLP, X),
        ("PCA, one-vs-rest", OneVsRestClassifier, PCA_PIPELINE, X),
        ("PCA, one-vs-rest, one row", OneVsRestClassifier, PCA_PIPELINE, X[:1]),
    ):
        if is_selected(group := "models of several layers", name):
            yield _make_sklearn_case(group, name, fit_model(cls, estimator), rows, 0.1)
    for name, rows in (("decision trees", X), ("decision trees, 300 rows", X[:300])):
        if is_selected(group := "one-vs-one with trees", name):
            tree = DecisionTreeClassifier(random_state=0)
            model = OneVsOneClassifier(tree).fit(X_train, y)
            yield _make_sklearn_case(group, name, model, rows, 0.1)
    for name, estimator in LINEAR_ESTIMATORS.items():
        if is_selected(group := "estimators that reduce to a linear model", name):
            model = fit_model(OneVsRestClassifier, estimator)
            yield _make_sklearn_case(group, name, model, X)
    if is_selected(group := "output codes", dataset.name):
        model = fit_model(OutputCodeClassifier, LogisticRegression())
        yield _make_sklearn_case(group, dataset.name, model, X)
    group, name = "shared pipeline steps", "TfidfVectorizer, 20 classes"
    if is_selected(group, name):
        texts, topics = generate_texts()
        pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
        model = OneVsRestClassifier(pipeline).fit(texts, topics)
        yield _make_sklearn_case(group, name, model, texts)
