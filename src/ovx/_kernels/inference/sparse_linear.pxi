# Scores of linear models whose weights are sparse.

cdef enum:
    SCATTER_CACHE_BYTES = 1 << 18  # cache budget for randomly accessed scores


cdef inline void add_sparse_product(
    CsrView x, Py_ssize_t row, CsrView w, const weight_t* weights, real* sums
) noexcept nogil:
    """Add one row of `x @ w` to `sums`, prefetching the scattered rows of `w`."""
    cdef Py_ssize_t j, first, stop = x.indptr[row + 1]
    for j in range(x.indptr[row], min(stop, x.indptr[row] + 16)):
        prefetch(w.indptr + x.indices[j])
    for j in range(x.indptr[row], stop):
        prefetch(w.indptr + x.indices[min(j + 16, stop - 1)])
        first = w.indptr[x.indices[min(j + 4, stop - 1)]]
        prefetch(w.indices + first)
        prefetch(w.indices + first + 16)
        prefetch(weights + first)
        prefetch(weights + first + 16)
        first = w.indptr[x.indices[j]]
        scatter_add(
            w.indices + first, weights + first, w.indptr[x.indices[j] + 1] - first,
            x.data[j], sums,
        )


@cython.final
cdef class SparseSparseLinearStage(Stage):
    """`input @ coefficients + intercepts`, where both matrices are sparse."""

    cdef CheckedCsrMatrix coefficients
    cdef const real[::1] intercepts

    def __init__(
        self, CsrInputStage input, CheckedCsrMatrix coefficients not None, intercepts
    ):
        self.set_input(input, True)
        self.coefficients, self.intercepts = coefficients, intercepts
        self.n_columns = coefficients.n_columns
        check_input_columns(input, "coefficients.n_rows", coefficients.n_rows)
        check_equal(
            "len(intercepts)", len(intercepts), "coefficients.n_columns", self.n_columns
        )

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        return round_up_to_lanes(self.n_columns)

    cdef Py_ssize_t get_max_tile_rows(self) noexcept:
        return SCATTER_CACHE_BYTES // (self.n_columns * <Py_ssize_t>sizeof(real))

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        return Stage.allocate(self, max_rows, self.n_columns)

    cdef int load_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        Stage.load_tile(self, start, stop)
        (<CsrInputStage>self.input).check_finite()
        cdef CsrView x = (<CsrInputStage>self.input).csr, w = self.coefficients.csr
        cdef Py_ssize_t i
        cdef real* sums
        for i in range(self.n_rows):
            sums = get_address(self.local_tile, i, 0)
            memcpy(sums, &self.intercepts[0], self.n_columns * sizeof(real))
            if sizeof(real) == 8 and self.coefficients.has_narrow_data:
                add_sparse_product(x, i, w, <const float*>w.data, sums)
            else:
                add_sparse_product(x, i, w, w.data, sums)
        return 0


cdef inline void add_scaled(
    real* sums, real factor, const real* terms, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < size by LANES:
        store(sums + i, load(sums + i) + splat(factor) * load(terms + i))


cdef class SparseWeightStage(Stage):
    """`terms @ coefficients + intercepts`, vectorized across the rows of a tile.

    The terms are the features of a dense `input`. `KernelSVMStage` replaces them with
    kernel values.
    """

    cdef CheckedCsrMatrix coefficients
    cdef const real[::1] intercepts
    cdef Py_ssize_t n_padded_rows  # row count of the current tile, with padding
    cdef Py_ssize_t stride  # row stride of `features` and `sums`
    cdef Py_ssize_t n_features
    cdef real* features  # [feature][row]
    cdef real* sums  # [model][row]
    cdef ByteBuffer feature_buffer, sum_buffer

    def __init__(
        self, InputStage input, CheckedCsrMatrix coefficients not None, intercepts
    ):
        cdef bint is_kernel_svm = type(self) is not SparseWeightStage
        self.set_input(input, is_kernel_svm)  # only KernelSVMStage reads CSR rows
        self.coefficients, self.intercepts = coefficients, intercepts
        self.n_columns, self.n_features = coefficients.n_columns, input.n_columns
        self.feature_buffer, self.sum_buffer = ByteBuffer(), ByteBuffer()
        if coefficients.has_narrow_data:
            raise_invalid("coefficients.dtype", "float32", "float64")
        check_equal(
            "len(intercepts)", len(intercepts), "coefficients.n_columns", self.n_columns
        )

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        cdef Py_ssize_t size = Stage.get_scratch_per_row(self, max_columns)
        return size + self.n_features + self.n_columns

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        cdef Py_ssize_t stride = round_up_to_lanes(max_rows)
        self.features = allocate_zeros(self.feature_buffer, self.n_features * stride)
        self.sums = allocate_scratch(self.sum_buffer, self.n_columns * stride)
        self.stride = stride
        return Stage.allocate(self, max_rows, max_columns)

    cdef int load_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t model, i
        Stage.load_tile(self, start, stop)
        self.input.read_all_columns()
        (<InputStage>self.input).check_finite()
        self.n_padded_rows = round_up_to_lanes(self.n_rows)
        for model in range(self.n_columns):
            for i from 0 <= i < self.n_padded_rows by LANES:
                store(self.get_sums(model) + i, splat(self.intercepts[model]))
        return self.add_terms()

    cdef int add_terms(self) except -1 nogil:
        cdef Py_ssize_t feature
        self.transpose_input()
        for feature in range(min(self.input.n_columns, self.coefficients.n_rows)):
            self.scatter_term(feature, self.features + feature * self.stride)
        return 0

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        transpose(
            self.get_sums(first), self.stride, count, self.n_rows, self.tile.data,
            self.tile.stride,
        )
        return 0

    @cython.final
    cdef inline real* get_sums(self, Py_ssize_t model) noexcept nogil:
        return self.sums + model * self.stride

    @cython.final
    cdef void transpose_input(self) noexcept nogil:
        transpose(
            self.input.tile.data, self.input.tile.stride, self.n_rows,
            self.input.n_columns, self.features, self.stride,
        )

    @cython.final
    cdef inline void scatter_term(
        self, Py_ssize_t term, const real* values
    ) noexcept nogil:
        """Add the `values` of `term` to each model that has a coefficient for it."""
        cdef CsrView w = self.coefficients.csr
        cdef Py_ssize_t k, i, size = self.n_padded_rows, stride = self.stride
        cdef real* sums
        cdef vec registers[12]
        if size != 12 * LANES or count_accumulators() <= 12:
            for k in range(w.indptr[term], w.indptr[term + 1]):
                add_scaled(self.get_sums(w.indices[k]), w.data[k], values, size)
            return
        for i in range(12):  # the values of a full tile fit in registers
            registers[i] = load(values + i * LANES)
        cdef real* all_sums = self.sums
        cdef vec factor
        for k in range(w.indptr[term], w.indptr[term + 1]):
            sums, factor = all_sums + w.indices[k] * stride, splat(w.data[k])
            for i in range(12):
                store(sums + i * LANES, load(sums + i * LANES) + factor * registers[i])
