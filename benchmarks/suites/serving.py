"""Latency on small batches, through a Predictor and through the estimator."""

import copy
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import product
from timeit import repeat

import numpy as np
import scipy.sparse as sp
from sklearn import clone, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from benchmarks.comparison import has_same_labels, is_equal
from benchmarks.harness import Case
from benchmarks.suites import linear
from benchmarks.workloads import (
    STRATEGY_NAMES,
    generate_sparse_rows,
    generate_texts,
    get_datasets_or_digits,
    iter_workloads,
)
from tests.reference.models import make_linear_model

METHODS = "predict", "predict_proba", "predict_top_k"
# The overhead allowed for a container: a multiple of its conversion, plus a constant.
CONVERSION_FACTOR, CONTAINER_OVERHEAD_SECONDS = 1.5, 10e-6
BASE_ESTIMATORS = {
    "LogisticRegression": LogisticRegression(),
    "RidgeClassifier": RidgeClassifier(),
    "LinearSVC": LinearSVC(),
    "SGDClassifier": SGDClassifier(random_state=0),
    "MultinomialNB": MultinomialNB(),
    "scaled LogisticRegression": make_pipeline(StandardScaler(), LogisticRegression()),
    "calibrated LinearSVC": CalibratedClassifierCV(LinearSVC(), cv=3),
    "SVC": SVC(),
    "GaussianNB": GaussianNB(),
    "decision trees": DecisionTreeClassifier(random_state=0),
}


def _build_call(model, method, X):
    """Return a call that includes the attribute lookup of `method`, as in user code."""
    if method == "predict_top_k":
        return lambda: ovx.predict_top_k(model, X, linear.TOP_K)[0]
    if method == "predict_proba":
        return lambda: model.predict_proba(X)
    return lambda: model.predict(X)


def _iter_predictor_cases(datasets, is_selected):
    for name, strategy, is_sparse, build_workload in iter_workloads(datasets):
        case_name = f"{STRATEGY_NAMES[strategy]}, {name}"
        layout = "CSR" if is_sparse else "dense"
        methods = METHODS[:1] if strategy == "one" else METHODS
        for (n_rows, batch_name), method in product(
            ((1, "one row"), (32, "32 rows")), methods
        ):
            group = f"Predictor, {batch_name}, {method}, {layout}"
            if "float32" in name and is_selected(group, case_name):
                X, sklearn_model, ovx_model, *arrays = build_workload()
                arguments = X[:n_rows], sklearn_model, ovx.compile(ovx_model), *arrays
                case = linear.make_case(group, case_name, strategy, method, *arguments)
                yield replace(case, bound_seconds=None, references={})


def _fit_model(model, X, y):
    return model.fit(X, y), X


def _generate_model(strategy, n_models, n_features, nnz_per_row, density=1):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(n_models, n_features))
    weights *= rng.random(weights.shape) < density
    model = make_linear_model(strategy, weights, np.full(n_models, -0.5))
    for estimator in model.estimators_ if density < 1 else ():
        estimator.sparsify()
    if nnz_per_row:
        X = generate_sparse_rows(32, n_features, nnz_per_row, rng)
    else:
        X = weights[:32]
    return ovx.from_sklearn(model), X


def _iter_model_builders():
    """Yield `(name, build_model)`; `build_model()` returns a fitted model and its X."""
    X, y = load_digits(return_X_y=True)
    for name, estimator in BASE_ESTIMATORS.items():
        yield name, partial(_fit_model, ovx.OneVsRestClassifier(estimator), X / 16, y)
    model = ovx.OutputCodeClassifier(LinearSVC(), random_state=0)
    yield "output codes", partial(_fit_model, model, X / 16, y)
    model = ovx.OneVsRestClassifier(LogisticRegression(), threshold=np.full(10, 0.3))
    yield "thresholds", partial(_fit_model, model, X / 16, np.eye(10)[y])
    model = ovx.OneVsRestClassifier(make_pipeline(TfidfVectorizer(), LinearSVC()))
    yield "TF-IDF pipeline", partial(_fit_model, model, *generate_texts())
    for name, shape in {
        "100 classes x 200,000, CSR": ("rest", 100, 200_000, 50),
        "17,000 pruned labels": ("labels", 17_000, 2000, 30, 0.01),
        "one-vs-one, 300 classes x 16": ("one", 44_850, 16, 0),
    }.items():
        yield name, partial(_generate_model, *shape)


