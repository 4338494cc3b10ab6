"""The text kernels. `_text.pyx` has an overview, and `_text.pyi` the interface."""
# ruff: noqa: F401, F403

from ovx._core import RawCsr
from ovx._kernels.core.strings import merge_tables, sort_by_key
from ovx._kernels.text._text import *
