"""One-vs-rest with forests and boosted trees, of 100 trees and default parameters."""

from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product

import numpy as np
import scipy.sparse as sp
from sklearn import ensemble, multiclass

import ovx
from benchmarks.baselines import runtimes, trees
from benchmarks.datasets import Dataset
from benchmarks.harness import Case
from benchmarks.machine import N_THREADS
from benchmarks.workloads import get_datasets_or_digits, sample_rows

_DATASET_NAMES = "letter", "isolet", "yeast", "enron"
_LARGE_BATCH_SIZE = 8000
_FOREST_NAMES = "random forest", "extra trees"


def _make_base_estimators():
    estimators = {
        "random forest": ensemble.RandomForestClassifier(random_state=0),
        "extra trees": ensemble.ExtraTreesClassifier(random_state=0),
        "histogram boosting": ensemble.HistGradientBoostingClassifier(random_state=0),
        "gradient boosting": ensemble.GradientBoostingClassifier(random_state=0),
    }
    if find_spec("xgboost"):
        estimators["XGBoost"] = import_module("xgboost").XGBClassifier()
    if find_spec("lightgbm"):
        estimators["LightGBM"] = import_module("lightgbm").LGBMClassifier(verbosity=-1)
    return estimators


def _generate_noisy_dataset():
    """Return labels that are mostly noise, so that a tree has about 5,000 splits."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(35_000, 12)).astype(np.float32)
    Y = X[:, :2] + 4 * rng.normal(size=(len(X), 2)) > 0
    return Dataset("trees of 5,000 splits", X, sp.csr_matrix(Y * 1), 27_000)


def _fit_one_vs_rest(estimator, X, y):
    is_multithreaded = type(estimator).__name__.startswith(("Hist", "XGB", "LGBM"))
    n_jobs = None if is_multithreaded else -1
    return multiclass.OneVsRestClassifier(estimator, n_jobs=n_jobs).fit(X, y)


def _to_dense(X, fill_value=0):
    if not sp.issparse(X):
        return X
    return np.where((rows := X.toarray()) == 0, np.float32(fill_value), rows)


def _build_workload(dataset, name, estimator):
    """Return `(sklearn_model, X_test, runtime_functions, fill_value)`.

    The runtime functions take dense rows, with `fill_value` for implicit zeros.
    """
    (X, y), X_test = dataset.train, dataset.test[0]
    if name == "histogram boosting":  # does not support sparse input
        X, X_test = _to_dense(X), _to_dense(X_test)
    if dataset.is_multilabel:
        y = y.toarray()
        y = y[:, y.any(axis=0)]
    model = _fit_one_vs_rest(estimator, X, y)
    binary_models, is_forest = model.estimators_, name in _FOREST_NAMES
    for binary_model in binary_models if "n_jobs" in estimator.get_params() else ():
        binary_model.set_params(n_jobs=N_THREADS)
    actual = ovx.compile(model).predict_proba(X_test[:200])
    assert np.allclose(actual, model.predict_proba(X_test[:200]), atol=1e-6)
    Y = y if dataset.is_multilabel else y[:, None] == model.classes_
    fill_value = np.nan if name == "XGBoost" else 0
    X_sample = _to_dense(sample_rows(X_test, 1024), fill_value)
    runtime_functions = {
        "ONNX Runtime": trees.build_onnx_trees(binary_models, not is_forest, X_sample),
        "oneDAL": trees.build_onedal_forests(estimator, _to_dense(X), Y)
        if is_forest
        else trees.build_onedal_boosters(binary_models),
    }
    return model, X_test, runtimes.filter_available(runtime_functions), fill_value


def _predict_with_runtime(model, method, runtime_function, X):
    probabilities = runtime_function(X)
    if model.multilabel_:
        if method == "predict":
            return (probabilities > 0.5).astype(int)
        return probabilities
    if method == "predict":
        return model.classes_[probabilities.argmax(axis=1)]
    return probabilities / probabilities.sum(axis=1, keepdims=True).clip(1e-30)


def _is_within_tolerance(tolerance, actual, expected):
    """Compare the label mismatch rate, or the mean absolute error, with `tolerance`."""
    is_labels = actual.dtype.kind != "f"
    errors = actual != expected if is_labels else abs(actual - expected)
    one_row_rate = len(actual) == 1 or 1 / len(actual)
    return errors.mean() <= tolerance + is_labels * one_row_rate


def _make_case(group, name, method, n_rows, tolerance, build_workload):
    model, X_test, runtime_functions, fill_value = build_workload()
    X = sample_rows(X_test, n_rows)
    baselines = {
        runtime: partial(
            _predict_with_runtime, model, method, function, _to_dense(X, fill_value)
        )
        for runtime, function in runtime_functions.items()
    }
    baselines["scikit-learn one-vs-rest"] = partial(getattr(model, method), X)
    ovx_model = (ovx.compile if n_rows == 1 else ovx.from_sklearn)(model)
    ovx.describe(ovx_model)  # compile before timing, as the baselines do
    ovx_call = partial(getattr(ovx_model, method), X)
    comparator = partial(_is_within_tolerance, tolerance)
    return Case(group, name, ovx_call, baselines, comparator=comparator)


def iter_cases(datasets, is_selected):
    datasets = get_datasets_or_digits(
        {name: datasets[name] for name in _DATASET_NAMES if name in datasets}
    )
    specs = [
        (dataset, name, estimator)
        for dataset in datasets.values()
        for name, estimator in _make_base_estimators().items()
    ]
    forest = _make_base_estimators()["random forest"]
    specs.append((_generate_noisy_dataset(), "random forest", forest))
    for dataset, estimator_name, estimator in specs:
        if (dataset.name, estimator_name) == ("isolet", "gradient boosting"):
            continue  # too slow to fit
        build = cache(partial(_build_workload, dataset, estimator_name, estimator))
        if estimator_name in _FOREST_NAMES:
            # oneDAL grows different forests, so the tolerance is loose.
            # `_build_workload` compares ovx with scikit-learn strictly.
            family, tolerance = "forests", 0.15 if dataset.name in datasets else 0.35
        else:
            family, tolerance = "boosted trees", 2e-3
        batch_sizes = {
            f"{family}, large batches": _LARGE_BATCH_SIZE,
            "trees, 100 rows": 100,
            "trees, one row, Predictor": 1,
        }
        for (group, n_rows), method in product(
            batch_sizes.items(), ("predict", "predict_proba")
        ):
            name = f"{dataset.name}, {estimator_name}, {method}"
            if is_selected(group, name):
                yield _make_case(group, name, method, n_rows, tolerance, build)
