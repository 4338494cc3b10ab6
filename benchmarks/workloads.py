"""Linear models and input rows, from real datasets or generated."""

from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import ovx
from benchmarks.datasets import Dataset
from tests.reference.models import make_linear_model

# Rows per batch for (one-vs-rest, one-vs-one).
BATCH_SIZES = {
    "letter": (200_000, 20_000),
    "isolet": (20_000, 2_000),
    "leaves100": (50_000, 5_000),
    "banking77": (100_000, 10_000),
    "digits": (100_000, 20_000),
    "yeast": (100_000, 0),
    "bibtex": (30_000, 0),
    "delicious": (10_000, 0),
}
# The strategies of `make_linear_model`; "labels" is multilabel one-vs-rest.
STRATEGY_NAMES = {"rest": "one-vs-rest", "labels": "one-vs-rest", "one": "one-vs-one"}
# (strategy, n_classes, n_features, nnz_per_row or 0 if dense, n_rows)
GENERATED_SHAPES = [
    ("rest", 3, 4, 0, 1_000_000),
    ("rest", 10, 1000, 0, 20_000),
    ("rest", 1000, 16, 0, 10_000),
    ("rest", 1000, 1000, 0, 4_000),
    ("labels", 200, 200, 0, 20_000),
    ("rest", 3, 100_000, 50, 100_000),
    ("rest", 100, 100_000, 50, 30_000),
    ("rest", 1000, 10_000, 30, 5_000),
    ("one", 3, 4, 0, 300_000),
    ("one", 10, 1000, 0, 5_000),
    ("one", 200, 16, 0, 1_000),
    ("one", 20, 100_000, 50, 10_000),
]


def load_shuffled_digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return Dataset("digits", np.float32(X[order] / 16), y[order], 1200)


def get_datasets_or_digits(datasets):
    """Return `datasets`, or scikit-learn's digits if it is empty."""
    return datasets or {"digits": load_shuffled_digits()}


def sample_rows(X, n_rows):
    """Return `n_rows` rows of X, sampled with replacement."""
    return X[np.random.default_rng(0).integers(X.shape[0], size=n_rows)]


def scale_dataset(dataset, scaler):
    """Return the scaled X_train, its integer-encoded classes, and the scaled X_test."""
    X_train, y = dataset.train
    X_train = scaler.fit_transform(X_train.astype(float))
    X_test = scaler.transform(dataset.test[0].astype(float))
    return X_train, np.unique(y, return_inverse=True)[1], X_test


def generate_sparse_rows(n_rows, n_features, nnz_per_row, rng):
    """Return a CSR matrix whose column frequencies follow Zipf's law, as in text."""
    indices = (n_features ** rng.random(n_rows * nnz_per_row)).astype(np.int32) - 1
    indices = rng.permutation(n_features).astype(np.int32)[indices]
    indptr = np.arange(n_rows + 1, dtype=np.int32) * nnz_per_row
    values = rng.random(len(indices)) / np.sqrt(nnz_per_row)
    X = sp.csr_matrix((values, indices, indptr), (n_rows, n_features))
    X.sum_duplicates()
    return X


def generate_texts():
    """Return 4,000 documents of 60 words, and their classes out of 20."""
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 20
    word_ids = (rng.zipf(1.3, 60) % 9999 + 50 * label for label in y)
    return [" ".join(f"w{word_id}" for word_id in row) for row in word_ids], y


def _generate_arrays(strategy, n_classes, n_features, nnz_per_row, n_rows):
    """Return random `(X, weights, intercepts)`."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(n_classes, n_features))
    if strategy == "one":  # differences of per-class weights, plus noise
        first, second = np.triu_indices(n_classes, 1)
        weights = weights[second] - weights[first]
        weights += 0.2 * rng.normal(size=weights.shape)
    if nnz_per_row:
        X = generate_sparse_rows(n_rows, n_features, nnz_per_row, rng)
    else:
        X = rng.normal(size=(n_rows, n_features)) / np.sqrt(n_features)
    return X, weights, rng.normal(size=len(weights)) / 9 - 2 * (strategy != "one")


def _fit_arrays(dataset, strategy, n_rows):
    """Return `(X, weights, intercepts)`, with `n_rows` test rows of `dataset` as X."""
    cls = ovx.OneVsOneClassifier if strategy == "one" else ovx.OneVsRestClassifier
    model = cls(LogisticRegression(), fit_method="joint").fit(*dataset.train)
    estimators = [
        estimator for estimator in model.estimators_ if hasattr(estimator, "coef_")
    ]
    return sample_rows(dataset.test[0], n_rows), *stack_weights(estimators)


def stack_weights(estimators):
    """Return the weights, one row per estimator, and the intercepts of `estimators`."""
    weights = np.vstack([estimator.coef_ for estimator in estimators])
    return weights, np.hstack([estimator.intercept_ for estimator in estimators])


def iter_workloads(datasets):
    """Yield `(name, strategy, is_sparse, build_workload)` for each linear model.

    `build_workload()` returns `(X, sklearn_model, ovx_model, weights, intercepts)`,
    where `weights` has one column per binary model.
    """
    specs = []
    for name, dataset in get_datasets_or_digits(datasets).items():
        strategies = ["labels"] if dataset.is_multilabel else ["rest", "one"]
        batch_sizes = BATCH_SIZES.get(name, (20_000, 2_000))
        for strategy, n_rows in zip(strategies, batch_sizes, strict=False):
            make_arrays = partial(_fit_arrays, dataset, strategy, n_rows)
            specs.append((name, strategy, sp.issparse(dataset.X), make_arrays))
    for shape in GENERATED_SHAPES:
        strategy, n_classes, n_features, nnz_per_row, _ = shape
        unit = "labels" if strategy == "labels" else "classes"
        name = f"{n_classes:,} {unit} x {n_features:,}"
        make_arrays = partial(_generate_arrays, *shape)
        specs.append((name, strategy, nnz_per_row > 0, make_arrays))
    for name, strategy, is_sparse, make_arrays in specs:
        get_arrays = cache(make_arrays)  # shared by both dtypes
        for dtype in ("float64", "float32"):
            build = cache(partial(_build_workload, dtype, strategy, get_arrays))
            yield f"{name}, {dtype}", strategy, is_sparse, build


def _build_workload(dtype, strategy, get_arrays):
    X, weights, intercepts = (array.astype(dtype) for array in get_arrays())
    sklearn_model = make_linear_model(strategy, weights, intercepts)
    ovx_model = ovx.from_sklearn(sklearn_model)
    ovx_model.predict(X[:1])  # compile before timing, as the baselines do
    return X, sklearn_model, ovx_model, np.ascontiguousarray(weights.T), intercepts
