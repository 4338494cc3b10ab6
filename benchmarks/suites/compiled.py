"""`ovx.compile` on scikit-learn's classifiers, and one-vs-rest `SVC` probabilities."""

from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from sklearn import multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from benchmarks.baselines import runtimes, vectorized
from benchmarks.comparison import has_same_labels
from benchmarks.datasets import Dataset
from benchmarks.harness import Case
from benchmarks.workloads import (
    BATCH_SIZES,
    get_datasets_or_digits,
    load_shuffled_digits,
    sample_rows,
    scale_dataset,
    stack_weights,
)
from tests.reference.models import make_linear_model

_MAX_NARROW_FEATURES = 100
_METHODS = "predict", "predict_proba"


def _is_close(actual, expected):
    return np.allclose(np.array(actual), np.array(expected), rtol=0, atol=1e-9)


def _iter_multilabel_datasets(datasets):
    """Yield the multilabel datasets, without labels of fewer than 5 training rows."""
    digits = load_shuffled_digits()
    bits = digits.y[:, None] >> np.arange(4) & 1
    default_dataset = Dataset("digits", digits.X, sp.csr_matrix(bits), 1200)
    names = [name for name in ("yeast", "enron", "bibtex") if name in datasets]
    for dataset in [datasets[name] for name in names] or [default_dataset]:
        Y = dataset.y.toarray()
        Y = Y[:, Y[: dataset.n_train].sum(axis=0) >= 5]
        yield Dataset(dataset.name, dataset.X.astype(float), Y, dataset.n_train)


def _iter_multiclass_datasets(datasets, *names):
    selected_datasets = {name: datasets[name] for name in names if name in datasets}
    for dataset in get_datasets_or_digits(selected_datasets).values():
        yield Dataset(dataset.name, dataset.X.astype(float), dataset.y, dataset.n_train)


def _sample_batch(dataset, fraction=1):
    n_rows = int(BATCH_SIZES.get(dataset.name, (30_000,))[0] * fraction)
    return sample_rows(dataset.test[0], n_rows)


def _iter_svm_cases(datasets, is_selected):
    for dataset in _iter_multiclass_datasets(datasets, "letter", "leaves100", "isolet"):
        name = dataset.name
        X_train, y, X = scale_dataset(dataset, StandardScaler())
        X = sample_rows(X, 1500 if X.shape[1] > 16 else 4000)
        get_model = cache(partial(SVC().fit, X_train, y))
        if is_selected(group := "compiled SVC", name):
            baselines = runtimes.build_svc_baselines(get_model(), X_train, y, X)
            ovx_call = partial(ovx.compile(get_model()).predict, X)
            comparator = partial(has_same_labels, max_mismatch_rate=0.02)
            yield Case(group, name, ovx_call, baselines, comparator=comparator)
        shape = "wide" if X.shape[1] > _MAX_NARROW_FEATURES else "narrow"
        if is_selected(group := f"compiled SVC against NumPy, {shape}", name):
            predict, n_vectors = vectorized.build_svc_predict(get_model())
            baselines = {
                "NumPy": vectorized.build_chunked_call(predict, X, n_vectors // 8)
            }
            ovx_call = partial(ovx.compile(get_model()).predict, X)
            yield Case(group, name, ovx_call, baselines, comparator=has_same_labels)


def _make_linear_case(group, name, model, X, method, strategy, estimators):
    """Compare the compiled `model` with ovx's one-vs-rest on the same weights."""
    one_vs_rest = ovx.from_sklearn(
        make_linear_model(strategy, *stack_weights(estimators))
    )
    sklearn_call = partial(getattr(model, method), X)
    ovx_call = partial(getattr(ovx.compile(model), method), X)
    comparator = has_same_labels if method == "predict" else _is_close
    assert comparator(ovx_call(), sklearn_call())
    # One-vs-rest does the same work, but returns other probabilities or class labels,
    # so the harness does not compare the outputs.
    baselines = {"ovx one-vs-rest": partial(getattr(one_vs_rest, method), X)}
    references = {"scikit-learn": sklearn_call}
    return Case(group, name, ovx_call, baselines, references, lambda *outputs: True)


def _iter_linear_cases(datasets, is_selected):
    for dataset in _iter_multiclass_datasets(datasets, "letter", "isolet", "banking77"):
        scaler = MaxAbsScaler() if sp.issparse(dataset.X) else StandardScaler()
        estimator = LogisticRegression(max_iter=30)
        models = {"": estimator, " after a scaler": make_pipeline(scaler, estimator)}
        for suffix, model in models.items():
            for method in _METHODS:
                group, name = f"compiled linear, {method}", dataset.name + suffix
                if is_selected(group, name):
                    model.fit(*dataset.train)
                    X = _sample_batch(dataset)
                    yield _make_linear_case(
                        group, name, model, X, method, "rest", [estimator]
                    )
    for dataset in _iter_multilabel_datasets(datasets):
        get_model = cache(
            partial(MultiOutputClassifier(LogisticRegression()).fit, *dataset.train)
        )
        for method in _METHODS:
            group = f"compiled MultiOutputClassifier, {method}"
            if is_selected(group, dataset.name):
                model, X = get_model(), _sample_batch(dataset)
                yield _make_linear_case(
                    group, dataset.name, model, X, method, "labels", model.estimators_
                )


def _make_sklearn_case(group, name, model, X, method, convert=ovx.compile):
    ovx_call = partial(getattr(convert(model), method), X)
    baselines = {"scikit-learn": partial(getattr(model, method), X)}
    return Case(group, name, ovx_call, baselines, comparator=_is_close)


def iter_cases(datasets, is_selected):
    yield from _iter_svm_cases(datasets, is_selected)
    yield from _iter_linear_cases(datasets, is_selected)
    isotonic = CalibratedClassifierCV(LinearSVC(), method="isotonic")
    for dataset in _iter_multilabel_datasets(datasets):
        get_chain = cache(
            partial(ClassifierChain(LogisticRegression()).fit, *dataset.train)
        )
        for method in _METHODS:
            group, name = "ClassifierChain", f"{dataset.name}, {method}"
            if is_selected(group, name):
                model, X = get_chain(), _sample_batch(dataset, 0.2)
                yield _make_sklearn_case(group, name, model, X, method)
        group, name = "isotonic calibration", f"{dataset.name}, inside one-vs-rest"
        if is_selected(group, name):
            model = multiclass.OneVsRestClassifier(isotonic).fit(*dataset.train)
            X = _sample_batch(dataset)
            yield _make_sklearn_case(group, name, model, X, "predict_proba")
        group, name = "one-vs-rest predict_proba with SVC", dataset.name
        if name != "bibtex" and is_selected(group, name):  # bibtex is too slow to fit
            model = multiclass.OneVsRestClassifier(SVC(probability=True), n_jobs=-1)
            model.fit(*dataset.train)
            yield _make_sklearn_case(
                group, name, model, dataset.test[0], "predict_proba", ovx.from_sklearn
            )
    names = "letter", "leaves100", "banking77"
    for dataset in _iter_multiclass_datasets(datasets, *names):
        group, name = "isotonic calibration", f"{dataset.name}, multiclass"
        if is_selected(group, name):
            model, X = isotonic.fit(*dataset.train), _sample_batch(dataset, 0.3)
            yield _make_sklearn_case(group, name, model, X, "predict_proba")
