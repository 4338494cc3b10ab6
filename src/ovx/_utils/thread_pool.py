"""A pool of Python threads for kernels that release the GIL.

OpenMP would hang in a forked child, and two copies of it crash on macOS.
"""

import os
import threading
from _thread import LockType, start_new_thread
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, TypeVar

from ovx._utils.thread_limits import get_max_threads

Task = TypeVar("Task")

# The minimum job duration that amortizes waking a second thread.
MIN_PARALLEL_SECONDS = 150e-6
# Python handles SIGINT only between chunks, so this bounds the interrupt latency.
_MAX_CHUNK_SECONDS = 0.1
_BLOCK_ROWS = 48  # a multiple of the SIMD width and of the register block size
MIN_ROWS_PER_THREAD = 16  # one full SIMD vector


class _CancelledError(Exception):
    """Stops a worker, because its job failed or was interrupted on another thread."""


class _WorkerState(threading.local):
    job: "_ParallelJob | None" = None


_worker_state = _WorkerState()


def check_interrupt() -> None:
    """Raise if this thread's task should stop. Long-running tasks call this.

    On the main thread, the call itself lets Python run its signal handlers.
    """
    if (job := _worker_state.job) is not None and job.is_cancelled:
        raise _CancelledError


class _ParallelJob(Generic[Task]):
    """Tasks that the caller and any idle workers take from one queue.

    KeyboardInterrupt can be raised between any two bytecodes of the caller. So this
    uses only primitives that are written in C, and no lock that the caller must
    release. `threading.Condition` is neither.
    """

    def __init__(self, tasks: Iterable[Task], work: Callable[[Iterator[Task]], None]):
        self._tasks, self._work = deque(tasks), work
        self._errors: list[BaseException] = []
        self.is_cancelled = False

    def __iter__(self) -> Iterator[Task]:
        return self

    def __next__(self) -> Task:
        try:
            return self._tasks.popleft()
        except IndexError:
            raise StopIteration from None

    def run_on_worker(self, slot: LockType) -> None:
        """Run tasks while holding `slot`, unless the caller has already acquired it."""
        if not slot.acquire(blocking=False):
            return
        try:
            _worker_state.job = self
            if self._tasks:
                self._work(self)
        except BaseException as error:
            self._errors.append(error)
            self._cancel()
        finally:
            _worker_state.job = None
            slot.release()

    def run_on_caller(self, n_workers: int) -> None:
        """Run tasks, then wait only for workers that started, not for a busy pool."""
        slots = [threading.Lock() for _ in range(n_workers)]
        try:
            _pool.submit(self, slots)
            self._work(self)
            self._acquire_slots(slots)
        except BaseException:
            self._cancel()
            self._acquire_slots(slots)
            raise
        del self._work  # the pool's queue may still hold this job
        if self._errors:
            raise self._errors[0]

    def _cancel(self) -> None:
        self._tasks.clear()
        self.is_cancelled = True

    def _acquire_slots(self, slots: list[LockType]) -> None:
        # Pop before acquiring, so that a retry after an interrupt skips the slot.
        while slots:
            slots.pop().acquire()


class _ThreadPool:
    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[_ParallelJob, LockType]] = SimpleQueue()
        self._n_threads = 0  # a race may start an extra thread, which is harmless

    def submit(self, job: _ParallelJob, slots: list[LockType]) -> None:
        """Queue each slot for a worker, starting threads if the system allows."""
        with suppress(RuntimeError, MemoryError):  # thread limit or shutdown
            while self._n_threads < len(slots):
                # `Thread.start` would block forever if the thread fails to start.
                start_new_thread(self._run_worker, ())
                self._n_threads += 1
        for slot in slots[: self._n_threads]:
            self._queue.put((job, slot))

    def _run_worker(self) -> None:
        threading.current_thread().name = "ovx"
        while True:
            _ParallelJob.run_on_worker(*self._queue.get())


_pool = _ThreadPool()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _ThreadPool.__init__(_pool))


def parallel_for(
    tasks: Iterable[Task], work: Callable[[Iterator[Task]], None], n_threads: int
) -> None:
    """Call `work` once on each of up to `n_threads` threads, including the caller's.

    Each call gets an iterator over the tasks that no other thread has taken, so a
    thread allocates its scratch memory once. An exception stops all threads, and is
    raised here.
    """
    if n_threads <= 1:
        work(iter(tasks))
        return
    _ParallelJob(tasks, work).run_on_caller(n_threads - 1)


def parallel_for_rows(
    n_rows: int,
    work: Callable[[Iterator[tuple[int, int]], int], None],
    seconds: float,
    n_jobs: int | None = None,
    max_rows: int = 1 << 18,
    block_rows: int = 0,
) -> None:
    """Run `parallel_for` on the (start, stop) chunks of a job of `n_rows` rows.

    `seconds` is the job's estimated time on one core. A chunk has at most `max_rows`
    rows, and if possible a multiple of `block_rows`. The second argument of `work` is
    the number of threads.
    """
    if seconds < MIN_PARALLEL_SECONDS and n_rows <= max_rows:
        work(iter(((0, n_rows),)), 1)
        return
    n_threads = max(
        1, min(get_max_threads(n_jobs), int(2 * seconds / MIN_PARALLEL_SECONDS))
    )
    if block_rows:
        block_rows = min(block_rows, max(MIN_ROWS_PER_THREAD, -(-n_rows // n_threads)))
    else:  # Parallelize small inputs too, since the per-row cost may be high.
        has_many_rows = n_rows > _BLOCK_ROWS * n_threads
        block_rows = _BLOCK_ROWS if has_many_rows else MIN_ROWS_PER_THREAD
    min_rows = max_rows
    if seconds:
        interruptible_rows = int(n_rows * _MAX_CHUNK_SECONDS / seconds)
        max_rows = min(max_rows, max(block_rows, interruptible_rows))
        min_rows = max(block_rows, int(n_rows * MIN_PARALLEL_SECONDS / 2 / seconds))
    n_threads = min(n_threads, -(-n_rows // block_rows))
    chunks = _iter_guided_chunks(n_rows, n_threads, min_rows, max_rows, block_rows)
    parallel_for(chunks, lambda chunks: work(chunks, n_threads), n_threads)


def _iter_guided_chunks(
    n_rows: int, n_threads: int, min_rows: int, max_rows: int, block_rows: int
) -> Iterator[tuple[int, int]]:
    """Yield chunks of decreasing size, as OpenMP's guided schedule does.

    Large first chunks reduce scheduling overhead, and small last ones balance the load.
    """
    start, max_rows = 0, max_rows // block_rows * block_rows or max_rows
    while start < n_rows:
        size = max_rows
        if n_threads > 1:
            size = max(min_rows, (n_rows - start) // (2 * n_threads))
        size = min(max_rows, -(-size // block_rows) * block_rows)
        yield start, min(start + size, n_rows)
        start += size
