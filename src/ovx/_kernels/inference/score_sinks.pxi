# Sinks that output the scores themselves.


cdef inline void copy_to_output(
    Tile tile, Py_ssize_t n_rows, Py_ssize_t n_columns, output_t* out
) noexcept nogil:
    cdef Py_ssize_t i, j, n_padded = round_up_to_lanes(n_columns)
    cdef const real* row
    for i in range(n_rows):
        row = get_address(tile, i, 0)
        if sizeof(output_t) == sizeof(real) and n_padded <= (n_rows - i) * n_columns:
            for j from 0 <= j < n_columns by LANES:  # later rows overwrite the padding
                store(<real*>out + i * n_columns + j, load(row + j))
        else:
            for j in range(n_columns):
                out[i * n_columns + j] = <output_t>row[j]


@cython.final
cdef class ScoreSink(Sink):
    """Outputs the matrix of `scores` or, with `as_vector`, its only column."""

    cdef bint as_vector

    def __init__(self, Stage scores not None, bint as_vector=False):
        if as_vector:
            check_equal("scores.n_columns", scores.n_columns, "n_vector_columns", 1)
        self.set_inputs((scores,))
        self.as_vector = as_vector

    cpdef allocate_output(self, Py_ssize_t n_rows):
        cdef Py_ssize_t n_columns = -1 if self.as_vector else self.scores.n_columns
        return allocate_array(self.get_score_dtype(), n_rows, n_columns)

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t n_rows = self.read_tile(start, stop)
        cdef Py_ssize_t n_columns = self.scores.n_columns, offset = start * n_columns
        cdef Tile tile = self.scores.tile
        if self.output_float32:
            copy_to_output(tile, n_rows, n_columns, <float*>self.out + offset)
        else:
            copy_to_output(tile, n_rows, n_columns, <double*>self.out + offset)
        return n_rows


cdef inline void expand_binary_column(
    const real* column, Py_ssize_t stride, Py_ssize_t n_rows, output_t* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef output_t probability
    for i in range(n_rows):
        probability = <output_t>column[i * stride]
        out[2 * i], out[2 * i + 1] = 1 - probability, probability


@cython.final
cdef class GroupedScoreSink(Sink):
    """Outputs a flat array that holds one matrix for each group of columns.

    Without `group_sizes`, each column is a probability p, whose matrix is `(1 - p, p)`.
    """

    cdef const Py_ssize_t[::1] group_sizes
    cdef bint is_binary
    cdef Py_ssize_t n_output_columns  # total column count of all matrices
    cdef Py_ssize_t n_output_rows

    def __init__(self, Stage scores not None, group_sizes=None):
        self.set_inputs((scores,))
        self.is_binary = group_sizes is None
        self.n_output_columns = scores.n_columns * (2 if self.is_binary else 1)
        self.group_sizes = arrays.validate_group_sizes(
            [2] * scores.n_columns if self.is_binary else group_sizes,
            self.n_output_columns,
        )

    cpdef allocate_output(self, Py_ssize_t n_rows):
        cdef Py_ssize_t size = n_rows * self.n_output_columns
        return allocate_array(self.get_score_dtype(), size, -1)

    cdef int bind_output(self, output) except -1:
        self.n_output_rows = len(output) // self.n_output_columns
        self.out = get_output_rows(output, 0, 0)
        return check_range(
            "first_row", self.first_row, 0, self.n_output_rows - self.n_bound_rows
        )

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t n_rows = self.read_tile(start, stop)
        if self.output_float32:
            write_groups(self, self.first_row + start, n_rows, <float*>self.out)
        else:
            write_groups(self, self.first_row + start, n_rows, <double*>self.out)
        return n_rows


cdef inline void write_groups(
    GroupedScoreSink self, Py_ssize_t row, Py_ssize_t n_rows, output_t* matrix
) noexcept nogil:
    cdef Tile tile = self.scores.tile
    cdef Py_ssize_t k, size
    for k in range(self.group_sizes.shape[0]):
        size = self.group_sizes[k]
        if self.is_binary:
            expand_binary_column(tile.data + k, tile.stride, n_rows, matrix + 2 * row)
        else:
            copy_to_output(tile, n_rows, size, matrix + size * row)
            tile = slice_tile(tile, 0, size)
        matrix += size * self.n_output_rows
