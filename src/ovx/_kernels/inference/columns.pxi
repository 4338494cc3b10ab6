# Stages that slice, concatenate or average columns.


@cython.final
cdef class SliceStage(Stage):
    """A view of `n_columns` columns of `input`, starting at `first_column`."""

    cdef Py_ssize_t offset

    def __init__(self, Stage input, Py_ssize_t first_column, Py_ssize_t n_columns):
        self.set_input(input)
        check_range("first_column", first_column, 0, input.n_columns - 1)
        check_range("n_columns", n_columns, 1, input.n_columns - first_column)
        self.offset, self.n_columns = first_column, n_columns

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        # Slices share `input`, so each slice counts a proportional part of its scratch.
        cdef Py_ssize_t n_input_columns = self.input.n_columns
        cdef Py_ssize_t size = self.input.get_scratch_per_row(n_input_columns)
        return (size * self.n_columns + n_input_columns - 1) // n_input_columns

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        cdef Stage input = self.input
        if input.max_rows != max_rows or input.max_columns < input.n_columns:
            input.allocate(max_rows, input.n_columns)
        return 0

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        self.input.read_all_columns()
        self.tile = slice_tile(self.input.tile, 0, self.offset + first)
        return 0


@cython.final
cdef class ConcatStage(Stage):
    """The horizontal concatenation of `inputs`."""

    cdef tuple inputs
    cdef PyObject** stages  # borrowed from `inputs`, for use without the GIL
    cdef Py_ssize_t n_stages

    def __init__(self, *inputs):
        cdef Py_ssize_t k, n_columns = 0
        self.inputs, self.n_stages = inputs, len(inputs)
        if not inputs:
            raise_invalid("inputs", inputs, "nonempty")
        self.stages = <PyObject**>self.scratch_buffer.get_scratch(
            self.n_stages * sizeof(PyObject*)
        )
        for k in range(self.n_stages - 1, -1, -1):  # `input` ends as the first stage
            self.set_input(inputs[k])
            self.stages[k] = <PyObject*>self.input
            n_columns += self.input.n_columns
            root = self.get_root()
            if isinstance(root, DenseInputStage):
                # After a shortened tile, the other inputs would recompute rows.
                (<DenseInputStage>root).max_copied_rows = 0
        self.n_columns = n_columns

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        cdef Py_ssize_t size = round_up_to_lanes(self.n_columns)
        cdef Stage stage
        for stage in self.inputs:
            size += stage.get_scratch_per_row(stage.n_columns)
        return size

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        cdef Stage stage
        for stage in self.inputs:
            stage.allocate(max_rows, stage.n_columns)
        self.allocate_tile(max_rows, self.n_columns + LANES)  # see `copy_tile`
        return 0

    cdef void reset_tile(self) noexcept:
        cdef Py_ssize_t k
        self.n_rows = 0
        for k in range(self.n_stages):
            (<Stage>self.stages[k]).reset_tile()

    cdef int load_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t k, n_columns, column = 0
        for k in range(self.n_stages):
            stop = min(stop, start + (<Stage>self.stages[k]).seek_tile(start, stop))
        self.n_rows = stop - start
        for k in range(self.n_stages):
            (<Stage>self.stages[k]).read_all_columns()
            n_columns = (<Stage>self.stages[k]).n_columns
            copy_tile(
                (<Stage>self.stages[k]).tile, self.n_rows, n_columns,
                slice_tile(self.local_tile, 0, column),
            )
            column += n_columns
        return 0


cdef Py_ssize_t count_fold_columns(Stage input, Py_ssize_t n_folds) except -1:
    if n_folds <= 0 or input.n_columns % n_folds:
        raise_invalid("n_folds", n_folds, "a positive divisor of input.n_columns")
    return input.n_columns // n_folds


@cython.final
cdef class MeanStage(Stage):
    """The mean of `n_folds` consecutive column groups of equal size."""

    cdef Py_ssize_t n_folds

    def __init__(self, Stage input, Py_ssize_t n_folds):
        self.set_input(input)
        self.n_columns, self.n_folds = count_fold_columns(input, n_folds), n_folds

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j, fold, n_folds = self.n_folds, n_columns = self.n_columns
        cdef const real* row
        cdef vec total
        self.input.read_all_columns()
        for i in range(self.n_rows):
            row = self.input.get_row(i) + first
            for j from 0 <= j < count by LANES:
                total = load(row + j)
                for fold in range(1, n_folds):
                    total = total + load(row + fold * n_columns + j)
                store(self.get_row(i) + j, total / splat(n_folds))
        return 0
