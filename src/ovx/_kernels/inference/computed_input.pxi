# Input stages that let a model read the output of another stage.


cdef inline void copy_tile(
    Tile source, Py_ssize_t n_rows, Py_ssize_t n_columns, Tile out
) noexcept nogil:
    """Copy full vectors, which overwrites up to LANES - 1 further columns of `out`."""
    cdef Py_ssize_t i, j
    for i in range(n_rows):
        for j from 0 <= j < n_columns by LANES:
            store(get_address(out, i, j), load(get_address(source, i, j)))


@cython.final
cdef class ComputedInputStage(InputStage):
    """The tiles of `source`, as the dense input of a model stage.

    `threshold`, `scaling` and `center` are those of `DenseInputStage`. Without them,
    the tile is a view of the tile of `source`.
    """

    def __init__(
        self, Stage source, threshold=None, ScalingProgram scaling=None, center=None
    ):
        self.set_input(source)
        self.configure(source.n_columns, threshold, scaling, center)

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        cdef Py_ssize_t size = self.input.get_scratch_per_row(self.n_columns)
        return size + self.has_transform * round_up_to_lanes(self.n_columns)

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        if self.has_transform:
            self.allocate_tile(max_rows, self.n_columns)
        return self.input.allocate(max_rows, self.n_columns)

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        self.input.read_all_columns()
        self.tile = self.input.tile
        if self.has_transform:  # Copy first: `source` may have other readers.
            self.tile = self.local_tile
            copy_tile(self.input.tile, self.n_rows, self.n_columns, self.tile)
            self.transform_tile(0, self.n_columns)
        self.tile.data += first
        return 0


@cython.final
cdef class RebatchStage(InputStage):
    """A private, writable copy of several consecutive tiles of `source`.

    It serves `TreeEnsembleStage` and `QWeightedSink`, which process more rows at once
    than other stages support. Afterward `source` is positioned at the first of those
    tiles, where its other readers expect it.
    """

    cdef InputStage root
    cdef Py_ssize_t max_source_rows  # must be set before `allocate`

    def __init__(self, Stage source):
        self.set_input(source)
        self.root = <InputStage?>source.get_root()

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        self.allocate_tile(max_rows, self.n_columns)
        return self.input.allocate(self.max_source_rows, self.n_columns)

    cdef int load_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        self.n_rows = min(stop - start, self.max_rows)
        cdef Py_ssize_t first_tile_stop = start + min(self.n_rows, self.max_source_rows)
        # The first tile is copied last, so that repositioning is usually a no-op.
        self.copy_rows(first_tile_stop, start + self.n_rows)
        self.copy_rows(start, first_tile_stop)
        self.input.seek_tile(start, self.root.n_bound_rows)
        return self.input.read_all_columns()

    cdef int copy_rows(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t n_rows
        while start < stop:
            n_rows = min(stop - start, self.input.seek_tile(start, stop))
            self.input.read_all_columns()
            copy_tile(
                self.input.tile, n_rows, self.n_columns,
                slice_tile(self.local_tile, start - self.start_row, 0),
            )
            start += n_rows
        return 0
