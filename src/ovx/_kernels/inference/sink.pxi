# Sinks, which convert each tile of scores to its rows of the output.

from cpython.ref cimport Py_INCREF, Py_XDECREF

from ovx._kernels.core.constants import NAN_SCORE_MESSAGE

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, cnp.npy_intp* shape, cnp.dtype dtype, bint fortran)

cdef cnp.dtype FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)


cdef cnp.ndarray allocate_array(
    cnp.dtype dtype, Py_ssize_t n_rows, Py_ssize_t n_columns
):
    """Return an uninitialized matrix, or a vector if `n_columns` is negative."""
    cdef cnp.npy_intp[2] shape = [n_rows, n_columns]
    Py_INCREF(dtype)  # NumPy steals this reference
    return PyArray_Empty(1 if n_columns < 0 else 2, shape, dtype, False)


cdef char* get_output_rows(
    cnp.ndarray output, Py_ssize_t first_row, Py_ssize_t n_rows
) except NULL:
    """Return the address of `first_row` in an array from `allocate_array`."""
    check_range("first_row", first_row, 0, output.shape[0] - n_rows)
    return output.data + first_row * output.strides[0]


cdef int raise_nan_score() except -1 with gil:
    raise ValueError(NAN_SCORE_MESSAGE)


cdef int check_no_nan(Stage scores, Py_ssize_t n_rows) except -1 nogil:
    """Raise if the tile contains NaN, for which comparisons are meaningless."""
    cdef Py_ssize_t i, j, last_start = round_up_to_lanes(scores.n_columns) - LANES
    cdef const real* row
    cdef vec x, squares, total = splat(0)
    for i in range(n_rows):  # sums squares, since inf + -inf would be NaN
        row = scores.get_row(i)
        x = mask_tail(load(row + last_start), scores.n_columns - last_start, 0)
        squares = x * x
        for j from 0 <= j < last_start by LANES:
            squares = squares + load(row + j) * load(row + j)
        total = total + squares
    return raise_nan_score() if has_nan(total) else 0


cdef class Sink:
    """Runs up to three stages over the bound rows, and writes the output.

    A subclass allocates the output (`allocate_output`), stores pointers into it
    (`bind_output`), writes each tile without the GIL (`write_tile`), and does any
    remaining work with the GIL (`finalize_output`).
    """

    cdef tuple inputs
    cdef PyObject* stages[3]  # borrowed from `inputs`, for use without the GIL
    cdef int n_stages
    cdef Stage scores  # the first input
    cdef InputStage root  # the bound input stage of `scores`
    cdef public bint output_float32  # if False, scores are output as float64
    cdef Py_ssize_t max_columns  # maximum column count per `read_columns` call
    cdef Py_ssize_t max_rows_with_gil
    cdef Py_ssize_t first_row, n_bound_rows  # the rows of the output being written
    cdef char* out  # the output row of the first bound row

    @cython.final
    cdef int set_inputs(self, tuple inputs, bint allow_sparse=False) except -1:
        """Register as a reader of `inputs`, of which any but the first may be None."""
        cdef Stage stage
        self.inputs, self.scores = inputs, inputs[0]
        self.root = <InputStage?>self.scores.get_root()
        self.max_columns = self.scores.n_columns
        for stage in inputs:
            if stage is not None:
                stage.add_reader(allow_sparse)
                check_equal(
                    "stage.n_columns", stage.n_columns, "scores.n_columns",
                    self.scores.n_columns,
                )
                self.stages[self.n_stages] = <PyObject*>stage
                self.n_stages += 1
        return 0

    def prepare(
        self, Py_ssize_t n_rows, Py_ssize_t max_scratch_bytes,
        Py_ssize_t max_rows_with_gil,
    ):
        """Allocate about `max_scratch_bytes` at most, for chunks of `n_rows`.

        Chunks of up to `max_rows_with_gil` rows run without releasing the GIL, since
        reacquiring the GIL can take longer than computing such a chunk.
        """
        self.max_rows_with_gil = max_rows_with_gil
        self.allocate(n_rows, max_scratch_bytes)

    def run(self, X):
        """Bind `X` to the root of the first input, and return the complete output."""
        self.root.bind(X)
        output = self.allocate_output(self.root.n_bound_rows)
        self.write(output, 0)
        self.root.release()
        return output

    cdef int allocate(self, Py_ssize_t n_rows, Py_ssize_t max_bytes) except -1:
        cdef Py_ssize_t max_rows = choose_tile_rows(
            self.inputs, n_rows, max_bytes, self.max_columns
        )
        cdef int i
        for i in range(self.n_stages):
            (<Stage>self.stages[i]).allocate(max_rows, self.max_columns)
        return 0

    cpdef write(self, output, Py_ssize_t first_row):
        """Write the results for the bound rows to `output`, starting at `first_row`."""
        cdef int i
        if self.root.max_rows <= 0:
            raise ValueError("`prepare` must be called before `write` or `run`.")
        for i in range(self.n_stages):
            (<Stage>self.stages[i]).reset_tile()
        self.first_row, self.n_bound_rows = first_row, self.root.n_bound_rows
        self.bind_output(output)
        if self.n_bound_rows <= self.max_rows_with_gil:
            self.write_tiles()
        else:
            with nogil:
                self.write_tiles()
        self.finalize_output(output)

    cpdef allocate_output(self, Py_ssize_t n_rows):
        """Return an output of `n_rows` rows, for `write` to fill."""
        raise NotImplementedError

    cdef int bind_output(self, output) except -1:
        self.out = get_output_rows(output, self.first_row, self.n_bound_rows)
        return 0

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """Write the tile at row `start`, and return its row count."""
        return stop - start

    cdef int finalize_output(self, output) except -1:
        return 0

    @cython.final
    cdef inline cnp.dtype get_score_dtype(self):
        return FLOAT32 if self.output_float32 else FLOAT64

    @cython.final
    cdef int write_tiles(self) except -1 nogil:
        cdef Py_ssize_t start = 0
        while start < self.n_bound_rows:
            start += self.write_tile(start, self.n_bound_rows)
        return 0

    @cython.final
    cdef Py_ssize_t seek_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """Select the tile at row `start` in all inputs. Return its common row count."""
        cdef int i
        for i in range(self.n_stages):
            stop = min(stop, start + (<Stage>self.stages[i]).seek_tile(start, stop))
        return stop - start

    @cython.final
    cdef Py_ssize_t read_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        """Call `seek_tile`, and compute all columns of all inputs."""
        cdef Py_ssize_t n_rows = self.seek_tile(start, stop)
        cdef int i
        for i in range(self.n_stages):
            (<Stage>self.stages[i]).read_all_columns()
        return n_rows


