"""The saved state of every public class: plain data, with a format version."""

from importlib import import_module
from typing import Any, ClassVar

FORMAT_VERSION = 4
_VERSION_KEY = "_ovx_format"
# A subclass that defines `__getstate__` saves no version. Its state may be of format
# 2 or later, whose migrations leave a current state unchanged.
_OLDEST_UNVERSIONED_FORMAT = 2


def add_format_version(state: dict[str, Any]) -> dict[str, Any]:
    return state | {_VERSION_KEY: FORMAT_VERSION}


def migrate_state(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the `state` of an instance of `cls`, in the current format."""
    state = dict(state)
    version = state.pop(_VERSION_KEY, _OLDEST_UNVERSIONED_FORMAT)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {cls.__name__} was saved in format {version}, and this release of "
            f"ovx reads up to format {FORMAT_VERSION}. Upgrade ovx to load it."
        )
    if version == FORMAT_VERSION:
        return state
    # Import lazily: `_migrations` depends on all packages, and only old files need it.
    return import_module("ovx._migrations").migrate(cls, state, version)


class VersionedStateMixin:
    """Adds the format version to the pickled state, and omits `_transient` names."""

    # Attributes that are rebuilt on demand, and so are never saved or copied.
    _transient: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)  # scikit-learn consumes `options`.

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        saved_state = {
            name: value for name, value in state.items() if name not in self._transient
        }
        return add_format_version(saved_state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrate_state(type(self), state))  # type: ignore[misc]
