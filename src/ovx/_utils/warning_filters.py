"""Suppressing the warnings of one thread.

`warnings.catch_warnings` saves and restores the filter list of the whole process. If
two threads overlap in it, one restores the other's temporary filters permanently.
"""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ovx._utils.fork_safety import ForkSafeLock

_LOCK_TIMEOUT_SECONDS = 1.0


class _ThreadState(threading.local):
    categories: tuple[type[Warning], ...] = ()  # categories suppressed on this thread


_thread_state = _ThreadState()
_suppression_lock = ForkSafeLock(threading.RLock)


class _MatchesOnSuppressingThread(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, _thread_state.categories)


class _SuppressedWarning(Warning, metaclass=_MatchesOnSuppressingThread):
    """A filter category that matches the warnings suppressed on the current thread."""


_FILTER = "ignore", None, _SuppressedWarning, None, 0


@contextmanager
def suppress_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore `category` on the calling thread, and restore `warnings.filters`."""
    if getattr(sys.flags, "context_aware_warnings", False):  # thread-local filters
        with warnings.catch_warnings(action="ignore", category=category):
            yield
        return
    with ExitStack() as stack:
        # The body calls scikit-learn, whose input checks use `catch_warnings`, so
        # bodies are serialized. The timeout prevents a lock-order deadlock with a
        # nested model's lock.
        if _suppression_lock.lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            stack.callback(_suppression_lock.lock.release)
        filters: list = warnings.filters  # type: ignore[assignment]
        previous_categories = _thread_state.categories
        _thread_state.categories = (*previous_categories, category)
        filters.insert(0, _FILTER)
        try:
            yield
        finally:
            _thread_state.categories = previous_categories
            with suppress(ValueError):  # another thread reset the filters
                filters.remove(_FILTER)
