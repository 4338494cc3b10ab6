# The base class of all stages, and their contract.
#
# Protocol. Call `allocate` once. Then, for each tile, call `seek_tile`, and read either
#   all columns or a range that starts at a panel boundary. A repeated call is a no-op,
#   so a stage can have several readers and still compute each tile once. A stage must
#   therefore not write to the tile of its input, unless it is the only reader.
# Gathering. A sink that outputs only some scores requests them with `gather_scores`, so
#   that an activation is not applied to the others.
# Padding. The rows of a tile are padded to full vectors with arbitrary values,
#   including NaN, and each buffer ends with one spare cache line. Loops need no scalar
#   tail, but a reduction must mask the last vector.
# Zero copy. `DenseInputStage` points into the caller's array if all of its readers have
#   declared that they neither read padding nor write.
# Raw pointers. Slicing or passing a typed memoryview updates an atomic reference count,
#   which costs more than a small tile. Constructors validate all shapes and keep the
#   owners alive, and loops use pointers.
# Threads. A stage belongs to one thread. Model data such as `WeightView` is read-only
#   and shared.

cdef struct GatherIndices:  # coordinates within a tile
    const int32_t* rows
    const int32_t* columns
    Py_ssize_t count


cdef class Stage:
    """A matrix that is computed one tile at a time, usually from `input.tile`."""

    cdef Stage input
    cdef readonly Py_ssize_t n_columns
    cdef Py_ssize_t n_readers
    cdef bint is_sparse  # the stage provides CSR rows in place of `tile`
    cdef Py_ssize_t max_rows, max_columns  # the capacity of `tile`
    cdef Py_ssize_t start_row, n_rows  # the rows of the current tile
    cdef Py_ssize_t first_column, n_tile_columns  # the columns that `tile` holds
    cdef Tile tile  # the output view, into `local_tile` or external memory
    cdef Tile local_tile  # the memory in `tile_buffer`
    cdef ByteBuffer tile_buffer
    cdef ByteBuffer scratch_buffer  # scratch memory for subclasses

    def __cinit__(self):
        self.tile_buffer, self.scratch_buffer = ByteBuffer(), ByteBuffer()

    def __init__(self, Stage input):
        self.set_input(input)

    @cython.final
    cdef int add_reader(self, bint allow_sparse) except -1:
        if self.is_sparse and not allow_sparse:
            raise_invalid("input", self, "a dense stage")
        self.n_readers += 1
        return 0

    @cython.final
    cdef int set_input(self, Stage input, bint allow_sparse=False) except -1:
        """Register as a reader of `input`, and default `n_columns` to its value."""
        if input is None:
            raise_invalid("input", input, "a stage")
        self.input, self.n_columns = input, input.n_columns
        return input.add_reader(allow_sparse)

    @cython.final
    cdef Stage get_root(self):
        """Return the bound input stage that is reached by following `input`."""
        cdef Stage stage = self
        while stage.input is not None:
            stage = stage.input
        return stage

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        """Return the scratch size per row in reals, including all input stages."""
        cdef Py_ssize_t size = round_up_to_lanes(max_columns)
        if self.input is None:
            return size
        return size + self.input.get_scratch_per_row(self.input.n_columns)

    cdef Py_ssize_t get_max_tile_rows(self) noexcept:
        """Return the row count above which a tile would be slower."""
        return TILE_ROWS if self.input is None else self.input.get_max_tile_rows()

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        self.allocate_tile(max_rows, max_columns)
        if self.input is not None:
            self.input.allocate(max_rows, self.input.n_columns)
        return 0

    @cython.final
    cdef int allocate_tile(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        """Allocate for the largest `max_columns` that any reader has requested."""
        self.max_columns = max(self.max_columns, max_columns)
        cdef Py_ssize_t stride = round_up_to_lanes(self.max_columns)
        if stride * sizeof(real) % 1024 == 0:
            stride += 64 // sizeof(real)  # Pad to avoid cache set conflicts.
        self.max_rows = max_rows
        self.tile = Tile(allocate_scratch(self.tile_buffer, max_rows * stride), stride)
        self.local_tile = self.tile
        return 0

    cdef int load_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """Set `n_rows`, and do the work that is common to all columns."""
        self.n_rows = self.input.seek_tile(start, stop)
        return 0

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        """Make `tile` hold `count` columns, starting at column `first`.

        The default is for a `load_tile` that writes all columns to `local_tile`.
        """
        self.tile = slice_tile(self.local_tile, 0, first)
        return 0

    @cython.final
    cdef Py_ssize_t seek_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """Select the tile at row `start`, and return its row count."""
        if not self.n_rows or start != self.start_row:
            self.start_row, self.n_tile_columns = start, 0
            self.load_tile(start, stop)
        return self.n_rows

    @cython.final
    cdef int read_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        if first != self.first_column or count != self.n_tile_columns:
            self.first_column, self.n_tile_columns = first, count
            self.compute_columns(first, count)
        return 0

    @cython.final
    cdef int read_all_columns(self) except -1 nogil:
        return self.read_columns(0, self.n_columns)

    cdef int gather_scores(self, GatherIndices indices, real* out) except -1 nogil:
        """Write the scores at `indices` to a padded `out`; the rest are optional."""
        cdef Py_ssize_t i
        self.read_all_columns()
        for i in range(indices.count):
            out[i] = self.get_row(indices.rows[i])[indices.columns[i]]
        return 0

    @cython.final
    cdef inline real* get_row(self, Py_ssize_t i) noexcept nogil:
        return self.tile.data + i * self.tile.stride

    cdef void reset_tile(self) noexcept:
        """Invalidate the current tile of this stage and of all its inputs."""
        self.n_rows = 0
        if self.input is not None:
            self.input.reset_tile()


cdef int check_input_columns(Stage input, const char* name, Py_ssize_t value) except -1:
    return check_equal("input.n_columns", input.n_columns, name, value)
