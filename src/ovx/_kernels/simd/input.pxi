# Input stages, which convert the caller's rows from any dtype and memory layout one
# tile at a time.

cdef enum:
    MAX_TILE_NONZEROS = 1 << 16  # a CSR tile ends at the row that exceeds this count


cdef inline void binarize(real* values, Py_ssize_t size, real threshold) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        values[i] = values[i] > threshold


cdef class InputStage(Stage):
    """The features of a model, after an optional `scaling`.

    With a `threshold`, each scaled value becomes 1 if `value > threshold`, else 0.
    """

    cdef TypedPointer values
    cdef object owner  # keeps the bound arrays alive
    cdef Py_ssize_t n_bound_rows
    cdef Py_ssize_t n_zero_copy_readers  # readers that neither read padding nor write
    cdef ScalingProgram scaling
    cdef real threshold
    cdef const real[::1] center
    cdef bint has_threshold, has_center, require_finite
    cdef bint has_transform  # scaling, a threshold or a center changes the values

    def __init__(
        self, Py_ssize_t n_columns, threshold=None, ScalingProgram scaling=None
    ):
        self.configure(n_columns, threshold, scaling, None)

    @cython.final
    cdef int configure(
        self, Py_ssize_t n_columns, threshold, ScalingProgram scaling, center
    ) except -1:
        if n_columns <= 0:
            raise_invalid("n_columns", n_columns, "positive")
        self.n_columns, self.scaling = n_columns, scaling
        self.has_threshold = self.require_finite = threshold is not None
        self.threshold = threshold if self.has_threshold else 0
        self.has_center = center is not None
        self.has_transform = (
            self.has_threshold or self.has_center or scaling is not None
        )
        if scaling is not None:
            check_equal(
                "scaling.n_columns", scaling.operands.shape[1], "n_columns", n_columns
            )
        if self.has_center:
            self.center = center
            check_equal("len(center)", self.center.shape[0], "n_columns", n_columns)
        return 0

    cpdef bind(self, rows):
        """Use `rows` as the input until the next `bind` or `release`."""
        raise TypeError(f"{type(self).__name__} cannot be bound to rows.")

    cpdef void release(self) noexcept:
        """Drop the reference to the bound rows."""
        self.owner, self.n_bound_rows = None, 0

    @property
    def is_float32(self):
        """Whether the bound rows are float32."""
        return self.values.dtype_kind == b"f" and self.values.itemsize == 4

    cdef int check_finite(self) except -1 nogil:
        """Raise ValueError if the current tile contains NaN or infinity."""
        cdef Py_ssize_t i
        for i in range(self.n_rows):
            check_all_finite(self.get_row(i), self.n_tile_columns)
        return 0

    cdef StridedPointer get_prefetch_source(self) noexcept nogil:
        """Return the memory that a reader should prefetch while it uses this tile."""
        return to_strided(self.tile)

    @cython.final
    cdef int select_rows(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        check_range("stop", stop, start, self.n_bound_rows)
        self.n_rows = min(stop - start, self.max_rows)
        return 0

    @cython.final
    cdef int transform_tile(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        """Scale, check, and then binarize or center a dense `tile` in place."""
        cdef Py_ssize_t i, j
        cdef real* row
        if self.scaling is not None:
            for i in range(self.n_rows):
                self.scaling.apply(self.get_row(i), NULL, count)
        if self.require_finite:
            for i in range(self.n_rows):
                check_all_finite(self.get_row(i), count)
        if self.has_threshold or self.has_center:
            for i in range(self.n_rows):
                row = self.get_row(i)
                if self.has_threshold:
                    binarize(row, count, self.threshold)
                else:
                    for j in range(count):
                        row[j] -= self.center[first + j]
        return 0


cdef struct ColumnView:
    TypedPointer values
    Py_ssize_t stride  # in bytes


@cython.final
cdef class DenseInputStage(InputStage):
    """The rows of a 2-D array of any strides and numeric dtype, minus `center`.

    It can also be bound to a `ColumnarSlice`, whose columns are separate arrays.

    `require_finite` rejects NaN and infinity. It is meant for a user's scores, which
    may be passed on without a copy, so no reader may write to the tile.
    """

    cdef Py_ssize_t row_stride, column_stride  # in bytes
    cdef Py_ssize_t max_copied_rows  # row limit of a copied tile; 0 for no limit
    cdef bint is_checked_in_place
    cdef ColumnView* column_views  # NULL unless the columns are separate arrays
    cdef ByteBuffer column_view_buffer

    def __init__(
        self, Py_ssize_t n_columns, threshold=None, ScalingProgram scaling=None,
        center=None, bint require_finite=False,
    ):
        self.configure(n_columns, threshold, scaling, center)
        self.require_finite |= require_finite
        self.column_view_buffer = ByteBuffer()

    cpdef bind(self, rows):
        self.column_views = NULL
        if not cnp.PyArray_Check(rows):
            return self.bind_columns(rows.columns, rows.start, rows.stop)
        cdef cnp.ndarray X = <cnp.ndarray>rows
        check_ndim("X.ndim", X, 2)
        check_equal("X.shape[1]", X.shape[1], "n_columns", self.n_columns)
        self.values = get_typed_pointer("X", X)
        self.owner, self.n_bound_rows = X, X.shape[0]
        self.row_stride, self.column_stride = X.strides[0], X.strides[1]

    cdef bind_columns(self, tuple columns, Py_ssize_t start, Py_ssize_t stop):
        cdef ColumnView* views = <ColumnView*>self.column_view_buffer.get_scratch(
            self.n_columns * sizeof(ColumnView)
        )
        cdef cnp.ndarray column
        cdef Py_ssize_t j
        self.release()
        check_equal("len(columns)", len(columns), "n_columns", self.n_columns)
        check_range("start", start, 0, stop)
        for j in range(self.n_columns):
            column = <cnp.ndarray?>columns[j]
            check_ndim("column.ndim", column, 1)
            check_range("stop", stop, start, column.shape[0])
            views[j].values = get_typed_pointer("column", column)
            views[j].values.data += start * column.strides[0]
            views[j].stride = column.strides[0]
        self.column_views, self.owner, self.n_bound_rows = views, columns, stop - start
        self.values = TypedPointer(NULL, 0, 1)  # neither `real` nor row-major
        self.row_stride = self.column_stride = 0

    cdef inline ColumnView get_column(self, Py_ssize_t j) noexcept nogil:
        if self.column_views != NULL:
            return self.column_views[j]
        cdef ColumnView column = ColumnView(self.values, self.row_stride)
        column.values.data += j * self.column_stride
        return column

    cdef int load_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        if self.max_copied_rows and self.is_row_major() and not self.is_zero_copy():
            stop = min(stop, start + self.max_copied_rows)
        self.select_rows(start, stop)
        cdef Py_ssize_t n_columns = self.n_columns, size = self.n_rows * n_columns
        # Readers overrun a row by up to one vector, so the last rows are always copied.
        self.is_checked_in_place = (
            self.require_finite
            and not self.has_transform
            and self.column_stride == sizeof(real)
            and self.row_stride == n_columns * self.column_stride
            and has_real_dtype(self.values)
            and (self.n_bound_rows - start) * n_columns >= size + LANES
        )
        if self.is_checked_in_place:
            check_all_finite(<const real*>self.values.data + start * n_columns, size)
        return 0

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, offset = self.start_row * self.row_stride
        offset += first * self.column_stride
        if self.is_checked_in_place or self.is_zero_copy():
            self.tile.data = <real*>(self.values.data + offset)
            self.tile.stride = self.row_stride // <Py_ssize_t>sizeof(real)
            return 0
        self.tile = self.local_tile
        if self.column_views != NULL or (
            self.row_stride == self.values.itemsize and self.n_rows > 1
        ):
            self.convert_by_column(first, count)
        else:
            for i in range(self.n_rows):
                convert_to_reals(
                    self.values, offset + i * self.row_stride, self.column_stride,
                    count, self.get_row(i),
                )
        return self.transform_tile(first, count)

    cdef inline bint is_row_major(self) noexcept nogil:
        return self.column_stride == self.values.itemsize

    cdef inline bint is_zero_copy(self) noexcept nogil:
        """Return whether `tile` points into the caller's array."""
        return (
            self.n_zero_copy_readers == self.n_readers
            and has_real_dtype(self.values)
            and self.is_row_major()
            and not self.has_transform
        )

    cdef StridedPointer get_prefetch_source(self) noexcept nogil:
        cdef Py_ssize_t offset = (self.start_row + self.n_rows) * self.row_stride
        if self.is_zero_copy() or not self.is_row_major():
            return to_strided(self.tile)
        return StridedPointer(
            self.values.data + offset, self.row_stride, self.column_stride
        )

    cdef int convert_by_column(
        self, Py_ssize_t first, Py_ssize_t count
    ) except -1 nogil:
        cdef Py_ssize_t j, k, offset, stride = round_up_to_lanes(self.n_rows)
        cdef real* columns = allocate_scratch(self.scratch_buffer, LANES * stride)
        cdef ColumnView column, next_view
        # One tile of a column is too short to trigger the hardware prefetcher. Prefetch
        # a later column or, if there are few columns, the next tile.
        cdef Py_ssize_t lookahead = 8 if count > 32 else 0
        cdef Py_ssize_t row = self.start_row + (0 if lookahead else self.n_rows)
        for j from 0 <= j < count by LANES:
            for k in range(min(LANES, count - j)):
                column = self.get_column(first + j + k)
                next_view = self.get_column(first + min(j + k + lookahead, count - 1))
                for offset in range(0, self.n_rows * next_view.values.itemsize, 64):
                    prefetch(next_view.values.data + row * next_view.stride + offset)
                convert_to_reals(
                    column.values, self.start_row * column.stride, column.stride,
                    self.n_rows, columns + k * stride,
                )
            transpose(
                columns, stride, min(LANES, count - j), self.n_rows,
                self.tile.data + j, self.tile.stride,
            )
        return 0


cdef cnp.ndarray to_contiguous_vector(const char* name, array):
    if not (cnp.PyArray_Check(array) and (<cnp.ndarray>array).ndim == 1):
        raise_invalid(name, array, "a 1-D array")
    return cnp.PyArray_GETCONTIGUOUS(<cnp.ndarray>array)


cdef int raise_malformed_csr(const char* reason) except -1 with gil:
    PyErr_Format(ValueError, "The sparse matrix is malformed: %s.", reason)
    return -1


@cython.final
cdef class CsrInputStage(InputStage):
    """The rows of a CSR matrix, whose index arrays are validated as they are read.

    `bind` takes `(data, indices, indptr)`, where `indptr` may be a slice.
    """

    cdef CsrView csr  # the current tile
    cdef TypedPointer indices, indptr
    cdef Py_ssize_t n_stored
    cdef ByteBuffer indptr_buffer

    def __cinit__(self):
        self.is_sparse, self.indptr_buffer = True, ByteBuffer()

    cpdef bind(self, rows):
        data, indices, indptr = rows
        data = to_contiguous_vector("data", data)
        indices = to_contiguous_vector("indices", indices)
        indptr = to_contiguous_vector("indptr", indptr)
        self.owner = data, indices, indptr
        self.values = get_typed_pointer("data", data)
        self.indices = get_typed_pointer("indices", indices)
        self.indptr = get_typed_pointer("indptr", indptr)
        check_range("indices.itemsize", self.indices.itemsize, 4, 8)
        check_range("indptr.itemsize", self.indptr.itemsize, 4, 8)
        self.n_stored, self.n_bound_rows = min(len(data), len(indices)), len(indptr) - 1

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        return 0

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        self.max_rows = max_rows
        return check_range("n_columns", self.n_columns, 1, (1LL << 31) - 1)

    cdef inline int64_t get_row_offset(self, Py_ssize_t row) noexcept nogil:
        if self.indptr.itemsize == 4:
            return (<const int32_t*>self.indptr.data)[row]
        return (<const int64_t*>self.indptr.data)[row]

    cdef int load_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        self.select_rows(start, stop)
        cdef int64_t* indptr = <int64_t*>self.indptr_buffer.get_scratch(
            (self.n_rows + 1) * sizeof(int64_t)
        )
        cdef int64_t end, base = self.get_row_offset(start)
        cdef Py_ssize_t i
        indptr[0] = 0
        for i in range(self.n_rows):
            end = self.get_row_offset(start + i + 1)
            if base < 0 or not base + indptr[i] <= end <= self.n_stored:
                raise_malformed_csr("`indptr` decreases, or points outside the data")
            indptr[i + 1] = end - base
            if indptr[i + 1] > MAX_TILE_NONZEROS:
                self.n_rows = i + 1
                break
        self.csr.indptr = indptr
        self.load_indices(base, indptr[self.n_rows])
        return self.load_data(base, indptr[self.n_rows])

    cdef int load_indices(self, Py_ssize_t base, Py_ssize_t size) except -1 nogil:
        cdef const uint32_t* indices32 = <const uint32_t*>self.indices.data + base
        cdef const uint64_t* indices64 = <const uint64_t*>self.indices.data + base
        cdef uint32_t* buffer
        cdef uint32_t max_index = 0  # unsigned, so that a negative index is too large
        cdef uint64_t high_bits = 0
        cdef Py_ssize_t i
        if self.indices.itemsize == 8:
            indices32 = buffer = <uint32_t*>self.scratch_buffer.get_scratch(4 * size)
            for i in range(size):
                buffer[i] = <uint32_t>indices64[i]
                high_bits |= indices64[i] >> 32
        for i in range(size):
            max_index = max(max_index, indices32[i])
        if high_bits or max_index >= self.n_columns:
            raise_malformed_csr("a column index is out of range")
        self.csr.indices = <const int32_t*>indices32
        return 0

    cdef int load_data(self, Py_ssize_t base, Py_ssize_t size) except -1 nogil:
        cdef real* data
        cdef const int64_t* indptr = self.csr.indptr
        cdef Py_ssize_t i, itemsize = self.values.itemsize
        if has_real_dtype(self.values) and not self.has_transform:
            self.csr.data = <const real*>self.values.data + base
            return 0
        self.csr.data = data = allocate_scratch(self.tile_buffer, size)
        convert_to_reals(self.values, base * itemsize, itemsize, size, data)
        if self.scaling is not None:
            for i in range(self.n_rows):
                self.scaling.apply(
                    data + indptr[i], self.csr.indices + indptr[i],
                    indptr[i + 1] - indptr[i],
                )
        if self.has_threshold:
            self.check_finite()
            binarize(data, size, self.threshold)
        return 0

    cdef int check_finite(self) except -1 nogil:
        return check_all_finite(self.csr.data, self.csr.indptr[self.n_rows])
