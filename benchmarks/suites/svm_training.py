"""The joint fit of `SVC` against scikit-learn on all cores."""

from functools import partial

import numpy as np
from sklearn import multiclass
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import SVC

import ovx
from benchmarks.harness import Case
from benchmarks.workloads import get_datasets_or_digits

GROUP = "joint fit, SVC"
# (strategy, dataset name, max_rows)
CASE_SPECS = [
    ("OneVsRest", "isolet", None),
    ("OneVsRest", "banking77", None),
    ("OneVsRest", "reuters", None),
    ("OneVsRest", "letter", None),  # its Gram matrix exceeds `working_memory`
    ("OneVsRest", "letter", 8000),
    ("OneVsRest", "digits", None),
    ("OneVsRest", "36 features, 6 classes", None),
    ("OneVsOne", "isolet", None),
    ("OneVsOne", "banking77", None),
    ("OneVsOne", "letter", None),
]


def _generate_low_dimensional_data():
    return make_classification(
        4400,
        36,
        n_informative=8,
        n_classes=6,
        n_clusters_per_class=1,
        class_sep=3,
        random_state=0,
    )


def _make_tfidf_data(texts, labels, n_train):
    X = TfidfVectorizer().fit_transform(texts[:n_train])
    return X, ovx.MultiLabelBinarizer().fit_transform(labels[:n_train])


def _fit_estimators(model, X, y):
    return model.fit(X, y).estimators_


def _has_close_decision_values(X, actual_estimators, expected_estimators):
    return all(
        np.allclose(
            actual.decision_function(X), expected.decision_function(X), atol=1e-2
        )
        for actual, expected in zip(actual_estimators, expected_estimators, strict=True)
    )


def iter_cases(datasets, is_selected):
    loaders = {
        name: lambda dataset=dataset: dataset.train
        for name, dataset in get_datasets_or_digits(datasets).items()
    }
    loaders["36 features, 6 classes"] = _generate_low_dimensional_data
    if datasets and "reuters" in datasets.corpora:
        loaders["reuters"] = partial(_make_tfidf_data, *datasets.corpora["reuters"])
    for strategy, dataset_name, max_rows in CASE_SPECS:
        suffix = f", {max_rows:,} rows" if max_rows else ""
        name = f"{strategy}, {dataset_name}{suffix}"
        if dataset_name not in loaders or not is_selected(GROUP, name):
            continue
        X, y = loaders[dataset_name]()
        X, y = X[:max_rows], y[:max_rows]
        if hasattr(X, "indices"):  # scikit-learn's workers cannot sort a read-only X
            X = X.sorted_indices()
        class_name = f"{strategy}Classifier"
        ovx_model = getattr(ovx, class_name)(SVC(), fit_method="joint")
        sklearn_model = getattr(multiclass, class_name)(SVC(), n_jobs=-1)
        sklearn_model.fit(np.eye(4), np.arange(4))  # start the workers before timing
        X_sample = X[:: max(1, X.shape[0] // 10)]
        yield Case(
            GROUP,
            name,
            partial(_fit_estimators, ovx_model, X, y),
            {"scikit-learn": partial(_fit_estimators, sklearn_model, X, y)},
            comparator=partial(_has_close_decision_values, X_sample),
        )
