"""Locks that are reset in a forked child process."""

import os
from collections.abc import Callable
from typing import Any
from weakref import WeakSet


class ForkSafeLock:
    """Replaces its `lock` after a fork, since the child lacks the owning thread."""

    def __init__(self, make_lock: Callable[[], Any]) -> None:
        self.lock, self._make_lock = make_lock(), make_lock
        _instances.add(self)


_instances: WeakSet[ForkSafeLock] = WeakSet()


def _reset_locks() -> None:
    for instance in _instances:
        instance.lock = instance._make_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_locks)
