"""`fit` against scikit-learn, LIBLINEAR on threads and LibMultiLabel."""

from collections import Counter
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product

import numpy as np
import scipy.sparse as sp
from sklearn import multiclass
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.preprocessing import label_binarize
from sklearn.svm import LinearSVC

import ovx
from benchmarks.harness import Case
from benchmarks.machine import THREAD_POOL
from benchmarks.workloads import generate_sparse_rows, get_datasets_or_digits

# LIBLINEAR's solvers for the same loss: primal Newton, and dual coordinate descent.
LIBLINEAR_OPTIONS = {LogisticRegression: "-s 0 -e 0.0001 -R", LinearSVC: "-s 1 -e 0.01"}
DUAL_LOGISTIC_OPTIONS = "-s 7 -e 0.1"  # used for sparse X
TEXT_GROUP = "joint fit, LogisticRegression(C=10) on TF-IDF of 20 classes"
RIDGE_GROUP = "joint fit, ridge on unscaled features"
# (class name, (n_rows, n_features, n_classes), class_weight). These shapes favor the
# direct solver that the default fit uses.
RIDGE_SPECS = {
    "one-vs-one, 3,000 x 200": ("OneVsOneClassifier", (3000, 200, 10), None),
    "balanced, 3,000 x 200": ("OneVsRestClassifier", (3000, 200, 10), "balanced"),
    "100 x 2,400": ("OneVsRestClassifier", (100, 2400, 5), None),
    "two classes, 50,000 x 50": ("OneVsRestClassifier", (50_000, 50, 2), None),
}


def _fit_weights(model, X, y):
    """Return one row of weights and intercept per model; zeros for a constant model."""
    return np.array(
        [
            np.append(estimator.coef_, estimator.intercept_)
            if hasattr(estimator, "coef_")
            else np.zeros(model.n_features_in_ + 1)
            for estimator in model.fit(X, y).estimators_
        ],
        float,
    )


def _has_close_weights(actual, expected):
    """Use a loose tolerance: BLAS threading changes the final L-BFGS iterate."""
    actual, expected = actual[:, :-1], expected[:, :-1]  # intercepts converge slowest
    return np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)


def _compute_objective(estimator, X, Y, weights):
    """Return the objective of `estimator` at `weights`, summed over all labels."""
    total = (weights[:, :-1] ** 2).sum() / 2
    for start in range(0, len(weights), 32):
        block = weights[start : start + 32]
        signs = 2 * Y[:, start : start + 32].toarray() - 1
        margins = (X @ block[:, :-1].T + block[:, -1]) * signs
        if isinstance(estimator, LogisticRegression):
            total += estimator.C * np.logaddexp(0, -margins).sum()
        elif isinstance(estimator, LinearSVC):
            total += estimator.C * (np.maximum(0, 1 - margins) ** 2).sum()
            total += block[:, -1] @ block[:, -1] / 2
        else:
            total += ((1 - margins) ** 2).sum() / 2
    return total


def _fit_liblinear(options, X, Y):
    """Convert X once, and solve the labels of Y in parallel threads."""
    liblinear = import_module("liblinear.liblinearutil")
    template = liblinear.problem(
        np.ones(X.shape[0]), sp.csr_matrix(X, dtype=float), bias=1
    )

    def solve_label(label):
        y = 2.0 * Y[:, [label]].toarray().ravel() - 1
        problem = type(template).from_buffer_copy(template)
        vars(problem).update(vars(template))
        problem.y = y.ctypes.data_as(type(template.y))
        model = liblinear.train(problem, liblinear.parameter(f"{options} -B 1 -q"))
        sign = model.get_labels()[0]
        return sign * np.ctypeslib.as_array(model.w, (X.shape[1] + 1,))

    return np.array(list(THREAD_POOL.map(solve_label, range(Y.shape[1]))))


def _fit_libmultilabel(options, X, Y):
    train = import_module("libmultilabel.linear.linear").train_1vsrest
    X, Y = sp.csr_matrix(X, dtype=float), sp.csr_matrix(Y)
    options = options.removesuffix(" -R")  # LibMultiLabel penalizes the intercept
    return np.asarray(train(Y, X, False, f"{options} -B 1", verbose=False).weights).T


def _generate_large_sparse_data():
    rng = np.random.default_rng(0)
    X = generate_sparse_rows(500_000, 20_000, 20, rng)
    scores = X @ rng.normal(size=(20_000, 32)) + rng.normal(size=(500_000, 32)) / 4
    return X, sp.csr_matrix(scores > np.quantile(scores, 0.97, axis=0), dtype=int)


def _make_multiclass_tfidf_data(texts, labels, max_ngram):
    """Return X and y for the texts whose first label is among the 20 most frequent."""
    first_labels = [label_set[0] if label_set else None for label_set in labels]
    class_counts = dict(Counter(filter(None, first_labels)).most_common(20))
    rows = [row for row, label in enumerate(first_labels) if label in class_counts]
    vectorizer = TfidfVectorizer(
        sublinear_tf=True, ngram_range=(1, max_ngram), min_df=max_ngram
    )
    X = vectorizer.fit_transform([texts[row] for row in rows])
    return X, np.array([first_labels[row] for row in rows])


