# Products with the design matrix, for a block of problems in one pass over X.
#
# A weight matrix is [feature][problem], and its last row has the intercepts.

cdef enum:
    N_PROBLEMS = PROBLEM_BLOCK_SIZE


cdef inline void multiply_sparse_row(
    CsrView x, Py_ssize_t i, const real* weights, const real* intercepts, vec* out
) noexcept nogil:
    """Write `x[i] @ weights + intercepts`."""
    cdef vec odd_sums[N_PROBLEMS]
    cdef Py_ssize_t j, k = x.indptr[i], stop = x.indptr[i + 1]
    for j in range(N_PROBLEMS // LANES):
        out[j] = load(intercepts + j * LANES)
        odd_sums[j] = splat(0)
    while k + 1 < stop:  # two accumulators hide the latency of the additions
        for j in range(N_PROBLEMS // LANES):
            out[j] = out[j] + splat(x.data[k]) * load(
                weights + <Py_ssize_t>x.indices[k] * N_PROBLEMS + j * LANES
            )
            odd_sums[j] = odd_sums[j] + splat(x.data[k + 1]) * load(
                weights + <Py_ssize_t>x.indices[k + 1] * N_PROBLEMS + j * LANES
            )
        k += 2
    for j in range(N_PROBLEMS // LANES):
        if k < stop:
            out[j] = out[j] + splat(x.data[k]) * load(
                weights + <Py_ssize_t>x.indices[k] * N_PROBLEMS + j * LANES
            )
        out[j] = out[j] + odd_sums[j]


cdef inline void scatter_sparse_row(
    CsrView x, Py_ssize_t i, const vec* factors, real* sums
) noexcept nogil:
    """Add `outer(x[i], factors)` to `sums`."""
    cdef Py_ssize_t j, k
    cdef real* row
    cdef vec value
    for k in range(x.indptr[i], x.indptr[i + 1]):
        row = sums + <Py_ssize_t>x.indices[k] * N_PROBLEMS
        value = splat(x.data[k])
        for j in range(N_PROBLEMS // LANES):
            store(row + j * LANES, load(row + j * LANES) + value * factors[j])


cdef inline bint is_all_zero(const real* row) noexcept nogil:
    cdef Py_ssize_t j
    cdef unsigned zero_lanes = (1U << LANES) - 1
    for j from 0 <= j < N_PROBLEMS by LANES:
        zero_lanes &= mask_equal(load(row + j), splat(0))
    return zero_lanes == (1U << LANES) - 1


@cython.final
cdef class DesignMatrixKernel:
    """Products with A, the bound rows of `input` followed by a column of ones.

    The column count of a dense `input` must be a multiple of PROBLEM_BLOCK_SIZE.
    """

    cdef InputStage input
    cdef ByteBuffer buffer
    cdef real* factors  # [row][problem]
    cdef real* transposed_factors  # [problem][row]
    cdef real* sums  # [problem][feature]

    def __init__(self, InputStage input not None):
        cdef Py_ssize_t n_dense_columns = 0 if input.is_sparse else input.n_columns
        if n_dense_columns % N_PROBLEMS:
            raise_invalid(
                "input.n_columns", n_dense_columns, "a multiple of PROBLEM_BLOCK_SIZE"
            )
        input.add_reader(True)
        input.n_zero_copy_readers += 1
        input.allocate(TILE_ROWS if input.is_sparse else 48, input.n_columns)
        self.input, self.buffer = input, ByteBuffer()
        self.factors = allocate_scratch(
            self.buffer, (2 * TILE_ROWS + n_dense_columns) * N_PROBLEMS
        )
        self.transposed_factors = self.factors + TILE_ROWS * N_PROBLEMS
        self.sums = self.transposed_factors + TILE_ROWS * N_PROBLEMS

    def matmul(self, const real[:, ::1] weights, real[:, ::1] out):
        """Write `A @ weights` to `out`."""
        cdef Py_ssize_t n_weights = self.input.n_columns + 1
        check_equal("len(weights)", weights.shape[0], "n_features + 1", n_weights)
        check_equal("len(out)", out.shape[0], "n_rows", self.input.n_bound_rows)
        with nogil:
            self.multiply(&weights[0, 0], &out[0, 0], NULL)

    def rmatmul(self, const real[:, ::1] factors, real[:, ::1] out):
        """Write `A.T @ factors` to `out`."""
        cdef Py_ssize_t n_weights = self.input.n_columns + 1
        check_equal("len(factors)", factors.shape[0], "n_rows", self.input.n_bound_rows)
        check_equal("len(out)", out.shape[0], "n_features + 1", n_weights)
        with nogil:
            self.multiply(NULL, <real*>&factors[0, 0], &out[0, 0])

    cdef int multiply(
        self, const real* weights, real* row_values, real* out
    ) except -1 nogil:
        """Write `out = A.T @ (row_values * (A @ weights))`.

        If `weights` is NULL, write `out = A.T @ row_values`. If `out` is NULL, write
        `row_values = A @ weights`.
        """
        cdef Py_ssize_t n_rows, start = 0, n_features = self.input.n_columns
        cdef bint is_sparse = self.input.is_sparse
        self.input.n_rows = 0
        if out != NULL:
            memset(out, 0, (n_features + 1) * N_PROBLEMS * sizeof(real))
            if not is_sparse:
                memset(self.sums, 0, n_features * N_PROBLEMS * sizeof(real))
        while start < self.input.n_bound_rows:
            n_rows = self.input.seek_tile(start, self.input.n_bound_rows)
            if is_sparse:
                self.multiply_sparse_tile(weights, row_values, out, n_rows)
            else:
                self.input.read_all_columns()
                self.multiply_dense_tile(weights, row_values, out, n_rows)
            start, row_values = start + n_rows, row_values + n_rows * N_PROBLEMS
        if out != NULL and not is_sparse:
            transpose(self.sums, n_features, N_PROBLEMS, n_features, out, N_PROBLEMS)
        return 0

    cdef void multiply_sparse_tile(
        self, const real* weights, real* row_values, real* out, Py_ssize_t n_rows
    ) noexcept nogil:
        cdef CsrView x = (<CsrInputStage>self.input).csr
        cdef Py_ssize_t i, j, intercept_offset = self.input.n_columns * N_PROBLEMS
        cdef vec factors[N_PROBLEMS]
        cdef real* values
        cdef real* total
        for i in range(n_rows):
            values = row_values + i * N_PROBLEMS
            if out != NULL and is_all_zero(values):
                continue
            for j in range(N_PROBLEMS // LANES):
                factors[j] = splat(1)
            if weights != NULL:
                multiply_sparse_row(x, i, weights, weights + intercept_offset, factors)
            for j in range(N_PROBLEMS // LANES):
                if out == NULL:
                    store(values + j * LANES, factors[j])
                else:
                    factors[j] = factors[j] * load(values + j * LANES)
                    total = out + intercept_offset + j * LANES
                    store(total, load(total) + factors[j])
            if out != NULL:
                scatter_sparse_row(x, i, factors, out)

    cdef void multiply_dense_tile(
        self, const real* weights, real* row_values, real* out, Py_ssize_t n_rows
    ) noexcept nogil:
        cdef Py_ssize_t i, j, n_features = self.input.n_columns
        cdef Py_ssize_t intercept_offset = n_features * N_PROBLEMS
        cdef Tile x = self.input.tile, sums = Tile(self.sums, n_features)
        cdef real* factors = row_values
        if out != NULL and weights != NULL:
            factors = self.factors
        if weights != NULL:
            gemm(
                x, weights, N_PROBLEMS, n_features,
                Tile(<real*>weights + intercept_offset, 0), Tile(factors, N_PROBLEMS),
                n_rows, N_PROBLEMS,
            )
        if out == NULL:
            return
        for i in range(n_rows):
            for j in range(N_PROBLEMS):
                if weights != NULL:
                    factors[i * N_PROBLEMS + j] *= row_values[i * N_PROBLEMS + j]
                out[intercept_offset + j] += factors[i * N_PROBLEMS + j]
        transpose(
            factors, N_PROBLEMS, n_rows, N_PROBLEMS, self.transposed_factors, TILE_ROWS
        )
        gemm(
            Tile(self.transposed_factors, TILE_ROWS), <const real*>x.data, x.stride,
            n_rows, sums, sums, N_PROBLEMS, n_features,
        )
