"""Checks too large for the test suite: peak memory, 2^31 elements, and memory leaks.

`python -m benchmarks.stress` needs about 12 GB.
"""

import tracemalloc

import numpy as np
from sklearn.svm import LinearSVC

import ovx
from benchmarks.workloads import generate_sparse_rows
from tests.reference.models import make_linear_model


def make_random_model(strategy, n_models, n_features, **options):
    weights = np.random.default_rng(0).normal(size=(n_models, n_features))
    intercepts = np.full(n_models, -9.0 if strategy == "labels" else 0)
    arrays = np.float32(weights), np.float32(intercepts)
    return ovx.from_sklearn(make_linear_model(strategy, *arrays, **options))


def measure_temporary_megabytes(call):
    """Return the peak memory that `call` allocates, excluding its output."""
    tracemalloc.start()
    output = call()  # noqa: F841
    output_bytes, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak_bytes - output_bytes) / 1e6


def measure_fit_memory_ratio(fit_method):
    """Return the peak memory of `fit` and one `predict`, relative to the weights."""
    rng = np.random.default_rng(0)
    X, y = generate_sparse_rows(2000, 50_000, 30, rng), np.arange(2000) % 1000
    model = ovx.OneVsRestClassifier(LinearSVC(), fit_method=fit_method)
    tracemalloc.start()
    model.fit(X, y).predict(X[:1])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / (1000 * 50_000 * 8)


def main():
    for fit_method in ("each", "joint"):
        ratio = measure_fit_memory_ratio(fit_method)
        print(f"{fit_method=}: peak memory is {ratio:.2f}x the 400 MB of weights")
        assert ratio < 1.25

    X = np.random.default_rng(0).standard_normal((10_000_000, 16), np.float32)
    one_vs_rest = make_random_model("rest", 26, 16)
    one_vs_one = make_random_model("one", 325, 16)
    multilabel = make_random_model("labels", 26, 16, sparse_output=True)
    for name, call in {
        "one-vs-rest predict": lambda: one_vs_rest.predict(X),
        "predict_proba": lambda: one_vs_rest.predict_proba(X),
        "predict_top_k": lambda: ovx.predict_top_k(one_vs_rest, X, 3),
        "one-vs-one predict": lambda: one_vs_one.predict(X),
        "sparse multilabel predict": lambda: multilabel.predict(X),
    }.items():
        megabytes = measure_temporary_megabytes(call)
        print(f"10 million rows, {name}: {megabytes:.1f} MB of temporary memory")
        assert megabytes < 64

    X_wide = np.zeros((2**21 + 9, 1024), np.int8)
    X_wide[-9:] = np.random.default_rng(0).integers(-9, 9, (9, 1024))
    predict = make_random_model("rest", 3, 1024).predict
    assert (predict(X_wide)[-9:] == predict(X_wide[-9:])).all()
    del X_wide
    decision_function = make_random_model("rest", 1024, 16).decision_function
    X_tall = X[: 2**21 + 9]
    assert (decision_function(X_tall)[-9:] == decision_function(X_tall[-9:])).all()
    print("input and output of more than 2^31 elements: passed")

    binarizer, rows = ovx.MultiLabelBinarizer(sep="|").fit(["a|b"]), X[:60]
    tracemalloc.start()
    for iteration in range(100_000):
        one_vs_one.predict(rows[: 1 + iteration % 60])
        binarizer.inverse_transform(binarizer.transform(["a", "b|a"]))
        if iteration == 1000:
            bytes_after_warmup = tracemalloc.get_traced_memory()[0]
    growth_bytes = tracemalloc.get_traced_memory()[0] - bytes_after_warmup
    print(f"100,000 calls: memory grew by {growth_bytes:,} bytes")
    assert growth_bytes < 1e6


if __name__ == "__main__":
    main()
