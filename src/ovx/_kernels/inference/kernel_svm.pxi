# Decision values of kernel SVMs.
#
# The models share their support vectors, so each distinct vector is compared with each
# row once. Where the expansion |x|^2 + |v|^2 - 2 x.v would lose precision by
# cancellation, squared distances are computed from differences.

from libc.stdlib cimport qsort

cdef enum:
    SUPPORT_BLOCK_SIZE = 24  # support vectors whose products are computed together

cdef enum:
    POLYNOMIAL_KERNEL
    RBF_KERNEL
    SIGMOID_KERNEL

cdef struct SparseEntry:
    int32_t column
    real value


cdef int compare_entry_columns(const void* a, const void* b) noexcept nogil:
    return (<const SparseEntry*>a).column - (<const SparseEntry*>b).column


cdef real compute_squared_norm(SparseEntry* entries, Py_ssize_t count) noexcept nogil:
    """Entries with the same column are summed first. This may reorder `entries`."""
    cdef Py_ssize_t i
    cdef real value = 0, total = 0
    for i in range(1, count):
        if entries[i].column < entries[i - 1].column:
            qsort(entries, count, sizeof(SparseEntry), compare_entry_columns)
            break
    for i in range(count):
        value += entries[i].value
        if i + 1 == count or entries[i + 1].column != entries[i].column:
            total, value = total + value * value, 0
    return total