def _iter_estimator_cases(is_selected):
    group = "estimator, one row"
    exposed_group = "estimator after `estimators_` is accessed"
    for name, build_model in _iter_model_builders():
        if not (is_selected(group, name) or is_selected(exposed_group, name)):
            continue
        model, X = build_model()
        predictor = ovx.compile(model)
        for method in METHODS:
            if method == "predict_proba" and not hasattr(model, method):
                continue
            if is_selected(group, name):
                baselines = {"Predictor": _build_call(predictor, method, X[:1])}
                ovx_call = _build_call(model, method, X[:1])
                yield Case(group, f"{name}, {method}", ovx_call, baselines)
        has_threshold = getattr(model, "threshold", None) is not None
        if is_selected(exposed_group, name) and not has_threshold:
            exposed_model, sklearn_model = copy.deepcopy(model), ovx.to_sklearn(model)
            assert exposed_model.estimators_
            baselines = {"scikit-learn": _build_call(sklearn_model, "predict", X[:1])}
            ovx_call = _build_call(exposed_model, "predict", X[:1])
            yield Case(exposed_group, name, ovx_call, baselines)


def _time_call(call):
    return min(repeat(call, number=20, repeat=20)) / 20


def _to_container(X, container):
    if container == "list":
        return X.tolist()
    columns = {f"feature {index}": column for index, column in enumerate(X.T)}
    return import_module(container).DataFrame(columns)


def _make_container_case(group, name, container, X, y):
    fit = ovx.OneVsRestClassifier(RidgeClassifier()).fit
    array_predictor = ovx.compile(fit(X, y))
    predictor = ovx.compile(fit(_to_container(X, container), y))
    row = _to_container(X[:1], container)
    convert = partial(np.asarray, row) if container == "list" else row.to_numpy
    bound_seconds = _time_call(partial(array_predictor.predict, convert()))
    bound_seconds += CONTAINER_OVERHEAD_SECONDS + CONVERSION_FACTOR * _time_call(
        convert
    )
    baselines = {"manual conversion": lambda: array_predictor.predict(convert())}
    ovx_call = partial(predictor.predict, row)
    return Case(group, name, ovx_call, baselines, bound_seconds=bound_seconds)


def _iter_container_cases(datasets, is_selected):
    group = "one row in a container"
    for dataset, container in product(
        get_datasets_or_digits(datasets).values(), ("list", "pandas", "polars")
    ):
        name = f"{container}, {dataset.name}"
        if not sp.issparse(dataset.X) and is_selected(group, name):
            yield _make_container_case(group, name, container, *dataset.train)


def _run_fold(class_name, estimator, X, y, is_test, module):
    model = getattr(module, class_name)(clone(estimator))
    return model.fit(X[~is_test], y[~is_test]).predict(X[is_test])


def _iter_small_fold_cases(is_selected):
    group = "fit and predict a small fold"
    datasets = {
        "iris": load_iris(return_X_y=True),
        "digits": load_digits(return_X_y=True),
    }
    class_names = {
        "one-vs-rest": "OneVsRestClassifier",
        "one-vs-one": "OneVsOneClassifier",
    }
    for dataset_name, strategy, (estimator_name, estimator) in product(
        datasets, class_names, BASE_ESTIMATORS.items()
    ):
        name = f"{dataset_name}, {strategy}, {estimator_name}"
        if not is_selected(group, name):
            continue
        X, y = (array[:300] for array in datasets[dataset_name])
        X, is_test = X / X.max(), np.arange(len(y)) % 5 == 0
        run = partial(_run_fold, class_names[strategy], estimator, X, y, is_test)
        baselines = {"scikit-learn": partial(run, multiclass)}
        # Without decision values, scikit-learn has tied votes and probabilities of 1.
        if hasattr(estimator, "decision_function"):
            comparator = is_equal
        else:
            comparator = partial(has_same_labels, max_mismatch_rate=0.25)
        yield Case(group, name, partial(run, ovx), baselines, comparator=comparator)


def iter_cases(datasets, is_selected):
    yield from _iter_predictor_cases(datasets, is_selected)
    yield from _iter_estimator_cases(is_selected)
    yield from _iter_container_cases(datasets, is_selected)
    yield from _iter_small_fold_cases(is_selected)
