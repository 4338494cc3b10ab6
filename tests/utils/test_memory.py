"""Detection of the process's memory limit."""

import sys

import pytest

from ovx._utils import memory


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
def test_get_memory_limit_with_rlimit_data_returns_soft_limit():
    import resource

    # Lower the limit by only 4096 bytes, so that allocations still succeed.
    expected = memory.get_memory_limit() - 4096
    original_limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (expected, original_limits[1]))
    try:
        actual = memory.get_memory_limit()
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, original_limits)
    assert actual == expected


@pytest.mark.parametrize(
    ("cgroup_entries", "files"),
    [
        ("0::/a/b", {"a/memory.max": "700\n", "a/b/memory.max": "max\n"}),
        ("0::/outside/the/container", {"memory.max": "700\n"}),
        ("3:cpu:/a\n4:memory:/a", {"memory/a/memory.limit_in_bytes": "700\n"}),
    ],
)
def test_iter_cgroup_limits_version_1_or_2_yields_limit(
    tmp_path, cgroup_entries, files
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": cgroup_entries}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory._iter_cgroup_limits(tmp_path)) == [700]