cdef inline void add_squares(
    real* sums, const real* terms, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < size by LANES:
        store(sums + i, load(sums + i) + load(terms + i) * load(terms + i))


@cython.final
cdef class SupportVectors:
    """The distinct support `vectors` of several models, and their kernel function.

    `gammas` has one value for each model. If `squared_norms` is None, RBF distances are
    computed from differences. With `columns`, `vectors` holds only those ascending
    columns of a sparse input.
    """

    cdef const real[:, ::1] dense
    cdef CheckedCsrMatrix sparse
    cdef const real[::1] squared_norms, gammas
    cdef const int32_t[::1] columns
    cdef Py_ssize_t n_vectors, n_features
    cdef int kernel, degree
    cdef real coef0
    cdef bint is_sparse, is_compacted, uses_differences, has_shared_gamma

    def __init__(
        self, vectors, squared_norms, str kernel, gammas, real coef0, int degree,
        columns=None,
    ):
        kernel_names = "poly", "rbf", "sigmoid"
        if kernel not in kernel_names:
            raise_invalid("kernel", kernel, "'poly', 'rbf' or 'sigmoid'")
        self.kernel, self.coef0, self.degree = kernel_names.index(kernel), coef0, degree
        self.n_vectors, self.n_features = vectors.shape
        self.is_sparse = not cnp.PyArray_Check(vectors)
        if self.is_sparse:
            self.sparse = CheckedCsrMatrix(vectors)
        else:
            self.dense = vectors
        self.squared_norms, self.gammas, self.columns = squared_norms, gammas, columns
        self.has_shared_gamma = np.ptp(gammas) == 0
        self.is_compacted = columns is not None
        self.uses_differences = self.kernel == RBF_KERNEL and squared_norms is None
        if self.is_sparse and self.uses_differences:
            raise_invalid("squared_norms", None, "an array if `vectors` is sparse")
        if squared_norms is not None:
            check_equal(
                "len(squared_norms)", len(squared_norms), "n_vectors", self.n_vectors
            )
        if self.is_compacted:
            check_equal(
                "len(columns)", len(columns), "n_features", max(1, self.n_features)
            )

    cdef inline Py_ssize_t find_feature(self, int32_t column) noexcept nogil:
        """Return the index of an input `column` in the vectors, or -1 if omitted."""
        if not self.is_compacted:
            return column
        cdef Py_ssize_t half, index = 0, size = self.n_features
        while size > 1:
            half = size >> 1
            index += half * (self.columns[index + half] <= column)
            size -= half
        return index if self.columns[index] == column else -1

    cdef inline void apply_kernel(
        self, const real* inputs, real gamma, real* out, Py_ssize_t size
    ) noexcept nogil:
        """Write the kernel value of each inner product or squared distance."""
        cdef Py_ssize_t i, j
        cdef int exponent
        cdef vec x, value
        if self.kernel == RBF_KERNEL:
            # Unrolled by four to overlap the long dependency chains.
            for i from 0 <= i <= size - 4 * LANES by 4 * LANES:
                for j in range(4):
                    x = splat(-gamma) * load(inputs + i + j * LANES)
                    store(out + i + j * LANES, exp_nonpositive(x))
            for i from size // (4 * LANES) * 4 * LANES <= i < size by LANES:
                store(out + i, exp_nonpositive(splat(-gamma) * load(inputs + i)))
            return
        for i from 0 <= i < size by LANES:
            x = splat(gamma) * load(inputs + i) + splat(self.coef0)
            if self.kernel == SIGMOID_KERNEL:
                value = splat(2) * vec_sigmoid(x + x) - splat(1)
            else:
                value, exponent = splat(1), self.degree
                while exponent > 0:
                    if exponent & 1:
                        value = value * x
                    x, exponent = x * x, exponent >> 1
            store(out + i, value)


@cython.final
cdef class KernelSVMStage(SparseWeightStage):
    """`kernel(input, support_vectors) @ coefficients + intercepts`."""

    cdef SupportVectors support
    cdef ByteBuffer block_buffer, feature_index_buffer, omitted_buffer

    def __init__(
        self, InputStage input, CheckedCsrMatrix coefficients, intercepts,
        SupportVectors support_vectors not None,
    ):
        SparseWeightStage.__init__(self, input, coefficients, intercepts)
        self.support, self.n_features = support_vectors, support_vectors.n_features
        self.block_buffer, self.omitted_buffer = ByteBuffer(), ByteBuffer()
        self.feature_index_buffer = ByteBuffer()
        check_equal(
            "support_vectors.n_vectors", support_vectors.n_vectors,
            "coefficients.n_rows", coefficients.n_rows,
        )
        check_equal(
            "len(support_vectors.gammas)", support_vectors.gammas.shape[0],
            "coefficients.n_columns", self.n_columns,
        )
        if not support_vectors.is_compacted:
            check_input_columns(input, "support_vectors.n_features", self.n_features)
        elif not input.is_sparse:
            raise_invalid("input", input, "sparse if `support_vectors` has `columns`")

    cdef int add_terms(self) except -1 nogil:
        cdef Py_ssize_t first, k, count, stride = self.stride
        cdef real* zeros = allocate_zeros(
            self.block_buffer, (SUPPORT_BLOCK_SIZE + 3) * stride
        )
        cdef real* row_norms = zeros + stride  # squared L2 norms
        cdef real* values = row_norms + stride
        cdef Tile block = Tile(values + stride, stride)
        cdef const int32_t* feature_indices = NULL
        if self.input.is_sparse:
            feature_indices = self.scatter_input(row_norms)
        else:
            self.transpose_input()
            for k in range(self.input.n_columns):
                add_squares(row_norms, self.features + k * stride, self.n_padded_rows)
        for first from 0 <= first < self.support.n_vectors by SUPPORT_BLOCK_SIZE:
            count = min(SUPPORT_BLOCK_SIZE, self.support.n_vectors - first)
            self.compute_block(first, count, zeros, row_norms, block)
            for k in range(count):
                self.add_kernel_term(first + k, get_address(block, k, 0), values)
        if self.input.is_sparse:
            self.clear_features(feature_indices)
        return 0

    cdef const int32_t* scatter_input(self, real* row_norms) except NULL nogil:
        """Return the index in `features` of each stored value, or -1 if omitted."""
        cdef CsrView x = (<CsrInputStage>self.input).csr
        cdef Py_ssize_t i, k, n_omitted, n_stored = x.indptr[self.n_rows]
        cdef int32_t* indices = <int32_t*>self.feature_index_buffer.get_scratch(
            n_stored * sizeof(int32_t)
        )
        cdef SparseEntry* entries = <SparseEntry*>self.omitted_buffer.get_scratch(
            n_stored * sizeof(SparseEntry)
        )
        for k in range(n_stored):
            indices[k] = <int32_t>self.support.find_feature(x.indices[k])
        for i in range(self.n_rows):
            n_omitted = 0
            for k in range(x.indptr[i], x.indptr[i + 1]):
                if indices[k] >= 0:
                    self.features[indices[k] * self.stride + i] += x.data[k]
                else:
                    entries[n_omitted] = SparseEntry(x.indices[k], x.data[k])
                    n_omitted += 1
            row_norms[i] = compute_squared_norm(entries, n_omitted)
            for k in range(x.indptr[i], x.indptr[i + 1]):  # indices may be duplicated
                if indices[k] >= 0:
                    row_norms[i] += (
                        self.features[indices[k] * self.stride + i] * x.data[k]
                    )
        return indices

    cdef void clear_features(self, const int32_t* indices) noexcept nogil:
        cdef CsrView x = (<CsrInputStage>self.input).csr
        cdef Py_ssize_t i, k
        for i in range(self.n_rows):
            for k in range(x.indptr[i], x.indptr[i + 1]):
                if indices[k] >= 0:
                    self.features[indices[k] * self.stride + i] = 0

    cdef void compute_block(
        self, Py_ssize_t first, Py_ssize_t count, real* zeros, real* row_norms,
        Tile block,
    ) noexcept nogil:
        """Fill `block` with inner products or, for RBF, with squared distances."""
        cdef Py_ssize_t i, k, depth = self.n_features, size = self.n_padded_rows
        cdef const real* x = self.features
        cdef Tile vectors
        cdef CsrView sparse_vectors
        cdef real* row
        cdef vec norm_sum, vector_norm
        if self.support.is_sparse:
            sparse_vectors = self.support.sparse.csr
            sparse_vectors.indptr += first
            spmm(sparse_vectors, x, self.stride, depth, zeros, block, count, size)
        else:
            vectors = Tile(<real*>&self.support.dense[first, 0], depth)
            if self.support.uses_differences:
                compute_squared_distances(
                    vectors, x, self.stride, depth, block, count, size
                )
                return
            gemm(vectors, x, self.stride, depth, Tile(zeros, 0), block, count, size)
        if self.support.kernel == RBF_KERNEL:
            for k in range(count):
                row = get_address(block, k, 0)
                vector_norm = splat(self.support.squared_norms[first + k])
                for i from 0 <= i < size by LANES:
                    norm_sum = load(row_norms + i) + vector_norm
                    store(
                        row + i, vec_max(splat(0), norm_sum - splat(2) * load(row + i))
                    )

    cdef void add_kernel_term(
        self, Py_ssize_t term, const real* inputs, real* values
    ) noexcept nogil:
        cdef CsrView w = self.coefficients.csr
        cdef Py_ssize_t k, model, size = self.n_padded_rows
        if self.support.has_shared_gamma:
            self.support.apply_kernel(inputs, self.support.gammas[0], values, size)
            self.scatter_term(term, values)
            return
        for k in range(w.indptr[term], w.indptr[term + 1]):
            model = w.indices[k]
            self.support.apply_kernel(inputs, self.support.gammas[model], values, size)
            add_scaled(self.get_sums(model), w.data[k], values, size)
