# Kernels for at most MAX_FEW_CLASSES columns. A row would leave most lanes of a vector
# unused, so they vectorize across rows.
#
# `max_columns` must be a constant of at least `n_columns`, so that the columns stay in
# registers.


cdef inline void load_columns(
    Tile tile, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t n_columns,
    int max_columns, vec* columns,
) noexcept nogil:
    """Load LANES rows, starting at row `first`, as one vector for each column."""
    cdef const real* rows = get_address(tile, first, 0)
    cdef int j
    for j from 0 <= j < max_columns by LANES:
        if j >= n_columns:
            break
        if first + LANES <= n_rows:
            load_transposed(rows + j, tile.stride, LANES, columns + j)
        else:
            load_transposed(rows + j, tile.stride, n_rows - first, columns + j)


cdef inline int find_argmax_few_columns(
    Tile tile, Py_ssize_t n_rows, Py_ssize_t n_columns, int max_columns, Py_ssize_t* out
) except -1 nogil:
    """See `find_argmax`."""
    cdef vec columns[MAX_FEW_CLASSES]
    cdef real indices[TILE_ROWS]
    cdef vec best, index, squares = splat(0)  # NaN only if a score is NaN
    cdef Py_ssize_t first, i
    cdef int j
    for first from 0 <= first < n_rows by LANES:
        load_columns(tile, first, n_rows, n_columns, max_columns, columns)
        best, index = columns[0], splat(0)
        squares = squares + best * best
        for j in range(1, max_columns):
            if j < n_columns:
                index = select_greater(columns[j], best, splat(j), index)
                best = vec_max(columns[j], best)
                squares = squares + columns[j] * columns[j]
        store(indices + first, index)
    for i in range(n_rows):
        out[i] = <int32_t>indices[i]
    return raise_nan_score() if has_nan(squares) else 0


cdef inline void compute_probabilities(
    Tile scores, Py_ssize_t n_rows, int n_columns, int max_columns, bint is_softmax,
    Tile out,
) noexcept nogil:
    cdef vec columns[MAX_FEW_CLASSES]
    cdef vec max_score, total, inverse_sum, fallback, zero = splat(0)
    cdef UnderflowShift shift
    cdef Py_ssize_t first, i
    cdef int j
    for first from 0 <= first < n_rows by LANES:
        load_columns(scores, first, n_rows, n_columns, max_columns, columns)
        max_score, total = splat_lowest(), zero
        for j in range(max_columns):
            if j < n_columns:
                max_score = vec_max(columns[j], max_score)
        shift = compute_underflow_shift(max_score)
        for j in range(max_columns):
            if j < n_columns:
                if is_softmax:
                    columns[j] = exp_nonpositive(vec_min(zero, columns[j] - max_score))
                else:
                    columns[j] = vec_sigmoid(apply_underflow_shift(columns[j], shift))
                total = total + columns[j]
        # A row in which all scores are -inf becomes the uniform distribution.
        fallback = select_equal(total, zero, splat(1.0 / n_columns), zero)
        inverse_sum = select_equal(total, zero, zero, splat(1) / total)
        for j in range(max_columns):
            columns[j] = columns[j] * inverse_sum + fallback
        for j from 0 <= j < max_columns by LANES:
            transpose_block(columns + j)
            for i in range(LANES):
                if first + i < n_rows and j < n_columns:
                    store(get_address(out, first + i, j), columns[j + i])


@cython.final
cdef class FewClassProbabilityStage(Stage):
    """The softmax if `is_softmax`, and otherwise the normalized sigmoid."""

    cdef bint is_softmax

    def __init__(self, Stage input, bint is_softmax):
        self.set_input(input)
        check_range("input.n_columns", input.n_columns, 1, MAX_FEW_CLASSES)
        self.is_softmax = is_softmax

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t n_rows = self.n_rows
        cdef int n_columns = <int>self.n_columns
        self.input.read_all_columns()
        cdef Tile scores = self.input.tile, out = self.tile
        if n_columns <= 4:
            compute_probabilities(scores, n_rows, n_columns, 4, self.is_softmax, out)
        elif n_columns <= 8:
            compute_probabilities(scores, n_rows, n_columns, 8, self.is_softmax, out)
        else:
            compute_probabilities(
                scores, n_rows, n_columns, MAX_FEW_CLASSES, self.is_softmax, out
            )
        return 0
