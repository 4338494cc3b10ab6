"""The output formats of `predict_labels`, and threshold tuning in `fit`."""

import sys
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn import multiclass
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict

import ovx
from benchmarks.harness import Case
from benchmarks.workloads import sample_rows
from ovx.feature_extraction.text import TfidfVectorizer

BATCH_SIZE = 100_000
# (n_features, n_labels, dtype) of generated data, with 3 labels per row on average.
DENSE_SHAPES = (16, 1000, "f8"), (100, 30, "f4"), (384, 200, "f4"), (768, 500, "f8")


def _make_tagger(**options):
    return ovx.OneVsRestClassifier(
        LogisticRegression(C=10), fit_method="joint", **options
    )


def _iter_text_datasets(datasets):
    """Yield `(name, (X_train, Y_train), (X_test, Y_test))`, all sparse."""
    for name, (texts, labels, n_train) in datasets.corpora.items():
        vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(texts[:n_train])
        X = vectorizer.transform(texts)
        Y = ovx.MultiLabelBinarizer(sparse_output=True).fit_transform(labels)
        yield name, (X[:n_train], Y[:n_train]), (X[n_train:], Y[n_train:])


def _iter_workloads(datasets):
    """Yield `(name, (X_train, Y_train), X_test)`."""
    rng = np.random.default_rng(0)
    for n_features, n_labels, dtype in DENSE_SHAPES:
        X = rng.normal(size=(4000, 16))
        scores = X @ rng.normal(size=(16, n_labels))
        Y = sp.csr_matrix(scores > np.quantile(scores, 1 - 3 / n_labels, axis=0))
        X = (X @ rng.normal(size=(16, n_features)) / n_features**0.5).astype(dtype)
        yield f"{n_labels} labels x {n_features}, {X.dtype}", (X, Y), X
    for name, train, test in _iter_text_datasets(datasets):
        yield name, train, test[0]
    if dataset := datasets.get("bibtex"):
        yield "bibtex", dataset.train, dataset.test[0]


def _has_same_label_count(actual, expected):
    return (actual.nnz if sp.issparse(actual) else len(actual)) == expected.nnz


def _iter_output_format_cases(datasets, is_selected):
    group = "predict_labels against a sparse predict"
    for name, train, X_test in _iter_workloads(datasets):
        if not is_selected(group, name):
            continue
        model = _make_tagger().fit(*train)
        X = sample_rows(X_test, BATCH_SIZE)
        for threshold, output in (
            (None, "pandas"),
            (None, "polars"),
            (None, "sparse"),
            (0.3, "pandas"),
        ):
            model.set_params(threshold=threshold)
            yield Case(
                group,
                f"{name}, {output}" + ", thresholds" * bool(threshold),
                partial(ovx.predict_labels, model, X, output=output),
                {"predict": partial(model.predict, X)},
                comparator=_has_same_label_count,
            )


def _tune_and_fit_with_sklearn(X, Y, average):
    """Run `cross_val_predict`, `ovx.tune_thresholds` and `fit` on a dense Y."""
    model = multiclass.OneVsRestClassifier(LogisticRegression(C=10), n_jobs=-1)
    folds = KFold(3, shuffle=True, random_state=0)
    scores = cross_val_predict(model, X, Y, cv=folds, method="predict_proba")
    return ovx.tune_thresholds(Y, scores, average), model.fit(X, Y)


def _has_comparable_f1(ovx_f1, compute_f1, X_test, ovx_output, sklearn_output):
    """Return whether `ovx_f1` is less than 0.02 below the F1 of `sklearn_output`."""
    thresholds, model = sklearn_output
    return ovx_f1 > compute_f1(model.predict_proba(X_test) > thresholds) - 0.02


def _iter_tuning_cases(datasets, is_selected):
    group = "fit with learned thresholds"
    for name, (X, Y), (X_test, Y_test) in _iter_text_datasets(datasets):
        for average in ("micro", "macro"):
            if not is_selected(group, f"{name}, {average}"):
                continue
            model = _make_tagger(threshold=average)
            compute_f1 = partial(f1_score, Y_test, average=average, zero_division=0)
            ovx_f1 = compute_f1(model.fit(X, Y).predict(X_test))
            print(f"{name}: {average}-F1 {ovx_f1:.3f}", file=sys.stderr)
            sklearn_call = partial(_tune_and_fit_with_sklearn, X, Y.toarray(), average)
            yield Case(
                group,
                f"{name}, {average}",
                partial(model.fit, X, Y),
                {"scikit-learn": sklearn_call},
                comparator=partial(_has_comparable_f1, ovx_f1, compute_f1, X_test),
            )


def iter_cases(datasets, is_selected):
    yield from _iter_output_format_cases(datasets, is_selected)
    yield from _iter_tuning_cases(datasets, is_selected)
