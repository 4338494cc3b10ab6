# Construction of an indicator matrix. Row i has the label codes
# `codes[indptr[i]:indptr[i + 1]]`. Code c maps to column `columns[c]`, or is dropped if
# `columns[c]` is -1.

cdef enum:
    PADDED_ROW_SIZE = 8  # a row with fewer labels is padded to this size
    MAX_RANK_SORT_SIZE = 48  # radix sort is faster for a row with more labels


cdef inline int32_t to_sort_key(int32_t column) noexcept nogil:
    """Map -1 to INT32_MAX, so that dropped labels sort last."""
    return column & INT32_MAX


cdef inline void sort_by_rank(
    const int32_t* keys, int32_t* out, Py_ssize_t size
) noexcept nogil:
    """Write each key to `out[rank]`. Duplicates leave gaps with the value INT32_MAX.

    Counting the smaller keys is branchless, and compiles to vector comparisons.
    """
    cdef Py_ssize_t i, j
    cdef int32_t rank
    for i in range(size):
        out[i] = INT32_MAX
    for i in range(size):
        rank = 0
        for j in range(size):
            rank += keys[j] < keys[i]
        out[rank] = keys[i]


cdef int32_t* sort_by_radix(
    int32_t* keys, int32_t* scratch, Py_ssize_t size, Py_ssize_t n_columns
) noexcept nogil:
    """Sort with one pass per byte of `n_columns`. Return the array with the result."""
    cdef Py_ssize_t offsets[257]
    cdef Py_ssize_t i, digit
    cdef int shift = 0
    while shift < 32 and n_columns >> shift:
        memset(offsets, 0, sizeof(offsets))
        for i in range(size):
            offsets[(keys[i] >> shift & 0xFF) + 1] += 1
        for digit in range(256):
            offsets[digit + 1] += offsets[digit]
        for i in range(size):
            digit = keys[i] >> shift & 0xFF
            scratch[offsets[digit]] = keys[i]
            offsets[digit] += 1
        keys, scratch, shift = scratch, keys, shift + 8
    return keys


cdef inline Py_ssize_t copy_unique(
    const int32_t* keys, Py_ssize_t size, int32_t* out
) noexcept nogil:
    """Copy sorted `keys` without duplicates and gaps, and return the number copied."""
    cdef Py_ssize_t i, n_unique = 0
    cdef int32_t key, previous_key = INT32_MAX
    for i in range(size):
        key = out[n_unique] = keys[i]
        n_unique += (key != INT32_MAX) & (key != previous_key)
        previous_key = key
    return n_unique


def encode_sparse(
    cnp.ndarray[int32_t, mode="c"] codes not None,
    cnp.ndarray[int64_t, mode="c"] indptr not None,
    cnp.ndarray[int32_t, mode="c"] columns not None,
    Py_ssize_t n_columns,
    cnp.ndarray[int32_t, mode="c"] indices not None,
    cnp.ndarray row_ends not None,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Write the sorted, unique columns of the rows `start:stop` to `indices`.

    The output begins at `indptr[start]`, and row i ends at `row_ends[i]`.
    """
    cdef int32_t padded_keys[PADDED_ROW_SIZE]
    cdef int32_t sorted_row[PADDED_ROW_SIZE]
    cdef int32_t* keys
    cdef int32_t* sorted_keys
    cdef ByteBuffer scratch = ByteBuffer()
    cdef IndexArray ends = get_index_array(row_ends, "row_ends", stop)
    cdef Py_ssize_t i, j, offset, size, end = indptr[start], codes_end = indptr[stop]
    with nogil:
        for i in range(start, stop):
            offset, size = indptr[i], indptr[i + 1] - indptr[i]
            if size <= PADDED_ROW_SIZE and offset + PADDED_ROW_SIZE <= codes_end:
                # A constant trip count avoids a mispredicted loop exit in each row.
                for j in range(PADDED_ROW_SIZE):
                    padded_keys[j] = to_sort_key(
                        columns[codes[offset + j]] | -(j >= size)
                    )
                sort_by_rank(padded_keys, sorted_row, PADDED_ROW_SIZE)
                end += copy_unique(sorted_row, PADDED_ROW_SIZE, &indices[end])
            elif size:
                scratch.size = 0
                keys = <int32_t*>scratch.extend(2 * size * sizeof(int32_t))
                sorted_keys = keys + size
                for j in range(size):
                    keys[j] = to_sort_key(columns[codes[offset + j]])
                if size <= MAX_RANK_SORT_SIZE:
                    sort_by_rank(keys, sorted_keys, size)
                else:
                    sorted_keys = sort_by_radix(keys, sorted_keys, size, n_columns)
                end += copy_unique(sorted_keys, size, &indices[end])
            store_index(ends, i, end)


def encode_sparse_multiclass(
    cnp.ndarray[int32_t, mode="c"] codes not None,
    cnp.ndarray[int32_t, mode="c"] columns not None,
    cnp.ndarray row_ends not None,
):
    """Return the CSR indices for one code per row, and fill `row_ends`."""
    cdef Py_ssize_t i, end = 0, n_rows = codes.shape[0]
    cdef cnp.ndarray[int32_t, mode="c"] indices = np.empty(n_rows, np.int32)
    cdef IndexArray ends = get_index_array(row_ends, "row_ends", n_rows)
    cdef int32_t column
    with nogil:
        for i in range(n_rows):
            column = indices[end] = columns[codes[i]]
            end += column >= 0
            store_index(ends, i, end)
    return indices[:end]


def encode_dense(
    cnp.ndarray[int32_t, mode="c"] codes not None,
    cnp.ndarray[int64_t, mode="c"] indptr,
    cnp.ndarray[int32_t, mode="c"] columns not None,
    cnp.ndarray[uint8_t, mode="c"] value not None,
    cnp.ndarray[uint8_t, ndim=2, mode="c"] out not None,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Copy the bytes `value` to the entry of each label in `out[start:stop]`.

    With `indptr=None`, each row has exactly one code.
    """
    cdef Py_ssize_t i, j, row_start, row_end, column, itemsize = value.shape[0]
    cdef bint is_multiclass = indptr is None
    with nogil:
        for i in range(start, stop):
            row_start = i if is_multiclass else indptr[i]
            row_end = i + 1 if is_multiclass else indptr[i + 1]
            for j in range(row_start, row_end):
                column = columns[codes[j]]
                if column >= 0:
                    memcpy(&out[i, column * itemsize], &value[0], itemsize)
