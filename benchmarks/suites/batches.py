"""Large batches in containers other than a float array, and two threads against one."""

import copy
from functools import partial
from importlib import import_module
from tempfile import TemporaryFile

import numpy as np

import ovx
from benchmarks.baselines import vectorized
from benchmarks.comparison import has_same_labels
from benchmarks.harness import Case
from benchmarks.workloads import STRATEGY_NAMES, iter_workloads
from tests.reference.models import make_linear_model

CONTAINER_GROUP = "batches in other containers"
THREAD_GROUP = "two threads against one"


def _to_memory_map(X):
    with TemporaryFile() as file:
        memory_map = np.memmap(file, X.dtype, "w+", shape=X.shape)
    memory_map[:] = X
    return memory_map


def _to_fixed_size_list(X):
    list_class = import_module("pyarrow").FixedSizeListArray
    return list_class.from_arrays(X.ravel(), X.shape[1])


CONTAINER_CONVERTERS = {
    "Fortran order": np.asfortranarray,
    "integers": lambda X: np.round(X * 4).astype(np.int64),
    "pandas": lambda X: import_module("pandas").DataFrame(X),
    "polars": lambda X: import_module("polars").DataFrame(X),
    "memory map": _to_memory_map,
    "string classes": lambda X: X,
}
EMBEDDING_CONVERTERS = {
    "float16": lambda X: X.astype("f2"),
    "Arrow fixed-size list": _to_fixed_size_list,
    "polars array": lambda X: import_module("polars").Series(X),
    "polars list": lambda X: import_module("polars").Series(X).arr.to_list(),
}


def _make_container_case(name, container, build_workload):
    X, _, model, weights, intercepts = build_workload()
    X, model = CONTAINER_CONVERTERS[container](X), copy.copy(model)
    if container == "string classes":
        model.classes_ = np.char.add("class ", model.classes_.astype(str))

    def predict(rows):
        return model.classes_[(rows @ weights + intercepts).argmax(axis=1)]

    run_chunks = vectorized.build_chunked_call(predict, np.asarray(X), weights.shape[1])
    convert = partial(np.asarray, X)  # the baseline's time includes the conversion
    baselines = {"NumPy": lambda: (convert(), run_chunks())[1]}
    ovx_call = partial(model.predict, X)
    return Case(CONTAINER_GROUP, name, ovx_call, baselines, comparator=has_same_labels)


def _make_thread_case(name, build_workload):
    X, _, model = build_workload()[:3]
    X = X[np.arange(4 * X.shape[0]) % X.shape[0]]
    serial_model, parallel_model = (
        copy.deepcopy(model).set_params(n_jobs=n) for n in (1, 2)
    )
    serial_model.predict(X[:1])
    parallel_model.predict(X[:1])
    baselines = {"one thread": partial(serial_model.predict, X)}
    return Case(THREAD_GROUP, name, partial(parallel_model.predict, X), baselines)


def _iter_embedding_cases(is_selected):
    """Compare each container of embeddings with the same values in a float32 array."""
    rng, group = np.random.default_rng(0), "embeddings against a float32 array"
    for n_classes, n_features in ((10, 384), (100, 768)):
        weights = rng.normal(size=(n_classes, n_features)).astype("f4")
        model = ovx.compile(
            make_linear_model("rest", weights, np.zeros(n_classes, "f4"))
        )
        X = rng.normal(size=(50_000, n_features)).astype("f2").astype("f4")
        for container, convert in EMBEDDING_CONVERTERS.items():
            name = f"{container}, {n_classes} classes x {n_features}"
            if is_selected(group, name):
                baselines = {"float32": partial(model.predict, X)}
                yield Case(group, name, partial(model.predict, convert(X)), baselines)


def iter_cases(datasets, is_selected):
    yield from _iter_embedding_cases(is_selected)
    for name, strategy, is_sparse, build_workload in iter_workloads(datasets):
        is_generated = " x " in name
        if is_generated or "64" not in name:
            continue
        case_name = f"{STRATEGY_NAMES[strategy]}, {name}"
        if is_selected(THREAD_GROUP, case_name):
            yield _make_thread_case(case_name, build_workload)
        if strategy != "rest" or is_sparse:
            continue
        for container in CONTAINER_CONVERTERS:
            if is_selected(CONTAINER_GROUP, case_name := f"{container}, {name}"):
                yield _make_container_case(case_name, container, build_workload)
