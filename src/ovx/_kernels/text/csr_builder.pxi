# Accumulation of the term counts of one row, TF-IDF weighting, and CSR output.

cdef enum:
    TF_TABLE_SIZE = 1024

# Lookup tables of the sublinear term frequency, `1 + log(count)`.
cdef double[TF_TABLE_SIZE] SUBLINEAR_TF64 = [0, *(1 + np.log(range(1, TF_TABLE_SIZE)))]
cdef float[TF_TABLE_SIZE] SUBLINEAR_TF32 = [
    0, *(1 + np.log(np.arange(1, TF_TABLE_SIZE, dtype=np.float32)))
]


cdef float compute_sublinear_float32(uint32_t count) except -1 with gil:
    """NumPy's float32 logarithm differs from the C library's in the last bit."""
    return np.float32(1) + np.log(np.float32(count))


cdef int pad_with_zeros(ByteBuffer buffer, Py_ssize_t min_size) except -1 nogil:
    cdef Py_ssize_t n_missing = min_size - buffer.size
    if n_missing > 0:
        memset(buffer.extend(n_missing), 0, n_missing)
    return 0


@cython.final
cdef class SparseAccumulator:
    """The dense `counts` of one row, and its nonzero `columns`.

    `CsrBuilder.write_row` resets it.
    """

    cdef Py_ssize_t n_columns, n_nonzero
    cdef uint32_t* counts
    cdef int32_t* columns
    cdef ByteBuffer count_buffer, column_buffer, bitmap, summary_bitmap

    def __cinit__(self):
        self.count_buffer, self.column_buffer = ByteBuffer(), ByteBuffer()
        self.bitmap, self.summary_bitmap = ByteBuffer(), ByteBuffer()

    cdef int resize(self, Py_ssize_t n_columns) except -1 nogil:
        pad_with_zeros(self.count_buffer, 4 * n_columns)
        if 4 * n_columns + 4 > self.column_buffer.capacity:
            self.column_buffer.reserve(8 * n_columns + 4)
        self.counts = <uint32_t*>self.count_buffer.data
        self.columns, self.n_columns = <int32_t*>self.column_buffer.data, n_columns
        return 0

    cdef inline void add(self, int32_t column, uint32_t count) noexcept nogil:
        self.columns[self.n_nonzero] = column
        self.n_nonzero += self.counts[column] == 0
        self.counts[column] += count

    cdef int sort_columns(self) except -1 nogil:
        """Sort with a two-level bitmap: `summary` marks nonzero words of `bitmap`."""
        cdef Py_ssize_t i, word_index, n_sorted = 0
        cdef Py_ssize_t n_summary_words = (self.n_columns >> 12) + 1
        pad_with_zeros(self.bitmap, 8 * 64 * n_summary_words)
        pad_with_zeros(self.summary_bitmap, 8 * n_summary_words)
        cdef uint64_t* bitmap = <uint64_t*>self.bitmap.data
        cdef uint64_t* summary = <uint64_t*>self.summary_bitmap.data
        cdef int32_t* columns = self.columns
        cdef uint64_t summary_word, word
        for i in range(self.n_nonzero):
            bitmap[columns[i] >> 6] |= 1ULL << (columns[i] & 63)
            summary[columns[i] >> 12] |= 1ULL << (columns[i] >> 6 & 63)
        for i in range(n_summary_words):
            summary_word, summary[i] = summary[i], 0
            while summary_word:
                word_index = 64 * i + count_trailing_zeros(summary_word)
                summary_word &= summary_word - 1
                word, bitmap[word_index] = bitmap[word_index], 0
                while word:
                    columns[n_sorted] = 64 * word_index + count_trailing_zeros(word)
                    n_sorted, word = n_sorted + 1, word & (word - 1)
        return 0


@cython.final
cdef class TfidfWeighting:
    """Converts the counts of a row to weights, which are multiplied by `factor`.

    `norm` is 1 for L1, 2 for L2, or 0 for no normalization. With `is_float32`, weights
    are rounded to float32 even if the output is float64.
    """

    cdef bint binary, sublinear, is_float32
    cdef object idf_array
    cdef const double* idf  # NULL without IDF weighting
    cdef int norm
    cdef double factor

    def __init__(
        self,
        bint binary=False,
        bint sublinear=False,
        cnp.ndarray[double, mode="c"] idf=None,
        int norm=0,
        double factor=1,
        bint is_float32=False,
    ):
        self.binary, self.sublinear, self.is_float32 = binary, sublinear, is_float32
        self.norm, self.factor, self.idf_array = norm, factor, idf
        self.idf = NULL if idf is None else <double*>idf.data

    cdef int check_term_count(self, Py_ssize_t n_terms) except -1:
        if self.idf_array is not None and (n_weights := len(self.idf_array)) != n_terms:
            raise ValueError(
                f"The vocabulary has {n_terms} terms, but idf_ has {n_weights}."
            )
        return 0

    cdef inline double compute_weights(
        self, SparseAccumulator row, double* out, bint is_float32
    ) except? -1 nogil:
        """Write the weights of `row` to `out`, and reset its counts.

        Return a factor that the caller must still apply, or NaN if the norm is not
        finite. With `is_float32`, each step rounds to float32 as in scikit-learn: a
        tree threshold can equal a training value, so the last bit affects predictions.
        """
        cdef Py_ssize_t i
        cdef uint32_t count
        cdef int32_t column
        cdef double weight, absolute_sum = 0, squared_sum = 0
        for i in range(row.n_nonzero):
            column = row.columns[i]
            count, row.counts[column] = row.counts[column], 0
            weight = 1 if self.binary else count
            if self.sublinear and not self.binary:
                if count >= TF_TABLE_SIZE and is_float32:
                    weight = compute_sublinear_float32(count)
                elif count >= TF_TABLE_SIZE:
                    weight = 1 + log(count)
                elif is_float32:
                    weight = SUBLINEAR_TF32[count]
                else:
                    weight = SUBLINEAR_TF64[count]
            if self.idf != NULL:
                weight *= self.idf[column]
            out[i] = weight = <float>weight if is_float32 else weight
            absolute_sum += fabs(weight)
            squared_sum += <float>(weight * weight) if is_float32 else weight * weight
        if self.norm and not isfinite(absolute_sum):
            return NAN
        cdef double divisor = absolute_sum if self.norm == 1 else sqrt(squared_sum)
        divisor = divisor if self.norm and divisor else 1
        if not is_float32:
            return self.factor / divisor
        cdef float factor = <float>self.factor
        for i in range(row.n_nonzero):
            out[i] = <float>(out[i] / divisor) * factor
        return 1