cdef Py_ssize_t choose_tile_rows(
    tuple stages, Py_ssize_t n_rows, Py_ssize_t max_bytes, Py_ssize_t max_columns
) except -1:
    """Return a tile size of at most `n_rows` at which `stages` fit `max_bytes`."""
    cdef Py_ssize_t max_rows, row_size = 0
    cdef Stage stage
    for stage in stages:
        if stage is not None:
            row_size += stage.get_scratch_per_row(max_columns)
            n_rows = min(n_rows, stage.get_max_tile_rows())
    max_rows = max_bytes // (row_size * <Py_ssize_t>sizeof(real))
    return max(1, min(n_rows, TILE_ROWS, max_rows & -16 if max_rows > 16 else max_rows))


cdef inline void gather_items(
    const char* items, Py_ssize_t stride, Py_ssize_t itemsize,
    const Py_ssize_t* indices, Py_ssize_t count, char* out,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(out + i * itemsize, items + indices[i] * stride, itemsize)


cdef class LabelSink(Sink):
    """A sink that selects `k` columns in each row, and outputs their labels."""

    cdef cnp.ndarray labels
    cdef Py_ssize_t n_labels, k
    cdef ByteBuffer selected_buffer
    cdef Py_ssize_t* selected  # [row][rank]

    @cython.final
    cdef int set_labels(self, labels, Py_ssize_t n_labels, Py_ssize_t k) except -1:
        check_range("k", k, 1, n_labels)
        if sizeof(real) == 4:  # column indices are held in reals, and must be exact
            check_range("n_labels", n_labels, 1, 1 << 24)
        self.labels, self.n_labels, self.k = <cnp.ndarray?>labels, n_labels, k
        self.selected_buffer = ByteBuffer()
        return 0

    cpdef allocate_output(self, Py_ssize_t n_rows):
        return allocate_array(self.labels.descr, n_rows, -1)

    cdef int bind_output(self, output) except -1:
        self.selected = <Py_ssize_t*>self.selected_buffer.get_scratch(
            self.n_bound_rows * self.k * sizeof(Py_ssize_t)
        )
        return 0

    cdef int finalize_output(self, output) except -1:
        cdef cnp.ndarray labels = self.labels, array = <cnp.ndarray?>output
        # `labels` may be an estimator's `classes_`, which the user can reshape.
        check_ndim("labels.ndim", labels, 1)
        check_equal("len(labels)", labels.shape[0], "n_labels", self.n_labels)
        cdef Py_ssize_t first_row = self.first_row, n_rows = self.n_bound_rows
        cdef Py_ssize_t i, count = n_rows * self.k, stride = labels.strides[0]
        cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(labels)
        cdef Py_ssize_t* columns = self.selected
        cdef char* out = get_output_rows(array, first_row, n_rows)
        check_equal(
            "output.itemsize", cnp.PyArray_ITEMSIZE(array), "labels.itemsize", itemsize
        )
        if labels.descr.kind == b"O":
            for i in range(count):
                label = cnp.PyArray_GETITEM(labels, labels.data + columns[i] * stride)
                Py_INCREF(label)
                Py_XDECREF((<PyObject**>out)[i])
                (<PyObject**>out)[i] = <PyObject*>label
        elif labels.descr.kind not in b"biufcmMSU":  # items may own heap memory
            indices = view_bytes(columns, count * sizeof(Py_ssize_t), self)
            rows = array[first_row:first_row + n_rows]
            rows.reshape(-1)[:] = labels[indices.view(np.intp)]
        elif itemsize == 8:  # with a constant size, each copy is one instruction
            gather_items(labels.data, stride, 8, columns, count, out)
        elif itemsize == 4:
            gather_items(labels.data, stride, 4, columns, count, out)
        else:
            gather_items(labels.data, stride, itemsize, columns, count, out)
        return 0
