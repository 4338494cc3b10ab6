# Sinks that select the highest-scoring columns of each row. Ties go to the lower index.

cdef enum:
    # In longer rows, one pass with a heap is faster than one argmax pass for each rank.
    MAX_RESCANNED_VECTORS = 128


cdef inline void push_candidates(
    const real* row, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t k, HeapEntry* heap
) noexcept nogil:
    """Push up to four vectors of columns to a heap that began with the first `k`."""
    cdef Py_ssize_t j, column
    cdef uint64_t bits = 0
    for j from 0 <= j < stop - first by LANES:
        bits |= <uint64_t>mask_greater(load(row + first + j), splat(heap[0].key)) << j
    while bits:
        column, bits = first + count_trailing_zeros(bits), bits & (bits - 1)
        if k <= column < stop and row[column] > heap[0].key:
            sift_down(heap, k, 0, HeapEntry(row[column], <int32_t>column))


cdef int select_top_k(
    const real* row, Py_ssize_t n_columns, Py_ssize_t k, HeapEntry* out
) except -1 nogil:
    """Write the `k` highest entries of `row` in descending order. NaN raises."""
    cdef Py_ssize_t i, j, first = k // LANES * LANES, last = n_columns - 4 * LANES
    cdef vec x[4]
    cdef vec squares = splat(0)  # NaN only if a score is NaN
    for j in range(k):
        out[j] = HeapEntry(row[j], <int32_t>j)
        squares = squares + splat(row[j] * row[j])
    make_heap(out, k)
    while first <= last:  # few scores enter the heap, so four vectors share one test
        for i in range(4):
            x[i] = load(row + first + i * LANES)
        squares = squares + (x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3])
        x[0] = vec_max(vec_max(x[0], x[1]), vec_max(x[2], x[3]))
        if mask_greater(x[0], splat(out[0].key)):
            push_candidates(row, first, first + 4 * LANES, k, out)
        first += 4 * LANES
    for j from first <= j < n_columns by LANES:
        x[0] = mask_tail(load(row + j), n_columns - j, 0)
        squares = squares + x[0] * x[0]
    if has_nan(squares):
        return raise_nan_score()
    push_candidates(row, first, n_columns, k, out)
    sort_descending(out, k)
    return 0


@cython.final
cdef class ArgMaxSink(LabelSink):
    """Outputs the label of the maximum score of each row.

    NaN raises ValueError, also in the `raw_scores` from which `scores` was derived.
    """

    cdef Stage raw_scores

    def __init__(self, Stage scores not None, Stage raw_scores=None, *, labels):
        self.set_inputs((scores, raw_scores))
        self.set_labels(labels, scores.n_columns, 1)
        self.raw_scores = raw_scores

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t n_rows = self.read_tile(start, stop)
        if self.raw_scores is not None:
            check_no_nan(self.raw_scores, n_rows)
        find_argmax(self.scores.tile, n_rows, self.n_labels, self.selected + start)
        return n_rows


@cython.final
cdef class GroupedArgMaxSink(LabelSink):
    """Outputs the label of the maximum score in each group of columns of each row."""

    cdef const Py_ssize_t[::1] group_sizes

    def __init__(self, Stage scores not None, *, labels, group_sizes):
        self.set_inputs((scores,))
        self.set_labels(labels, scores.n_columns, len(group_sizes))
        self.group_sizes = arrays.validate_group_sizes(group_sizes, scores.n_columns)

    cpdef allocate_output(self, Py_ssize_t n_rows):
        return allocate_array(self.labels.descr, n_rows, self.k)

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t i, group, size, column = 0, n_groups = self.k
        cdef Py_ssize_t n_rows = self.read_tile(start, stop)
        cdef Py_ssize_t* indices = self.selected + start * n_groups
        cdef Py_ssize_t argmax[TILE_ROWS]
        cdef Tile tile = self.scores.tile
        for group in range(n_groups):
            size = self.group_sizes[group]
            find_argmax(slice_tile(tile, 0, column), n_rows, size, argmax)
            for i in range(n_rows):
                indices[i * n_groups + group] = column + argmax[i]
            column += size
        return n_rows


