# Register-blocked matrix products.
#
# The right operand is read in vectors, so each of its rows must be followed by readable
# memory. Each sum is accumulated in index order for any blocking, so the result of a
# row depends neither on the other rows nor on the thread that computes it.

ctypedef fused weight_t:
    float
    real

ctypedef fused output_t:
    float
    double

cdef struct Tile:
    real* data
    Py_ssize_t stride

cdef struct StridedPointer:  # a matrix of any dtype, with strides in bytes
    const char* data
    Py_ssize_t row_stride, column_stride

cdef struct CsrView:
    const real* data
    const int32_t* indices
    const int64_t* indptr


cdef inline real* get_address(
    Tile tile, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    return tile.data + row * tile.stride + column


cdef inline Tile slice_tile(
    Tile tile, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """Return `tile[row:, column:]`."""
    return Tile(get_address(tile, row, column), tile.stride)


cdef inline StridedPointer to_strided(Tile tile) noexcept nogil:
    return StridedPointer(
        <const char*>tile.data, tile.stride * sizeof(real), sizeof(real)
    )


cdef inline vec load_weights(const weight_t* address) noexcept nogil:
    if weight_t is float:
        return load_floats(address)
    else:
        return load(address)


cdef inline int count_accumulators() noexcept nogil:
    """Return the number of vector registers that hold sums."""
    return N_REGISTERS * 3 // 4


cdef inline Py_ssize_t get_max_strip_vectors(Py_ssize_t n_vectors) noexcept nogil:
    """With 16 registers a strip has 2 vectors; the first has 3 for odd `n_vectors`."""
    return 4 if N_REGISTERS == 32 else 2 + n_vectors % 2


cdef inline void gemm_block(
    Tile a, const weight_t* b, Py_ssize_t b_stride, Py_ssize_t depth, Tile bias,
    Tile out, int n_rows, int n_vectors, bint is_distance, StridedPointer* upcoming,
) noexcept nogil:
    """Compute one register block. Prefetch a row of `upcoming`, and advance it."""
    cdef vec sums[8][4]
    cdef vec weights[4]
    cdef vec x
    cdef Py_ssize_t i, j, k
    cdef StridedPointer prefetch_row = upcoming[0]
    upcoming.data += upcoming.row_stride
    for i in range(n_rows):
        for j in range(n_vectors):
            sums[i][j] = load(bias.data + i * bias.stride + j * LANES)
    for k in range(depth):
        prefetch(prefetch_row.data + k * prefetch_row.column_stride)
        if n_vectors > 1:  # a strip of a wider matrix has noncontiguous cache lines
            prefetch(b + (k + 8) * b_stride)
        for j in range(n_vectors):
            weights[j] = load_weights(b + k * b_stride + j * LANES)
        for i in range(n_rows):
            x = splat(a.data[i * a.stride + k])
            for j in range(n_vectors):
                if is_distance:
                    sums[i][j] = sums[i][j] + (x - weights[j]) * (x - weights[j])
                else:
                    sums[i][j] = sums[i][j] + x * weights[j]
    for i in range(n_rows):
        for j in range(n_vectors):
            store(out.data + i * out.stride + j * LANES, sums[i][j])


cdef inline void gemm_strip(
    Tile a, const weight_t* b, Py_ssize_t b_stride, Py_ssize_t depth, Tile bias,
    Tile out, Py_ssize_t n_rows, int n_vectors, bint is_distance,
    StridedPointer* upcoming,
) noexcept nogil:
    cdef int block_rows = min(8, count_accumulators() // n_vectors)
    cdef Py_ssize_t i = 0
    while i + block_rows <= n_rows:
        gemm_block(
            slice_tile(a, i, 0), b, b_stride, depth, slice_tile(bias, i, 0),
            slice_tile(out, i, 0), block_rows, n_vectors, is_distance, upcoming,
        )
        i += block_rows
    if i + block_rows // 2 <= n_rows:
        gemm_block(
            slice_tile(a, i, 0), b, b_stride, depth, slice_tile(bias, i, 0),
            slice_tile(out, i, 0), block_rows // 2, n_vectors, is_distance, upcoming,
        )
        i += block_rows // 2
    for i in range(i, n_rows):
        gemm_block(
            slice_tile(a, i, 0), b, b_stride, depth, slice_tile(bias, i, 0),
            slice_tile(out, i, 0), 1, n_vectors, is_distance, upcoming,
        )


cdef inline void gemm_row_group(
    Tile a, const weight_t* b, Py_ssize_t b_stride, Py_ssize_t depth, Tile bias,
    Tile out, Py_ssize_t n_rows, Py_ssize_t n_vectors, StridedPointer upcoming,
) noexcept nogil:
    """Multiply by `n_vectors` vectors of columns, one strip at a time."""
    cdef Py_ssize_t strip_vectors, max_vectors = get_max_strip_vectors(n_vectors)
    while n_vectors:
        strip_vectors = min(n_vectors, max_vectors)
        if strip_vectors == 4:
            gemm_strip(a, b, b_stride, depth, bias, out, n_rows, 4, False, &upcoming)
        elif strip_vectors == 3:
            gemm_strip(a, b, b_stride, depth, bias, out, n_rows, 3, False, &upcoming)
            max_vectors = 2
        elif strip_vectors == 2:
            gemm_strip(a, b, b_stride, depth, bias, out, n_rows, 2, False, &upcoming)
        else:
            gemm_strip(a, b, b_stride, depth, bias, out, n_rows, 1, False, &upcoming)
        n_vectors -= strip_vectors
        b += strip_vectors * LANES
        bias = slice_tile(bias, 0, strip_vectors * LANES)
        out = slice_tile(out, 0, strip_vectors * LANES)


cdef void gemm_with_prefetch(
    Tile a, const weight_t* b, Py_ssize_t b_stride, Py_ssize_t depth, Tile bias,
    Tile out, Py_ssize_t n_rows, Py_ssize_t n_columns, StridedPointer source,
) noexcept nogil:
    """Compute `gemm`, and prefetch `n_rows` rows of `source`, a few rows ahead."""
    cdef Py_ssize_t i, n_vectors = max(1, count_vectors(n_columns))
    # A group of rows is multiplied by all strips while it is in cache. Its blocks
    # divide the prefetching of the next group: each covers `rows_per_block` rows.
    cdef Py_ssize_t group_rows = count_accumulators(), prefetch_distance = group_rows
    cdef Py_ssize_t rows_per_block = min(8, (group_rows + n_vectors - 1) // n_vectors)
    cdef StridedPointer lookahead
    lookahead.row_stride = rows_per_block * source.row_stride
    lookahead.column_stride = rows_per_block * source.column_stride
    if n_vectors <= get_max_strip_vectors(n_vectors):
        group_rows, prefetch_distance = n_rows, 2 * rows_per_block
    for i from 0 <= i < n_rows by group_rows:
        lookahead.data = source.data + (i + prefetch_distance) * source.row_stride
        gemm_row_group(
            slice_tile(a, i, 0), b, b_stride, depth, slice_tile(bias, i, 0),
            slice_tile(out, i, 0), min(group_rows, n_rows - i),
            count_vectors(n_columns), lookahead,
        )


cdef inline void gemm(
    Tile a, const weight_t* b, Py_ssize_t b_stride, Py_ssize_t depth, Tile bias,
    Tile out, Py_ssize_t n_rows, Py_ssize_t n_columns,
) noexcept nogil:
    """Write `out = bias + a @ b`. A `bias` with stride 0 is a row of intercepts."""
    gemm_with_prefetch(
        a, b, b_stride, depth, bias, out, n_rows, n_columns, to_strided(a)
    )


cdef void compute_squared_distances(
    Tile a, const real* b, Py_ssize_t b_stride, Py_ssize_t depth, Tile out,
    Py_ssize_t n_rows, Py_ssize_t n_columns,
) noexcept nogil:
    """Write `out[i, j] = sum((a[i] - b[:, j]) ** 2)`, without expanding the square."""
    cdef real zeros[MAX_LANES]
    cdef Py_ssize_t j
    cdef StridedPointer no_prefetch = StridedPointer(<const char*>a.data, 0, 0)
    store(zeros, splat(0))
    for j from 0 <= j < n_columns by LANES:
        gemm_strip(
            a, b + j, b_stride, depth, Tile(&zeros[0], 0), slice_tile(out, 0, j),
            n_rows, 1, True, &no_prefetch,
        )


cdef inline void spmm_strip(
    CsrView a, const weight_t* b, Py_ssize_t b_stride, const real* bias, Tile out,
    Py_ssize_t n_rows, int n_vectors, Py_ssize_t prefetch_stop,
) noexcept nogil:
    cdef vec sums[8]
    cdef vec x
    cdef Py_ssize_t i, j, k
    cdef const weight_t* weights
    for i in range(n_rows):
        for j in range(n_vectors):
            sums[j] = load(bias + j * LANES)
        for k in range(a.indptr[i], a.indptr[i + 1]):
            if k + 16 < prefetch_stop:
                weights = b + a.indices[k + 16] * b_stride
                for j in range((n_vectors * LANES * <int>sizeof(weight_t) + 63) // 64):
                    prefetch(<const char*>weights + 64 * j)
            x, weights = splat(a.data[k]), b + a.indices[k] * b_stride
            for j in range(n_vectors):
                sums[j] = sums[j] + x * load_weights(weights + j * LANES)
        for j in range(n_vectors):
            store(out.data + i * out.stride + j * LANES, sums[j])


cdef void spmm(
    CsrView a, const weight_t* b, Py_ssize_t b_stride, Py_ssize_t depth,
    const real* bias, Tile out, Py_ssize_t n_rows, Py_ssize_t n_columns,
) noexcept nogil:
    """Write `out = bias + a @ b`, for a sparse `a` and one row of `bias`."""
    cdef Py_ssize_t strip_vectors, n_vectors = count_vectors(n_columns)
    # Prefetching is faster only if `b` does not fit in the L2 cache.
    cdef Py_ssize_t prefetch_stop = a.indptr[n_rows]
    if depth * b_stride * <Py_ssize_t>sizeof(weight_t) < 1 << 20:
        prefetch_stop = 0
    while n_vectors:
        strip_vectors = 8 if n_vectors >= 8 else min(n_vectors, 4)
        if strip_vectors == 8:
            spmm_strip(a, b, b_stride, bias, out, n_rows, 8, prefetch_stop)
        elif strip_vectors == 4:
            spmm_strip(a, b, b_stride, bias, out, n_rows, 4, prefetch_stop)
        elif strip_vectors == 3:
            spmm_strip(a, b, b_stride, bias, out, n_rows, 3, prefetch_stop)
        elif strip_vectors == 2:
            spmm_strip(a, b, b_stride, bias, out, n_rows, 2, prefetch_stop)
        else:
            spmm_strip(a, b, b_stride, bias, out, n_rows, 1, prefetch_stop)
        n_vectors -= strip_vectors
        b, bias = b + strip_vectors * LANES, bias + strip_vectors * LANES
        out = slice_tile(out, 0, strip_vectors * LANES)
