# Sinks that output the columns whose score exceeds a threshold.

cdef cnp.dtype INT64 = np.dtype(np.int64)


cdef class ThresholdSink(Sink):
    """NaN raises ValueError, also in the `raw_scores` from which `scores` derives."""

    cdef const real[::1] thresholds
    cdef Stage raw_scores

    def __init__(self, Stage scores not None, Stage raw_scores=None, *, thresholds):
        self.set_inputs((scores, raw_scores))
        self.raw_scores = raw_scores
        self.set_thresholds(thresholds)

    @cython.final
    cdef int set_thresholds(self, thresholds) except -1:
        rounded_thresholds = arrays.round_down(thresholds, REAL)
        self.thresholds = pad_row(rounded_thresholds, self.scores.n_columns)
        return 0

    @cython.final
    cdef Py_ssize_t read_checked_tile(
        self, Py_ssize_t start, Py_ssize_t stop
    ) except -1 nogil:
        cdef Py_ssize_t n_rows = self.seek_tile(start, stop)
        self.scores.read_all_columns()
        check_no_nan(self.scores, n_rows)
        if self.raw_scores is not None and self.raw_scores is not self.scores:
            self.raw_scores.read_all_columns()
            check_no_nan(self.raw_scores, n_rows)
        return n_rows

    @cython.final
    cdef inline Py_ssize_t find_positive_columns(
        self, Py_ssize_t i, int32_t* columns
    ) noexcept nogil:
        """Write the columns above their threshold in row `i`, and return the count."""
        cdef const real* row = self.scores.get_row(i)
        cdef const real* thresholds = &self.thresholds[0]
        cdef Py_ssize_t j, count = 0, n_columns = self.scores.n_columns
        cdef unsigned bits
        for j from 0 <= j < n_columns by LANES:
            bits = mask_greater(load(row + j), load(thresholds + j))
            bits &= get_lane_mask(n_columns - j)
            while bits:
                columns[count] = <int32_t>(j + count_trailing_zeros(bits))
                count, bits = count + 1, bits & (bits - 1)
        return count


ctypedef fused indicator_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline void write_indicators(
    DenseIndicatorSink self, Py_ssize_t n_rows, indicator_t* out
) noexcept nogil:
    cdef Py_ssize_t i, j, n_columns = self.scores.n_columns
    cdef Tile tile = self.scores.tile
    cdef const real* thresholds = &self.thresholds[0]
    cdef const real* row
    cdef indicator_t* indicators
    cdef indicator_t one = (<indicator_t*>self.one.data)[0]
    for i in range(n_rows):
        row, indicators = get_address(tile, i, 0), out + i * n_columns
        # Full vectors are faster, and later rows overwrite the padding.
        for j in range(min(round_up_to_lanes(n_columns), (n_rows - i) * n_columns)):
            indicators[j] = one if row[j] > thresholds[j] else 0


@cython.final
cdef class DenseIndicatorSink(ThresholdSink):
    """Outputs a matrix of 0 and 1 in the numeric `dtype`."""

    cdef cnp.ndarray one  # provides the bit pattern of 1 in `dtype`
    cdef int itemsize

    def __init__(
        self, Stage scores not None, Stage raw_scores=None, *, thresholds, dtype=INT64
    ):
        ThresholdSink.__init__(self, scores, raw_scores, thresholds=thresholds)
        self.one = np.ones(1, dtype)
        self.itemsize = cnp.PyArray_ITEMSIZE(self.one)
        if self.one.descr.kind not in b"biuf" or self.itemsize > 8:
            raise_invalid("dtype", dtype, "a real number type of at most 64 bits")

    cpdef allocate_output(self, Py_ssize_t n_rows):
        return allocate_array(self.one.descr, n_rows, self.scores.n_columns)

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t n_rows = self.read_checked_tile(start, stop)
        cdef char* out = self.out + start * self.scores.n_columns * self.itemsize
        if self.itemsize == 8:
            write_indicators(self, n_rows, <uint64_t*>out)
        elif self.itemsize == 4:
            write_indicators(self, n_rows, <uint32_t*>out)
        elif self.itemsize == 2:
            write_indicators(self, n_rows, <uint16_t*>out)
        else:
            write_indicators(self, n_rows, <uint8_t*>out)
        return n_rows


cdef class SparseIndicatorSink(ThresholdSink):
    """Outputs `(counts, chunks)`, from which the caller assembles a CSR matrix.

    `counts[i + 1]` is the label count of row i. `chunks` maps the first row of each
    chunk to a tuple whose first element has the column indices.
    """

    cdef int32_t* counts
    cdef ByteBuffer columns

    cpdef allocate_output(self, Py_ssize_t n_rows):
        return np.zeros(n_rows + 1, np.int32), {}

    cdef int bind_output(self, output) except -1:
        self.counts = <int32_t*>get_output_rows(
            output[0], self.first_row + 1, self.n_bound_rows
        )
        self.columns = ByteBuffer()
        return 0

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t i, count, n_columns = self.scores.n_columns
        cdef Py_ssize_t n_rows = self.read_checked_tile(start, stop)
        cdef int32_t* columns
        for i in range(n_rows):
            columns = <int32_t*>self.columns.extend(4 * n_columns)
            count = self.update_row(i, columns, self.find_positive_columns(i, columns))
            self.columns.size -= 4 * (n_columns - count)
            self.counts[start + i] = <int32_t>count
        return n_rows

    cdef Py_ssize_t update_row(
        self, Py_ssize_t i, int32_t* columns, Py_ssize_t count
    ) except -1 nogil:
        """Modify the `columns` of row `i` in place, and return the new `count`."""
        return count

    cdef int finalize_output(self, output) except -1:
        output[1][self.first_row] = (self.columns.as_array(np.int32),)
        self.columns = None
        return 0