ctypedef fused value_t:
    float
    double
    int64_t


cdef inline void store_scaled(
    const double* weights, double factor, Py_ssize_t size, value_t* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        out[i] = <value_t>(weights[i] * factor)


@cython.final
cdef class CsrBuilder:
    """Builds a float32, float64 or int64 CSR matrix, row by row."""

    cdef ByteBuffer data, indices, indptr, weight_buffer
    cdef object dtype
    cdef bint sort_indices, is_float
    cdef int itemsize

    def __cinit__(self, dtype, bint sort_indices):
        self.data, self.indices = ByteBuffer(), ByteBuffer()
        self.indptr, self.weight_buffer = ByteBuffer(), ByteBuffer()
        self.dtype, self.sort_indices = dtype, sort_indices
        self.itemsize, self.is_float = dtype.itemsize, dtype.kind == "f"
        if self.itemsize != 8 and not (self.is_float and self.itemsize == 4):
            raise TypeError(f"dtype={dtype} must be float32, float64 or int64.")
        self.indptr.append_int64(0)

    cdef int write_row(
        self, SparseAccumulator row, TfidfWeighting weighting, int32_t column_offset
    ) except -1 nogil:
        """Append `row` to the current row at `column_offset`, and reset `row`."""
        cdef Py_ssize_t i, size = row.n_nonzero
        cdef double* weights = <double*>self.weight_buffer.get_scratch(8 * size)
        cdef int32_t* indices = <int32_t*>self.indices.extend(4 * size)
        cdef char* out = self.data.extend(self.itemsize * size)
        if self.sort_indices and size > 1:
            row.sort_columns()
        cdef double factor = (  # constant arguments specialize the inlined loops
            weighting.compute_weights(row, weights, True)
            if self.itemsize == 4 or weighting.is_float32
            else weighting.compute_weights(row, weights, False)
        )
        if isnan(factor):
            raise InvalidDocumentError("the idf_ of a term is infinity or NaN")
        for i in range(size):
            indices[i] = row.columns[i] + column_offset
        row.n_nonzero = 0
        if not self.is_float:
            store_scaled(weights, factor, size, <int64_t*>out)
        elif self.itemsize == 4:
            store_scaled(weights, factor, size, <float*>out)
        else:
            store_scaled(weights, factor, size, <double*>out)
        return 0

    cdef inline int finalize_row(self) except -1 nogil:
        return self.indptr.append_int64(self.indices.size // 4)

    cdef inline Py_ssize_t get_row_count(self) noexcept:
        return self.indptr.size // 8 - 1

    cdef RawCsr build_matrix(self, Py_ssize_t n_columns):
        cdef RawCsr matrix = RawCsr()
        matrix.data = self.data.as_array(self.dtype)
        matrix.indices = self.indices.as_array(np.int32)
        matrix.indptr = self.indptr.as_array(np.int64)
        matrix.shape = self.get_row_count(), n_columns
        return matrix


def remap_columns(
    RawCsr counts not None,
    cnp.ndarray[int32_t, mode="c"] columns not None,
    SparseAccumulator row not None,
    Py_ssize_t n_columns,
    dtype,
):
    """Return `counts` with column i moved to `columns[i]`, or dropped if that is -1.

    The result has sorted indices. `row` is reusable scratch memory.
    """
    cdef cnp.ndarray[int64_t, mode="c"] data = counts.data, indptr = counts.indptr
    cdef cnp.ndarray[int32_t, mode="c"] codes = counts.indices
    cdef CsrBuilder builder = CsrBuilder(dtype, True)
    cdef TfidfWeighting identity = TfidfWeighting()
    cdef Py_ssize_t i, j, n_rows = indptr.shape[0] - 1
    cdef int32_t column
    row.resize(n_columns)
    with nogil:
        for i in range(n_rows):
            for j in range(indptr[i], indptr[i + 1]):
                column = columns[codes[j]]
                if 0 <= column < n_columns:
                    row.add(column, <uint32_t>data[j])
            builder.write_row(row, identity, 0)
            builder.finalize_row()
    return builder.build_matrix(n_columns)
