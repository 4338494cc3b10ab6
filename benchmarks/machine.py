"""A roofline estimate of the minimum time for a workload on this machine."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from timeit import repeat

import numpy as np
from threadpoolctl import threadpool_info

from ovx._kernels.dispatch import get_instruction_set
from ovx._utils.thread_limits import get_max_threads

N_THREADS = get_max_threads()
THREAD_POOL = ThreadPoolExecutor(N_THREADS)


def describe_environment():
    """Return the thread count and the kernels in use, to expose a slowed baseline."""
    blas_kernels = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')} kernel)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return (
        f"{N_THREADS} threads; ovx on {get_instruction_set()}; "
        f"BLAS: {', '.join(sorted(blas_kernels))}"
    )


@cache
def measure_read_bandwidth():
    """Return the bytes per second that all threads read together."""
    chunks = np.ones((N_THREADS, 50_000_000 // N_THREADS), np.int64)
    timings = repeat(lambda: list(THREAD_POOL.map(np.max, chunks)), number=1, repeat=7)
    return chunks.nbytes / min(timings)


@cache
def measure_flops(dtype):
    """Return the operations per second of a large BLAS product in `dtype`."""
    matrix = np.ones((2000, 2000), dtype)
    return 2 * 2000**3 / min(repeat(lambda: matrix @ matrix, number=1, repeat=5))


@cache
def measure_fill_seconds(n_bytes):
    """Return the time to allocate and write `n_bytes`, including any page faults."""

    def fill_in_parallel():
        chunks = np.empty((N_THREADS, n_bytes // N_THREADS), np.uint8)
        list(THREAD_POOL.map(lambda chunk: chunk.fill(1), chunks))

    serial_timings = repeat(lambda: np.ones(n_bytes, np.uint8), number=1, repeat=7)
    return min(*serial_timings, *repeat(fill_in_parallel, number=1, repeat=7))


def estimate_min_seconds(n_bytes_read, n_bytes_written, n_operations, dtype):
    """Return the longer of the read and compute times, plus the output's write time."""
    read_seconds = n_bytes_read / measure_read_bandwidth()
    compute_seconds = n_operations / measure_flops(dtype)
    write_seconds = measure_fill_seconds(int(n_bytes_written))
    return max(read_seconds, compute_seconds) + write_seconds
