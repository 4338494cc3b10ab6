"""Each score kernel against vectorized NumPy and plain Python."""

from functools import partial
from itertools import product

import numpy as np

import ovx
from benchmarks.baselines import vectorized
from benchmarks.comparison import has_close_scores, has_same_labels
from benchmarks.harness import Case
from tests.reference import scores as reference
from tests.reference.models import make_linear_model

NUMPY_KERNELS = {
    "tally_votes": vectorized.tally_votes,
    "normalize_scores": vectorized.normalize_scores,
    "couple_probabilities": vectorized.couple_probabilities,
}


def _make_kernel_case(kernel, name, n_classes, dtype, rng):
    n_pairs = n_classes * (n_classes - 1) // 2
    n_columns = n_classes if kernel == "normalize_scores" else n_pairs
    scores = rng.normal(size=(3_000_000 // n_columns, n_columns)).astype(dtype)
    references = {}
    if kernel == "couple_probabilities":
        scores = vectorized.apply_sigmoid(scores)
    else:
        python_kernel = getattr(reference, kernel)
        references["plain Python"] = partial(python_kernel, scores.tolist())
    baselines = {
        "NumPy, one call": partial(NUMPY_KERNELS[kernel], scores),
        "NumPy, threaded chunks": vectorized.build_chunked_call(
            NUMPY_KERNELS[kernel], scores, n_columns
        ),
    }
    tolerance = 1e-4 if dtype == "float32" else 1e-9
    comparator = partial(has_close_scores, tolerance=tolerance)
    ovx_call = partial(getattr(ovx, kernel), scores)
    return Case(kernel, name, ovx_call, baselines, references, comparator)


def iter_cases(datasets, is_selected):
    rng = np.random.default_rng(0)
    for kernel, n_classes, dtype in product(
        NUMPY_KERNELS, (5, 26, 100), ("float64", "float32")
    ):
        if (kernel, dtype) == ("couple_probabilities", "float32"):
            continue
        if is_selected(kernel, name := f"{n_classes} classes, {dtype}"):
            yield _make_kernel_case(kernel, name, n_classes, dtype, rng)
    if is_selected(group := "linear scoring and argmax", name := "26 classes x 16"):
        X = rng.normal(size=(20_000, 16))
        weights, intercepts = rng.normal(size=(26, 16)), np.ones(26)
        lists = X.tolist(), weights.tolist(), intercepts.tolist()
        model = ovx.from_sklearn(make_linear_model("rest", weights, intercepts))
        yield Case(
            group,
            name,
            partial(model.predict, X),
            {"NumPy, one call": lambda: (X @ weights.T + intercepts).argmax(axis=1)},
            {
                "plain Python": lambda: reference.argmax(
                    reference.compute_linear_scores(*lists)
                )
            },
            has_same_labels,
        )
