"""Tests of the selection of the kernel source and the parallel backend."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import clone, config_context
from sklearn.svm import SVC

from ovx import OneVsOneClassifier, OneVsRestClassifier
from ovx._training.fit_params import FitParams
from ovx._training.problems import (
    OneVsOneProblems,
    OneVsRestProblems,
    build_class_indicator,
)
from ovx._training.svm import gram_strategy, kernel_fitter
from ovx._training.svm.gram_strategy import GramStrategy, select_gram_strategy
from tests.helpers import make_multiclass_data
from tests.training.svm.helpers import TOL, assert_joint_fit_matches, make_sparse_data


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(gram_strategy.joblib, "cpu_count", lambda **_: 2)


@pytest.fixture
def selected_strategies(monkeypatch):
    """Record each `GramStrategy` that `select_gram_strategy` returns."""
    strategies = []

    def record_strategy(*args):
        strategies.append(select_gram_strategy(*args))
        return strategies[-1]

    monkeypatch.setattr(kernel_fitter, "select_gram_strategy", record_strategy)
    return strategies


@pytest.mark.filterwarnings("ignore:The `probability` parameter")
@pytest.mark.parametrize(
    ("min_process_seconds", "backend"), [(0, "processes"), (np.inf, "serial")]
)
def test_joint_fit_seeded_probabilities_are_independent_of_n_jobs(
    selected_strategies, monkeypatch, min_process_seconds, backend
):
    monkeypatch.setattr(gram_strategy, "_MIN_PROCESS_SECONDS", min_process_seconds)
    X, y = make_multiclass_data(4, 150, 100, cluster_std=5)
    estimator = SVC(probability=True, random_state=0, tol=TOL)
    serial_model = assert_joint_fit_matches(
        OneVsRestClassifier(estimator, n_jobs=1), X, y
    )
    parallel_model = clone(serial_model).set_params(n_jobs=2).fit(X, y)
    assert_array_equal(parallel_model.predict_proba(X), serial_model.predict_proba(X))
    assert set(selected_strategies) == {GramStrategy("shared", backend)}


@pytest.mark.parametrize(
    ("meta_estimator", "data", "source_by_mebibytes"),
    [
        (
            OneVsRestClassifier,
            make_multiclass_data(10, 600, 200, cluster_std=9),
            {1024: "shared", 2: "libsvm"},
        ),
        (OneVsRestClassifier, make_sparse_data(600, 10), {1024: "shared"}),
        (
            OneVsRestClassifier,
            make_multiclass_data(3, 3000, 7, cluster_std=0.1),
            {1024: "libsvm"},
        ),
        (
            OneVsOneClassifier,
            make_multiclass_data(8, 1600, 300, cluster_std=20),
            {20: "per_problem", 1: "libsvm"},
        ),
    ],
    ids=["wide", "sparse", "separable", "pairs"],
)
def test_select_gram_strategy_within_working_memory_returns_fastest_source(
    meta_estimator, data, source_by_mebibytes
):
    X, y = data
    classes = np.unique(y)
    if meta_estimator is OneVsOneClassifier:
        problems = OneVsOneProblems(y, classes)
    else:
        problems = OneVsRestProblems(build_class_indicator(y, len(classes)), classes)
    fitter = kernel_fitter.KernelSVMFitter(
        SVC(), X, problems, FitParams({}), None, None
    )
    for mebibytes, source in source_by_mebibytes.items():
        with config_context(working_memory=mebibytes):
            assert select_gram_strategy(fitter).source == source, mebibytes


def test_joint_fit_shared_matrix_is_not_copied(selected_strategies):
    X, y = make_sparse_data(2000, 6)
    tracemalloc.start()
    try:
        with config_context(working_memory=42):  # The Gram matrix takes 30.5 MiB.
            OneVsRestClassifier(SVC(), fit_method="joint", n_jobs=2).fit(X, y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert selected_strategies == [GramStrategy("shared", "threads")]
    assert peak_bytes < 42 * 2**20