@cython.final
cdef class TopKSink(LabelSink):
    """Outputs the labels and `output_scores` of the `k` highest `ranking_keys`."""

    cdef Stage output_scores
    cdef ByteBuffer scratch_buffer

    def __init__(
        self, Stage ranking_keys not None, Stage output_scores not None, *, labels, k
    ):
        self.set_inputs((ranking_keys, output_scores))
        self.set_labels(labels, ranking_keys.n_columns, k)
        self.output_scores, self.scratch_buffer = output_scores, ByteBuffer()

    cpdef allocate_output(self, Py_ssize_t n_rows):
        return (
            allocate_array(self.labels.descr, n_rows, self.k),
            allocate_array(self.get_score_dtype(), n_rows, self.k),
        )

    cdef int bind_output(self, output) except -1:
        Sink.bind_output(self, output[1])
        return LabelSink.bind_output(self, output[0])

    cdef int finalize_output(self, output) except -1:
        return LabelSink.finalize_output(self, output[0])

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t i, n_rows = self.seek_tile(start, stop), k = self.k
        # The rows of a batch stay in cache for all `k` passes.
        cdef Py_ssize_t batch_rows = TILE_ROWS if self.n_labels <= 64 else LANES
        cdef Py_ssize_t* indices = self.selected + start * k
        self.scores.read_all_columns()
        if count_vectors(self.n_labels) > MAX_RESCANNED_VECTORS:
            self.select_by_heap(n_rows, indices)
        else:
            for i from 0 <= i < n_rows by batch_rows:
                self.select_by_argmax(i, min(batch_rows, n_rows - i), indices + i * k)
        self.write_scores(n_rows, indices, start * k)
        return n_rows

    cdef int write_scores(
        self, Py_ssize_t n_rows, const Py_ssize_t* selected, Py_ssize_t offset
    ) except -1 nogil:
        """Write the scores of the `selected` columns, starting at `offset`."""
        cdef Py_ssize_t i, j, count = n_rows * self.k
        cdef Py_ssize_t n_padded = round_up_to_lanes(count)
        cdef real* values = allocate_scratch(self.scratch_buffer, n_padded + 2 * count)
        cdef int32_t* rows = <int32_t*>(values + n_padded)
        cdef int32_t* columns = rows + count
        for i in range(n_rows):
            for j in range(i * self.k, (i + 1) * self.k):
                rows[j], columns[j] = <int32_t>i, <int32_t>selected[j]
        self.output_scores.gather_scores(GatherIndices(rows, columns, count), values)
        for j in range(count):
            if values[j] != values[j]:
                raise_nan_score()
            if self.output_float32:
                (<float*>self.out)[offset + j] = <float>values[j]
            else:
                (<double*>self.out)[offset + j] = values[j]
        return 0

    cdef int select_by_heap(
        self, Py_ssize_t n_rows, Py_ssize_t* selected
    ) except -1 nogil:
        cdef Py_ssize_t i, rank, k = self.k
        cdef HeapEntry* top_entries = <HeapEntry*>self.scratch_buffer.get_scratch(
            k * sizeof(HeapEntry)
        )
        for i in range(n_rows):
            select_top_k(self.scores.get_row(i), self.n_labels, k, top_entries)
            for rank in range(k):
                selected[i * k + rank] = top_entries[rank].index
        return 0

    cdef int select_by_argmax(
        self, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t* selected
    ) except -1 nogil:
        cdef Py_ssize_t argmax[TILE_ROWS]
        cdef Py_ssize_t i, j, rank, k = self.k
        cdef Tile keys = slice_tile(self.scores.tile, first, 0), key_copy = keys
        key_copy.data = allocate_scratch(self.scratch_buffer, n_rows * keys.stride)
        # -inf marks a selected column, so the keys are clipped to finite values.
        for j from 0 <= j < (n_rows - 1) * keys.stride + self.n_labels by LANES:
            store(key_copy.data + j, vec_max(splat_lowest(), load(keys.data + j)))
        for rank in range(k):
            find_argmax(key_copy, n_rows, self.n_labels, argmax)
            for i in range(n_rows):
                selected[i * k + rank] = argmax[i]
                get_address(key_copy, i, argmax[i])[0] = -INFINITY
        return 0
