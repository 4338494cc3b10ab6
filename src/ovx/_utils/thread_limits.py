"""The maximum thread count of a call, and limiting BLAS to avoid oversubscription."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from ovx._utils.fork_safety import ForkSafeLock

_blas_limit_lock = ForkSafeLock(threading.Lock)


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    # Cached: library discovery takes over 1 ms, and a thread count query about 1 us.
    return ThreadpoolController()


@cache
def _get_core_count() -> int:
    return joblib.cpu_count()


def get_max_threads(n_jobs: int | None = None) -> int:
    """Return the minimum of the usable cores, `n_jobs` and all thread limits."""
    limits = [_get_core_count()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if n_jobs:
        limits.append(n_jobs if n_jobs > 0 else min(limits) + 1 + n_jobs)
    # joblib sets this variable to the thread budget of each worker process.
    budget = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if budget.isdecimal() and int(budget):
        limits.append(int(budget))
    elif get_active_backend()[0].nesting_level:
        limits.append(1)  # A joblib worker without a budget shares the cores.
    limits += [
        pool.num_threads or limits[0]
        for pool in _get_threadpool_controller().lib_controllers
        if pool.user_api != "blas" or _is_limit_for_all_threads(pool)
    ]
    return max(1, min(limits))


def _is_limit_for_all_threads(blas: Any) -> bool:
    """Whether the thread count of `blas` can only come from `threadpool_limits`.

    A variable such as OPENBLAS_NUM_THREADS is set to reserve cores for non-BLAS work.
    BLIS, and any sequential build, reports one thread without being limited.
    """
    name = getattr(blas, "current_backend", blas.internal_api).upper()  # FlexiBLAS
    layer = getattr(blas, "threading_layer", None)
    if name.startswith(("BLIS", "NETLIB")) or "SERIAL" in name:
        return False
    if layer in ("disabled", "sequential"):
        return False
    variable = os.environ.get(f"{name.partition('-')[0]}_NUM_THREADS", "").strip()
    return not _blas_limit_lock.lock.locked() and variable != str(blas.num_threads)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, unless another caller has already done so.

    The limit is process-wide, and only the thread that set it can restore it.
    """
    with ExitStack() as stack:
        if _blas_limit_lock.lock.acquire(blocking=False):
            stack.callback(_blas_limit_lock.lock.release)
            stack.enter_context(
                _get_threadpool_controller().limit(limits=1, user_api="blas")
            )
        yield
