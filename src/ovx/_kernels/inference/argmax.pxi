# The column of the maximum score of each row. Ties go to the lower index.
#
# NaN is detected from a sum of squares, in which infinities cannot cancel to NaN.

cdef enum:
    # In a tile with enough rows, rows up to this many vectors are reduced in batches.
    MAX_BATCHED_VECTORS = 16


cdef inline void merge_row_pairs(vec* best, vec* indices, int bit) noexcept nogil:
    """Halve the candidates of each row, and pack pairs of rows into one vector."""
    cdef int i
    cdef vec a, b, a_indices, b_indices
    if bit < LANES:
        for i in range(bit):
            a = interleave(best[i], best[i + bit], bit, 0)
            b = interleave(best[i], best[i + bit], bit, bit)
            a_indices = interleave(indices[i], indices[i + bit], bit, 0)
            b_indices = interleave(indices[i], indices[i + bit], bit, bit)
            best[i] = vec_max(a, b)
            indices[i] = vec_max(
                select_equal(a, best[i], a_indices, splat(-INFINITY)),
                select_equal(b, best[i], b_indices, splat(-INFINITY)),
            )


cdef inline int find_argmax_batched(
    Tile tile, Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t last, Py_ssize_t* out
) except -1 nogil:
    """See `find_argmax`. The last vector of a row starts at column `last`."""
    cdef vec maxima[MAX_LANES]
    cdef vec indices[MAX_LANES]  # negated, so that the maximum is the lowest index
    cdef vec x, index, squares, total = splat(0), lane_indices = -load(LANE_INDICES)
    cdef Py_ssize_t first, i, j
    cdef const real* row
    for first from 0 <= first < n_rows by LANES:
        for i in range(LANES):
            row = get_address(tile, min(first + i, n_rows - 1), 0)
            maxima[i] = mask_tail(load(row + last), n_columns - last, -INFINITY)
            indices[i] = index = lane_indices - splat(last)
            squares = maxima[i] * maxima[i]
            for j from last - LANES >= j >= 0 by LANES:
                x, index = load(row + j), index + splat(LANES)
                indices[i] = select_greater(maxima[i], x, indices[i], index)
                maxima[i] = vec_max(maxima[i], x)
                squares = squares + x * x
            total = total + squares
        if has_nan(total):
            return raise_nan_score()
        merge_row_pairs(maxima, indices, 8)
        merge_row_pairs(maxima, indices, 4)
        merge_row_pairs(maxima, indices, 2)
        merge_row_pairs(maxima, indices, 1)
        if first + LANES <= n_rows:
            for i in range(LANES):
                out[first + i] = <int32_t>-get_lane(indices[0], i)
        else:
            for i in range(n_rows - first):
                out[first + i] = <int32_t>-get_lane(indices[0], i)
    return 0


cdef Py_ssize_t find_row_argmax(const real* row, Py_ssize_t n_columns) except -1 nogil:
    """Find the block of four vectors that has the maximum, and search that block."""
    cdef Py_ssize_t i, j, block_size = 4 * LANES
    cdef Py_ssize_t tail_start = n_columns // block_size * block_size
    cdef vec x[4]
    cdef vec block_max, maxima = splat(-INFINITY), starts = splat(0), start = starts
    cdef vec squares = splat(0)
    for j from 0 <= j < tail_start by block_size:
        for i in range(4):
            x[i] = load(row + j + i * LANES)
        squares = squares + (x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3])
        block_max = vec_max(vec_max(x[0], x[1]), vec_max(x[2], x[3]))
        starts = select_greater(block_max, maxima, start, starts)
        maxima, start = vec_max(maxima, block_max), start + splat(block_size)
    for j from tail_start <= j < n_columns by LANES:
        block_max = mask_tail(load(row + j), n_columns - j, -INFINITY)
        squares = squares + block_max * block_max
        starts = select_greater(block_max, maxima, start, starts)
        maxima = vec_max(maxima, block_max)
    if has_nan(squares):
        raise_nan_score()
    cdef vec row_max = reduce_max(maxima)
    starts = select_equal(maxima, row_max, -starts, splat(-INFINITY))
    j = <Py_ssize_t>-get_lane(reduce_max(starts), 0)
    return j + find_first(row + j, min(block_size, n_columns - j), row_max)


cdef int find_argmax(
    Tile tile, Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t* out
) except -1 nogil:
    """Write the argmax of each row to `out`. NaN raises ValueError."""
    cdef Py_ssize_t i, last_start = round_up_to_lanes(n_columns) - LANES
    if 4 * n_rows <= LANES or last_start >= MAX_BATCHED_VECTORS * LANES:
        for i in range(n_rows):
            out[i] = find_row_argmax(get_address(tile, i, 0), n_columns)
        return 0
    if n_columns <= 4:
        return find_argmax_few_columns(tile, n_rows, n_columns, 4, out)
    if n_columns <= 8:
        return find_argmax_few_columns(tile, n_rows, n_columns, 8, out)
    # With a constant number of vectors, short rows stay in registers.
    if last_start == 0:
        return find_argmax_batched(tile, n_rows, n_columns, 0, out)
    if last_start == LANES:
        return find_argmax_batched(tile, n_rows, n_columns, LANES, out)
    return find_argmax_batched(tile, n_rows, n_columns, last_start, out)