def _make_joint_case(group, name, estimator, X, y):
    Y = sp.csc_array(y if y.ndim == 2 else label_binarize(y, classes=np.unique(y)))
    sklearn_model = multiclass.OneVsRestClassifier(estimator, n_jobs=-1)
    baselines = {"scikit-learn": partial(_fit_weights, sklearn_model, X, y)}
    if type(estimator) in LIBLINEAR_OPTIONS and find_spec("liblinear"):
        options = f"-c {estimator.C} {LIBLINEAR_OPTIONS[type(estimator)]}"
        baselines["LIBLINEAR"] = partial(_fit_liblinear, options, X, Y)
        if find_spec("libmultilabel"):
            baselines["LibMultiLabel"] = partial(_fit_libmultilabel, options, X, Y)
        if isinstance(estimator, LogisticRegression) and sp.issparse(X):
            options = f"-c {estimator.C} {DUAL_LOGISTIC_OPTIONS}"
            baselines["LIBLINEAR, dual"] = partial(_fit_liblinear, options, X, Y)
    compute_objective = partial(_compute_objective, estimator, X, Y)

    def has_no_higher_objective(actual, expected):
        return compute_objective(actual) <= (1 + 1e-4) * compute_objective(expected)

    ovx_model = ovx.OneVsRestClassifier(estimator, fit_method="joint")
    ovx_call = partial(_fit_weights, ovx_model, X, y)
    return Case(group, name, ovx_call, baselines, comparator=has_no_higher_objective)


def _generate_unscaled_data(n_rows, n_features, n_classes):
    """Return correlated features whose scales span four orders of magnitude."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_classes, 1))[y]
    X = X[:, :5] @ rng.normal(size=(5, n_features)) + X / 10
    return X * np.logspace(-1, 3, n_features), y


def _make_ridge_case(name, class_name, shape, class_weight):
    X, y = _generate_unscaled_data(*shape)
    estimator = RidgeClassifier(class_weight=class_weight)
    joint_call, default_call, sklearn_call = (
        partial(_fit_weights, getattr(module, class_name)(estimator, **options), X, y)
        for module, options in (
            (ovx, {"fit_method": "joint"}),
            (ovx, {}),
            (multiclass, {}),
        )
    )
    baselines = {"scikit-learn": sklearn_call, "ovx, default fit": default_call}
    return Case(RIDGE_GROUP, name, joint_call, baselines, comparator=_has_close_weights)


def _make_default_case(group, name, class_name, n_jobs, X, y):
    ovx_model, sklearn_model = (
        getattr(module, class_name)(LogisticRegression(), n_jobs=n_jobs)
        for module in (ovx, multiclass)
    )
    ovx_call = partial(_fit_weights, ovx_model, X, y)
    baselines = {"scikit-learn": partial(_fit_weights, sklearn_model, X, y)}
    return Case(group, name, ovx_call, baselines, comparator=_has_close_weights)


def _iter_default_cases(datasets, is_selected):
    group = "default fit"
    dataset_names = datasets.keys() & {"banking77", "bibtex", "isolet", "digits"}
    for dataset_name in sorted(dataset_names):
        X, y = datasets[dataset_name].train
        for strategy, n_jobs in (
            ("OneVsRest", None),
            ("OneVsRest", 2),
            ("OneVsOne", None),
        ):
            name = f"{strategy}, {dataset_name}, n_jobs={n_jobs}"
            if is_selected(group, name) and (y.ndim == 1 or strategy == "OneVsRest"):
                class_name = f"{strategy}Classifier"
                yield _make_default_case(group, name, class_name, n_jobs, X, y)


def iter_cases(datasets, is_selected):
    numeric_datasets = get_datasets_or_digits(datasets)
    for module in (ovx, multiclass):  # start the workers before timing
        model = module.OneVsRestClassifier(LogisticRegression(), n_jobs=2)
        model.fit(np.eye(40), np.eye(40))
    yield from _iter_default_cases(numeric_datasets, is_selected)
    loaders = {
        name: lambda name=name: numeric_datasets[name].train
        for name in ("bibtex", "delicious", "banking77", "isolet", "digits")
        if name in numeric_datasets
    }
    loaders["500,000 sparse rows"] = cache(_generate_large_sparse_data)
    for name, load_data in loaders.items():
        for cls in (LogisticRegression, LinearSVC, RidgeClassifier):
            if is_selected(group := f"joint fit, {cls.__name__}", name):
                yield _make_joint_case(group, name, cls(), *load_data())
    for (corpus, (texts, labels, _)), (variant, max_ngram) in product(
        datasets.corpora.items(), (("words", 1), ("word 1- and 2-grams", 2))
    ):
        if is_selected(TEXT_GROUP, name := f"{corpus}, {variant}"):
            X, y = _make_multiclass_tfidf_data(texts, labels, max_ngram)
            yield _make_joint_case(TEXT_GROUP, name, LogisticRegression(C=10), X, y)
    for name, spec in RIDGE_SPECS.items():
        if is_selected(RIDGE_GROUP, name):
            yield _make_ridge_case(name, *spec)
