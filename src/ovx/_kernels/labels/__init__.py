"""The label kernels. `_labels.pyx` has an overview, and `_labels.pyi` the interface."""
# ruff: noqa: F403

from ovx._kernels.core.strings import *
from ovx._kernels.labels._labels import *
