"""The memory limit of the process, and cache-aligned arrays."""

import os
import sys
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np

CACHE_LINE_BYTES = 64


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an array of zeros that starts on a cache line."""
    memory = np.zeros(prod(shape) + CACHE_LINE_BYTES, dtype)
    start = -memory.ctypes.data % CACHE_LINE_BYTES // dtype.itemsize
    return memory[start : start + prod(shape)].reshape(shape)


def get_memory_limit() -> float:
    """Return the lowest known limit on the memory of this process, in bytes."""
    if sys.platform == "win32":  # no overcommit, so an oversized allocation fails
        return np.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += (
        resource.getrlimit(limit_type)[0]
        for limit_type in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    )
    return min(limit for limit in (*limits, *_iter_cgroup_limits()) if limit > 0)


def _iter_cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limit of this process's control group and of its ancestors."""
    for line in _read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount_point = root / "sys/fs/cgroup" / controllers  # empty in cgroup v2
        file_name = "memory.limit_in_bytes" if controllers else "memory.max"
        group_path = Path(group.lstrip("/"))
        for directory in (group_path, *group_path.parents):
            limit = _read_text(mount_point / directory / file_name).strip()
            if limit.isdecimal():
                yield int(limit)


def _read_text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
