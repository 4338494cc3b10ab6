"""Running a training job serially, on threads, on joblib workers or on Dask."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

from ovx._utils.thread_limits import limit_blas_threads
from ovx._utils.thread_pool import parallel_for
from ovx._utils.warning_filters import suppress_warnings

Job = Callable[[range], list[Any]]  # returns a result for each problem index
# Receives a batch of problem indices and their results. Batches arrive in any order.
BatchCallback = Callable[[range, list[Any]], None]
_MAX_BATCH_SIZE = 64


@contextmanager
def create_progress_bar(
    title: str, n_models: int, verbose: int
) -> Iterator[Callable[[int], Any]]:
    """Yield a function that increments the progress bar. `verbose=0` disables it."""
    if not verbose:
        yield lambda count: None
        return
    from tqdm.auto import tqdm  # Importing tqdm is slow.

    with tqdm(total=n_models, desc=title, unit="model") as bar:
        yield bar.update


def split_into_batches(n_problems: int, batch_size: int) -> list[range]:
    starts = range(0, n_problems, batch_size)
    return [range(start, min(start + batch_size, n_problems)) for start in starts]


def get_dask_client() -> Any:
    """Return the client of joblib's Dask backend if it is active, or else None."""
    client = getattr(get_active_backend()[0], "client", None)
    if not hasattr(client, "scheduler_info"):
        return None
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return client
    return None  # on a worker, a task that waits for other tasks can deadlock


def run_job(
    job: Job, n_problems: int, n_jobs: int | None, callback: BatchCallback
) -> None:
    """Run `job` on the active joblib backend, passing each batch to `callback`."""
    n_workers = min(effective_n_jobs(n_jobs), n_problems)
    # Batches amortize the serialization of `job`, and are small for load balancing.
    batch_size = max(1, min(_MAX_BATCH_SIZE, n_problems // (8 * n_workers)))
    batches = split_into_batches(n_problems, 1 if n_workers == 1 else batch_size)
    results: Iterator[list[Any]]
    if n_workers == 1:
        results = map(job, batches)
    elif client := get_dask_client():
        return run_on_dask(client, job, batches, callback)
    else:
        is_lazy = getattr(get_active_backend()[0], "supports_return_generator", False)
        parallel = Parallel(n_jobs, return_as="generator" if is_lazy else "list")
        results = parallel(delayed(job)(batch) for batch in batches)
    with limit_blas_threads():
        for batch, models in zip(batches, results, strict=True):
            callback(batch, models)


def run_on_threads(
    job: Job, batches: Sequence[range], n_threads: int, callback: BatchCallback
) -> None:
    """Run a `job` that releases the GIL on threads, serializing the callbacks."""
    config, lock = get_config(), threading.Lock()

    def run_batches(thread_batches: Iterator[range]) -> None:
        for batch in thread_batches:
            models = _run_with_config(job, batch, config)
            with lock:
                callback(batch, models)
            del models  # Free the weights before fitting the next batch.

    parallel_for(batches, run_batches, min(n_threads, len(batches)))


def _run_with_config(job: Job, batch: range, config: dict[str, Any]) -> list[Any]:
    # A patched scikit-learn has configuration keys that the worker's may lack.
    with config_context(**{key: config[key] for key in config.keys() & get_config()}):
        return job(batch)


def _get_job(job: Job) -> Job:
    """Return `job` unchanged, which makes it the result of a Dask task."""
    return job


def run_on_dask(
    client: Any, job: Job, batches: Sequence[range], callback: BatchCallback
) -> None:
    """Run `job` on a Dask cluster, passing each finished batch to `callback`."""
    from distributed import as_completed

    # Each worker fetches `job`, which contains X, once. Unlike scattered data, a task
    # result can be recomputed when a worker is lost.
    with suppress_warnings(UserWarning):  # "Sending large graph"
        job_future = client.submit(_get_job, job, pure=False)
    config = get_config()
    batch_by_future = {
        client.submit(_run_with_config, job_future, batch, config, pure=False): batch
        for batch in batches
    }
    try:
        for future in as_completed(list(batch_by_future)):
            callback(batch_by_future.pop(future), future.result())
    finally:
        client.cancel([*batch_by_future, job_future])