@cython.final
cdef class ScoredLabelSink(SparseIndicatorSink):
    """A `SparseIndicatorSink` whose chunks also have the `output_scores`.

    A row with fewer than `min_labels` positives is extended, and one with more than
    `max_labels` is truncated, both by `ranking_keys`. The labels are sorted by those
    keys if `sort_by_rank`, and otherwise by column.
    """

    cdef Stage output_scores
    cdef Py_ssize_t min_labels, max_labels
    cdef bint sort_by_rank
    cdef ByteBuffer values, heap_buffer, row_indices

    def __init__(
        self, Stage scores not None, Stage ranking_keys not None,
        Stage output_scores not None, *, thresholds, Py_ssize_t min_labels,
        Py_ssize_t max_labels, bint sort_by_rank,
    ):
        check_range("max_labels", max_labels, 0, scores.n_columns)
        check_range("min_labels", min_labels, 0, max_labels)
        self.set_inputs((scores, ranking_keys, output_scores))
        self.set_thresholds(thresholds)
        self.raw_scores = ranking_keys  # `read_checked_tile` computes and checks it
        self.output_scores, self.sort_by_rank = output_scores, sort_by_rank
        self.min_labels, self.max_labels = min_labels, max_labels
        self.heap_buffer, self.row_indices = ByteBuffer(), ByteBuffer()

    cdef int bind_output(self, output) except -1:
        self.values = ByteBuffer()
        return SparseIndicatorSink.bind_output(self, output)

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t offset = self.columns.size
        self.row_indices.size = 0
        cdef Py_ssize_t n_rows = SparseIndicatorSink.write_tile(self, start, stop)
        cdef GatherIndices indices = GatherIndices(
            <int32_t*>self.row_indices.data, <int32_t*>(self.columns.data + offset),
            self.row_indices.size // 4,
        )
        cdef Py_ssize_t n_padded = round_up_to_lanes(indices.count)
        cdef real* values = <real*>self.values.extend(n_padded * sizeof(real))
        self.output_scores.gather_scores(indices, values)
        self.values.size -= (n_padded - indices.count) * sizeof(real)
        return n_rows

    cdef Py_ssize_t update_row(
        self, Py_ssize_t i, int32_t* columns, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t j
        if not self.min_labels <= count <= self.max_labels or (
            self.sort_by_rank and count > 1
        ):
            count = self.select_labels(i, columns, count)
        cdef int32_t* rows = <int32_t*>self.row_indices.extend(4 * count)
        for j in range(count):
            rows[j] = <int32_t>i
        return count

    cdef Py_ssize_t select_labels(
        self, Py_ssize_t i, int32_t* columns, Py_ssize_t count
    ) except -1 nogil:
        cdef const real* keys = self.raw_scores.get_row(i)
        cdef const real* scores = self.scores.get_row(i)
        cdef Py_ssize_t j, column
        cdef Py_ssize_t n_selected = min(max(count, self.min_labels), self.max_labels)
        cdef HeapEntry* entries = <HeapEntry*>self.heap_buffer.get_scratch(
            (n_selected + self.min_labels) * sizeof(HeapEntry)
        )
        cdef HeapEntry* top_entries = entries + n_selected
        for j in range(min(count, n_selected)):
            entries[j] = HeapEntry(keys[columns[j]], columns[j])
        if count < n_selected:  # the top `min_labels` include enough negatives
            select_top_k(keys, self.scores.n_columns, n_selected, top_entries)
            for j in range(n_selected):
                column = top_entries[j].index
                if count < n_selected and not scores[column] > self.thresholds[column]:
                    entries[count] = top_entries[j]
                    count += 1
        elif count > n_selected > 0:
            make_heap(entries, n_selected)
            for j in range(n_selected, count):
                column = columns[j]
                if keys[column] > entries[0].key:
                    sift_down(entries, n_selected, 0, HeapEntry(keys[column], column))
        if not self.sort_by_rank:
            for j in range(n_selected):
                entries[j].key = 0  # ties are sorted by column
        sort_descending(entries, n_selected)
        for j in range(n_selected):
            columns[j] = entries[j].index
        return n_selected

    cdef int finalize_output(self, output) except -1:
        values = self.values.as_array(REAL).astype(self.get_score_dtype(), copy=False)
        output[1][self.first_row] = self.columns.as_array(np.int32), values
        self.columns = self.values = None
        return 0
