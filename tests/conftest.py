"""Fixtures for all test directories."""

import gc
import signal
from collections import defaultdict
from functools import partial, wraps

import pytest
from threadpoolctl import threadpool_limits

from ovx._kernels import dispatch
from ovx._utils import thread_pool

# Background jobs of a shell inherit an ignored SIGINT, and some tests send that signal.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Exclude imported modules and test items from later garbage collections."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=dispatch.list_instruction_sets())
def instruction_set(request, monkeypatch):
    """Run the test once for each instruction set that this CPU supports."""

    def clear_dispatch_caches():
        dispatch.get_instruction_set.cache_clear()
        dispatch.get_kernel_module.cache_clear()

    monkeypatch.setenv("OVX_ISA", request.param)
    clear_dispatch_caches()
    yield request.param
    clear_dispatch_caches()


@pytest.fixture
def force_threads(monkeypatch):
    """Return a function that makes jobs of any size use `n_threads` threads."""

    def set_thread_count(n_threads):
        monkeypatch.setattr(thread_pool, "MIN_PARALLEL_SECONDS", 1e-12)
        monkeypatch.setattr(
            thread_pool, "get_max_threads", lambda n_jobs=None: n_threads
        )

    return set_thread_count


@pytest.fixture(scope="module")
def single_openmp_thread():
    """Limit OpenMP to one thread until the end of the test module.

    On a busy CPU, barriers make small `HistGradientBoostingClassifier` fits very slow.
    """
    with threadpool_limits(1, user_api="openmp"):
        yield


@pytest.fixture
def created_kernels(monkeypatch):
    """Record the kernel objects that the test creates, in a dict by class name.

    Request this fixture after `instruction_set`, which selects the patched modules.
    """
    instances = defaultdict(list)

    def create_and_record(cls, *args, **kwargs):
        instances[cls.__name__].append(instance := cls(*args, **kwargs))
        return instance

    for module in map(dispatch.get_kernel_module, (dispatch.FLOAT32, dispatch.FLOAT64)):
        for name, cls in list(vars(module).items()):
            if isinstance(cls, type) and cls.__module__ == module.__name__:
                monkeypatch.setattr(module, name, partial(create_and_record, cls))
    return instances


@pytest.fixture
def record_calls(monkeypatch):
    """Return a function that patches a method to record each call's row count."""

    def patch_method(cls, method_name):
        row_counts, method = [], getattr(cls, method_name)

        @wraps(method)
        def record_and_call(self, X, *args, **kwargs):
            row_counts.append(X.shape[0])
            return method(self, X, *args, **kwargs)

        monkeypatch.setattr(cls, method_name, record_and_call)
        return row_counts

    return patch_method


@pytest.fixture
def global_random_seed():
    """Provide the fixture that scikit-learn's test suites require."""
    return 42
