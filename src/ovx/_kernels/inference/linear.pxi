# Scores of linear models whose dense weights are packed in panels.

cdef enum:
    PANEL_CACHE_BYTES = 1 << 18  # L2 cache budget for weights
    TILE_CACHE_BYTES = 1 << 14  # L1 cache budget for a tile
    MIN_TILE_ROWS = 24  # amortizes the per-tile cost of later stages


@cython.final
cdef class WeightView:
    """A view of `packed_weights`, stored as [panel][feature][model].

    A panel has PANEL_WIDTH models, except that the last has `last_panel_width`.
    """

    cdef const char* data
    cdef int itemsize
    cdef const real[::1] intercepts
    cdef Py_ssize_t n_models, n_features, last_panel_width
    cdef object owner

    def __init__(
        self, cnp.ndarray packed_weights not None, intercepts, Py_ssize_t n_features,
        Py_ssize_t last_panel_width,
    ):
        cdef TypedPointer weights = get_typed_pointer("packed_weights", packed_weights)
        cdef Py_ssize_t n_models = len(intercepts)
        cdef Py_ssize_t last_panel_start = (n_models - 1) & -PANEL_WIDTH
        cdef Py_ssize_t capacity = cnp.PyArray_SIZE(packed_weights) - MAX_LANES
        if not (
            weights.dtype_kind == b"f" and cnp.PyArray_IS_C_CONTIGUOUS(packed_weights)
        ):
            raise_invalid("packed_weights", packed_weights, "contiguous floats")
        if not n_models:
            raise_invalid("intercepts", intercepts, "nonempty")
        check_range("packed_weights.itemsize", weights.itemsize, 4, sizeof(real))
        check_range(
            "last_panel_width", last_panel_width, n_models - last_panel_start,
            PANEL_WIDTH,
        )
        check_range(
            "n_features", n_features, 1,
            capacity // (last_panel_start + last_panel_width),
        )
        self.data, self.itemsize = weights.data, weights.itemsize
        self.intercepts = pad_row(intercepts, n_models)
        self.owner, self.last_panel_width = packed_weights, last_panel_width
        self.n_models, self.n_features = n_models, n_features

    cdef inline bint has_real_weights(self) noexcept nogil:
        """Return whether `data` holds `real` values rather than float32."""
        return sizeof(real) == 4 or self.itemsize == sizeof(real)

    cdef inline Py_ssize_t get_offset(self, Py_ssize_t model) noexcept nogil:
        """Return the index of the first weight of `model`."""
        return (model & -PANEL_WIDTH) * self.n_features + (model & (PANEL_WIDTH - 1))

    cdef inline Py_ssize_t get_stride(self, Py_ssize_t model) noexcept nogil:
        """Return the distance between consecutive weights of `model`."""
        cdef bint is_last_panel = (model | (PANEL_WIDTH - 1)) + 1 >= self.n_models
        return self.last_panel_width if is_last_panel else PANEL_WIDTH


cdef inline int check_input_by_scores(InputStage input, Tile scores) except -1 nogil:
    """Check that `input` is finite. Scan it only if `scores[:, 0]` is non-finite.

    NaN or infinity in a row propagates to all of its linear scores.
    """
    cdef Py_ssize_t i
    cdef int has_nonfinite = False
    cdef real score
    for i in range(input.n_rows):
        score = scores.data[i * scores.stride]
        has_nonfinite |= score - score != 0
    return input.check_finite() if has_nonfinite else 0


cdef void multiply_panel(
    Tile x, const weight_t* panel, Py_ssize_t stride, Py_ssize_t n_features,
    const real* intercepts, Tile out, Py_ssize_t n_rows, Py_ssize_t n_models,
    StridedPointer prefetch_source,
) noexcept nogil:
    """Multiply by one slice of `panel` at a time, which stays in cache for all rows."""
    cdef Py_ssize_t k = 0, depth = n_features
    cdef Tile bias = Tile(<real*>intercepts, 0)
    if depth * stride * sizeof(weight_t) > PANEL_CACHE_BYTES:
        depth = PANEL_CACHE_BYTES // 2 // (stride * sizeof(weight_t))
    while k < n_features:
        gemm_with_prefetch(
            slice_tile(x, 0, k), panel + k * stride, stride, min(depth, n_features - k),
            bias, out, n_rows, n_models, prefetch_source,
        )
        prefetch_source.data += depth * prefetch_source.column_stride
        k, bias = k + depth, out


cdef Py_ssize_t count_rows_in_l1_cache(Py_ssize_t n_columns) noexcept:
    """Return a positive multiple of the row group size of `gemm`."""
    cdef Py_ssize_t group_bytes = count_accumulators() * n_columns * sizeof(real)
    return count_accumulators() * max(1, TILE_CACHE_BYTES // group_bytes)


cdef class LinearStage(Stage):
    """`input @ weights + intercepts`. A column range must start at a panel boundary."""

    cdef WeightView weights
    cdef bint has_cached_weights

    def __init__(self, InputStage input, WeightView weights not None):
        self.set_input(input, True)
        check_input_columns(input, "weights.n_features", weights.n_features)
        self.weights, self.n_columns = weights, weights.n_models
        input.n_zero_copy_readers += 1
        # If the weights stay in cache, a tile that exceeds the L1 cache is no faster.
        cdef Py_ssize_t n_bytes = self.n_columns * input.n_columns * sizeof(real)
        self.has_cached_weights = n_bytes <= PANEL_CACHE_BYTES and not input.is_sparse
        if self.has_cached_weights and isinstance(input, DenseInputStage):
            (<DenseInputStage>input).max_copied_rows = count_rows_in_l1_cache(
                input.n_columns
            )

    cdef Py_ssize_t get_max_tile_rows(self) noexcept:
        cdef Py_ssize_t max_rows = TILE_ROWS
        if self.has_cached_weights:
            max_rows = max(MIN_TILE_ROWS, count_rows_in_l1_cache(self.n_columns))
        return min(max_rows, self.input.get_max_tile_rows())

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t j
        self.input.read_all_columns()
        for j from 0 <= j < count by PANEL_WIDTH:
            if self.weights.has_real_weights():
                score_panel(self, <const real*>self.weights.data, first + j, j)
            else:
                score_panel(self, <const float*>self.weights.data, first + j, j)
        return 0 if first else check_input_by_scores(<InputStage>self.input, self.tile)


cdef inline void score_panel(
    LinearStage self, const weight_t* data, Py_ssize_t model, Py_ssize_t column
) noexcept nogil:
    """Write the scores of the panel that starts at `model` to `column` of the tile."""
    cdef const weight_t* panel = data + self.weights.get_offset(model)
    cdef const real* intercepts = &self.weights.intercepts[model]
    cdef Py_ssize_t stride = self.weights.get_stride(model)
    cdef Py_ssize_t n_features = self.input.n_columns
    cdef Py_ssize_t n_models = min(PANEL_WIDTH, self.n_tile_columns - column)
    cdef Tile out = slice_tile(self.tile, 0, column)
    if self.input.is_sparse:
        spmm(
            (<CsrInputStage>self.input).csr, panel, stride, n_features, intercepts, out,
            self.n_rows, n_models,
        )
        return
    cdef StridedPointer prefetch_source = to_strided(self.input.tile)
    if not model:
        prefetch_source = (<InputStage>self.input).get_prefetch_source()
    multiply_panel(
        self.input.tile, panel, stride, n_features, intercepts, out, self.n_rows,
        n_models, prefetch_source,
    )
