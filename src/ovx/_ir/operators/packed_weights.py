"""The weights of many linear models in one array, in the kernel layout."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ovx._core import MAX_LANES, PANEL_WIDTH
from ovx._ir.errors import check_array, check_value
from ovx._utils.memory import CACHE_LINE_BYTES, allocate_aligned_zeros

# Up to this size, weights are saved without padding and are aligned again on loading.
# Larger weights are saved and used unchanged, since a copy would double the memory.
_MAX_REPACKED_BYTES = 32 << 20
_MAX_NARROW_FEATURES = 4096  # Up to this n_features, padding memory is negligible.


@dataclass(frozen=True, eq=False)
class PackedWeights:
    """`data` is laid out as [panel of 64 outputs][feature][output], on every CPU.

    The last panel has `last_panel_width` columns, and one vector of padding follows.
    """

    data: np.ndarray
    n_outputs: int
    n_features: int
    last_panel_width: int

    def __post_init__(self) -> None:
        shape = self.n_outputs, self.n_features
        check_value("(n_outputs, n_features)", shape, min(shape) > 0)
        width = self.last_panel_width
        is_valid = _count_last_panel_outputs(self.n_outputs) <= width <= PANEL_WIDTH
        check_value("last_panel_width", width, is_valid)
        check_array("weights", self.data, (_compute_size(*shape, width),))

    @classmethod
    def allocate(
        cls, n_outputs: int, n_features: int, dtype: np.dtype, is_padded: bool = True
    ) -> Self:
        """Return zero-initialized weights, to be filled through `set_output`."""
        width = _count_last_panel_outputs(n_outputs)
        # Aligned rows load faster, which justifies up to 25% more memory.
        padding = -width % (CACHE_LINE_BYTES // dtype.itemsize)
        if is_padded and (
            padding <= n_outputs / 4 or n_features <= _MAX_NARROW_FEATURES
        ):
            width += padding
        size = _compute_size(n_outputs, n_features, width)
        return cls(allocate_aligned_zeros((size,), dtype), n_outputs, n_features, width)

    def get_output(self, index: int) -> np.ndarray:
        """Return a view of the weights of output `index`."""
        return self._get_panel(index - index % PANEL_WIDTH)[:, index % PANEL_WIDTH]

    def set_output(self, index: int, weights: np.ndarray) -> None:
        """Write `weights` to output `index`, which must be zero-initialized."""
        # Each write touches a separate cache line, so skip zeros in sparse weights.
        if self.n_features > _MAX_NARROW_FEATURES:
            is_nonzero = weights != 0
            if np.count_nonzero(is_nonzero) < self.n_features / 4:
                features = np.flatnonzero(is_nonzero)
                self.get_output(index)[features] = weights[features]
                return
        self.get_output(index)[:] = weights

    def unpack(self) -> np.ndarray:
        """Return a copy of shape (n_outputs, n_features)."""
        weights = np.empty((self.n_outputs, self.n_features), self.data.dtype)
        for start in range(0, self.n_outputs, PANEL_WIDTH):
            weights[start : start + PANEL_WIDTH] = self._get_panel(start).T
        return weights

    def repack(self, is_padded: bool) -> Self:
        """Return an aligned copy, or `self` above `_MAX_REPACKED_BYTES`."""
        if self.data.nbytes > _MAX_REPACKED_BYTES:
            return self
        copy = self.allocate(
            self.n_outputs, self.n_features, self.data.dtype, is_padded
        )
        for start in range(0, self.n_outputs, PANEL_WIDTH):
            copy._get_panel(start)[:] = self._get_panel(start)
        return copy

    def _get_panel(self, start: int) -> np.ndarray:
        """Return a view of the panel whose first output is `start`, without padding."""
        is_last = start + PANEL_WIDTH >= self.n_outputs
        width = self.last_panel_width if is_last else PANEL_WIDTH
        panel = self.data[start * self.n_features :][: self.n_features * width]
        return panel.reshape(-1, width)[:, : self.n_outputs - start]


def _count_last_panel_outputs(n_outputs: int) -> int:
    return (n_outputs - 1) % PANEL_WIDTH + 1


def _compute_size(n_outputs: int, n_features: int, last_panel_width: int) -> int:
    n_columns = n_outputs - _count_last_panel_outputs(n_outputs) + last_panel_width
    return n_columns * n_features + MAX_LANES
