"""The maximum thread count follows `n_jobs`, joblib, OpenMP and BLAS limits."""

import os
from types import SimpleNamespace

import pytest
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from ovx._utils import thread_limits
from ovx._utils.thread_limits import get_max_threads


def test_get_max_threads_with_n_jobs_joblib_or_openmp_limit_is_capped(monkeypatch):
    assert get_max_threads(1) == 1
    with threadpool_limits(1):
        assert get_max_threads() == 1
    for backend in ("loky", "threading"):
        thread_counts = Parallel(2, backend)(
            delayed(get_max_threads)() for _ in range(2)
        )
        assert max(thread_counts) <= max(1, os.cpu_count() // 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert get_max_threads() == 1


def test_get_max_threads_blas_environment_variables_are_ignored(monkeypatch):
    default_thread_count = get_max_threads()
    variables = ["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
    for variable in variables:
        monkeypatch.delenv(variable, raising=False)
    with threadpool_limits(1, "blas"):
        assert get_max_threads() == 1
        for variable in variables:
            monkeypatch.setenv(variable, "1")
        assert get_max_threads() == default_thread_count
        with threadpool_limits(1):
            assert get_max_threads() == 1


@pytest.mark.parametrize(
    ("attributes", "is_limit"),
    [
        ({"internal_api": "blis", "threading_layer": "pthreads"}, False),
        ({"internal_api": "openblas", "threading_layer": "disabled"}, False),
        ({"internal_api": "mkl", "threading_layer": "sequential"}, False),
        ({"internal_api": "flexiblas", "current_backend": "NETLIB"}, False),
        ({"internal_api": "mkl", "threading_layer": "intel"}, True),
    ],
)
def test_get_max_threads_blas_single_threaded_by_default_is_ignored(
    attributes, is_limit, monkeypatch
):
    controller = SimpleNamespace(lib_controllers=[])
    monkeypatch.setattr(thread_limits, "_get_threadpool_controller", lambda: controller)
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    default_thread_count = get_max_threads()
    controller.lib_controllers.append(
        SimpleNamespace(user_api="blas", num_threads=1, **attributes)
    )
    assert get_max_threads() == (1 if is_limit else default_thread_count)
