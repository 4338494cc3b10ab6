# Linear scores from 16-bit integers, which multiply 2 to 4 times as fast as floats.
#
# Each row and each model is scaled to a norm of at most QUANTIZED_NORM and rounded, so
# no product overflows 32 bits. Rounding moves a vector by at most sqrt(n_features) / 2,
# which by Cauchy-Schwarz bounds the error of a score. Every score that could change the
# prediction within that bound is then recomputed exactly, so the labels equal those of
# `LinearStage`. If too many scores are ambiguous, the stage backs off to `LinearStage`.

from libc.math cimport fma, fmaf

from ovx._core import has_vnni

cdef extern from "vector.h" nogil:
    ctypedef int32_t int_vec  # a vector of int32 sums, or of pairs of int16 factors
    const int INT_LANES
    const bint SUPPORTS_QUANTIZATION
    int_vec load_ints(const int32_t* address)
    void store_ints(int32_t* address, int_vec v)
    int_vec splat_int(int32_t x)
    int_vec multiply_add_int16(int_vec sums, int_vec a, int_vec b, bint has_vnni)
    vec load_ints_as_reals(const int32_t* address)

cdef enum:
    QUANTIZED_NORM = 32000  # leaves headroom for rounding within int16
    EXACT_BATCH_SIZE = 4  # ambiguous scores that are recomputed together
    BACKOFF_TILES = 16  # unquantized tiles to run after too many ambiguous scores

cdef bint HAS_VNNI = has_vnni()


cdef inline real compute_scale(real squared_norm) noexcept nogil:
    """Return the divisor of a vector. The added floor covers underflowed squares."""
    cdef double floor = 1e-15 if sizeof(real) == 4 else 1e-150
    return (sqrt(squared_norm) + floor) / QUANTIZED_NORM


cdef inline int32_t round_to_int(real x) noexcept nogil:
    """Round to the nearest integer, for |x| <= QUANTIZED_NORM."""
    return <int32_t>(x + <real>32768.5) - 32768


cdef real quantize_panel(
    QuantizedWeights self, WeightView weights, const weight_t* data, Py_ssize_t first
) noexcept nogil:
    """Quantize the panel that starts at model `first`.

    Return the largest squared rounding error of a model, in quantized units.
    """
    cdef const weight_t* panel = data + weights.get_offset(first)
    cdef Py_ssize_t stride = weights.get_stride(first), n_features = weights.n_features
    cdef Py_ssize_t f, j, n_models = min(PANEL_WIDTH, weights.n_models - first)
    cdef real* scales = self.scales + first
    cdef int16_t* out = <int16_t*>(self.data + first * self.n_feature_pairs)
    cdef real inverse_scales[PANEL_WIDTH]
    cdef real errors[PANEL_WIDTH]
    cdef real value, max_error = 0
    for f in range(n_features):
        for j in range(n_models):
            scales[j] += <real>panel[f * stride + j] * panel[f * stride + j]
    for j in range(n_models):
        scales[j] = compute_scale(scales[j])
        inverse_scales[j], errors[j] = 1 / scales[j], 0
    for f in range(n_features):
        for j in range(n_models):
            value = panel[f * stride + j] * inverse_scales[j]
            out[(f // 2 * PANEL_WIDTH + j) * 2 + f % 2] = <int16_t>round_to_int(value)
            errors[j] += (round_to_int(value) - value) * (round_to_int(value) - value)
    for j in range(n_models):
        max_error = max(max_error, errors[j])
    return max_error


@cython.final
cdef class QuantizedWeights:
    """`weights` as int16, stored as [panel][feature pair][model], and their scales."""

    cdef ByteBuffer buffer, scale_buffer
    cdef int32_t* data
    cdef real* scales
    cdef Py_ssize_t n_feature_pairs
    cdef real max_scale, max_intercept
    cdef double max_rounding_error  # largest L2 error of a model, in quantized units
    cdef readonly bint is_finite

    def __init__(self, WeightView weights not None):
        check_range("weights.n_features", weights.n_features, 1, MAX_QUANTIZED_FEATURES)
        self.buffer, self.scale_buffer = ByteBuffer(), ByteBuffer()
        self.n_feature_pairs = (weights.n_features + 1) // 2
        with nogil:
            self.quantize(weights)

    cdef int quantize(self, WeightView weights) except -1 nogil:
        cdef Py_ssize_t model, n_features = weights.n_features
        cdef Py_ssize_t n_padded = (weights.n_models + PANEL_WIDTH - 1) & -PANEL_WIDTH
        cdef Py_ssize_t n_bytes = sizeof(int32_t) * self.n_feature_pairs * n_padded
        cdef real error, intercept
        self.data = <int32_t*>memset(self.buffer.get_scratch(n_bytes), 0, n_bytes)
        self.scales = allocate_zeros(self.scale_buffer, n_padded)
        for model from 0 <= model < weights.n_models by PANEL_WIDTH:
            if weights.has_real_weights():
                error = quantize_panel(self, weights, <const real*>weights.data, model)
            else:
                error = quantize_panel(self, weights, <const float*>weights.data, model)
            self.max_rounding_error = max(
                self.max_rounding_error, sqrt(error) + 0.01 * sqrt(<double>n_features)
            )
        self.is_finite = True
        for model in range(weights.n_models):
            intercept = abs(weights.intercepts[model])
            self.is_finite &= self.scales[model] < INFINITY and intercept < INFINITY
            self.max_scale = max(self.max_scale, self.scales[model])
            # A model with zero weights, such as a constant label's, has an exact score.
            if self.scales[model] > 2 * compute_scale(0):
                self.max_intercept = max(self.max_intercept, intercept)
        return 0


cdef inline void gemm_int16_strip(
    const int32_t* x, const int32_t* panel, Py_ssize_t depth, int32_t* out,
    Py_ssize_t n_rows, int n_vectors, bint has_vnni, const char* upcoming,
) noexcept nogil:
    """`x` and `out` are padded to a multiple of 6 rows. `upcoming` is prefetched."""
    cdef int_vec sums[6][4]
    cdef int_vec weights[4]
    cdef int_vec factor
    cdef Py_ssize_t first, i, j, k
    for first in range(0, n_rows, 6):
        for i in range(6):
            for j in range(n_vectors):
                sums[i][j] = splat_int(0)
        for k in range(depth):
            for j in range(<int>sizeof(real) // 4):
                prefetch(upcoming)
                upcoming += 48  # two float32 features of six rows
            for j in range(n_vectors):
                weights[j] = load_ints(panel + k * PANEL_WIDTH + j * INT_LANES)
            for i in range(6):
                factor = splat_int(x[(first + i) * depth + k])
                for j in range(n_vectors):
                    sums[i][j] = multiply_add_int16(
                        sums[i][j], factor, weights[j], has_vnni
                    )
        for i in range(6):
            for j in range(n_vectors):
                store_ints(out + (first + i) * PANEL_WIDTH + j * INT_LANES, sums[i][j])


cdef inline void gemm_int16(
    const int32_t* x, const int32_t* panel, Py_ssize_t depth, int32_t* out,
    Py_ssize_t n_rows, Py_ssize_t n_vectors, bint has_vnni, const char* upcoming,
) noexcept nogil:
    """Specialize on `n_vectors`, so that the sums stay in registers."""
    if n_vectors == 4:
        gemm_int16_strip(x, panel, depth, out, n_rows, 4, has_vnni, upcoming)
    elif n_vectors == 3:
        gemm_int16_strip(x, panel, depth, out, n_rows, 3, has_vnni, upcoming)
    elif n_vectors == 2:
        gemm_int16_strip(x, panel, depth, out, n_rows, 2, has_vnni, upcoming)
    else:
        gemm_int16_strip(x, panel, depth, out, n_rows, 1, has_vnni, upcoming)


cdef struct PendingExactScore:
    const real* x
    Py_ssize_t offset, stride  # location of the model's weights
    real* score  # output address, initialized with the intercept


cdef void compute_exact_scores(
    const PendingExactScore* pending, const weight_t* weights, Py_ssize_t n_features
) noexcept nogil:
    """Compute EXACT_BATCH_SIZE scores with the summation order and rounding of gemm."""
    cdef real sums[EXACT_BATCH_SIZE]
    cdef real weight
    cdef Py_ssize_t f, i
    for i in range(EXACT_BATCH_SIZE):
        sums[i] = pending[i].score[0]
    for f in range(n_features):
        for i in range(EXACT_BATCH_SIZE):
            weight = weights[pending[i].offset + f * pending[i].stride]
            if sizeof(real) == 4:
                sums[i] = fmaf(<float>pending[i].x[f], <float>weight, <float>sums[i])
            else:
                sums[i] = fma(pending[i].x[f], weight, sums[i])
    for i in range(EXACT_BATCH_SIZE):
        pending[i].score[0] = sums[i]


@cython.final
cdef class QuantizedLinearStage(LinearStage):
    """Approximate scores that match `LinearStage` in the property `preserves`.

    `preserves` is each row's "argmax", all "signs", or the signs and exact values of
    the "positives".
    """

    cdef QuantizedWeights quantized
    cdef bint preserves_signs, preserves_positives
    cdef int n_backoff_tiles
    cdef int32_t* x  # [row][feature pair]
    cdef int32_t* products  # [row][model of a panel]
    cdef real row_scales[TILE_ROWS]
    cdef PendingExactScore pending[EXACT_BATCH_SIZE]
    cdef int n_pending

    def __init__(
        self, InputStage input not None, WeightView weights,
        QuantizedWeights quantized_weights not None, preserves,
    ):
        LinearStage.__init__(self, input, weights)
        if input.is_sparse:
            raise_invalid("input", input, "a dense stage")
        if not quantized_weights.is_finite:
            raise_invalid("quantized_weights.is_finite", False, "True")
        if preserves not in ("argmax", "signs", "positives"):
            raise_invalid("preserves", preserves, "'argmax', 'signs' or 'positives'")
        check_range("input.n_columns", input.n_columns, LANES, MAX_QUANTIZED_FEATURES)
        check_equal(
            "quantized_weights.n_feature_pairs", quantized_weights.n_feature_pairs,
            "ceil(input.n_columns / 2)", (input.n_columns + 1) // 2,
        )
        self.quantized = quantized_weights
        self.preserves_signs = preserves != "argmax"
        self.preserves_positives = preserves == "positives"

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        cdef Py_ssize_t row_size = PANEL_WIDTH + self.quantized.n_feature_pairs
        cdef Py_ssize_t n_bytes = sizeof(int32_t) * (max_rows + 6) * row_size
        check_equal("max_columns", max_columns, "n_columns", self.n_columns)
        check_range("max_rows", max_rows, 1, TILE_ROWS)
        self.products = <int32_t*>self.scratch_buffer.get_scratch(n_bytes)
        memset(self.products, 0, n_bytes)
        self.x = self.products + (max_rows + 6) * PANEL_WIDTH
        return LinearStage.allocate(self, max_rows, max_columns)

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        self.input.read_all_columns()
        if self.n_backoff_tiles:
            self.n_backoff_tiles -= 1
        elif SUPPORTS_QUANTIZATION and self.quantize_rows():
            self.estimate_scores()
            if self.refine_scores():
                return 0
            self.n_backoff_tiles = BACKOFF_TILES
        return LinearStage.compute_columns(self, first, count)

    cdef bint quantize_rows(self) noexcept nogil:
        """Return False if a row is not finite, or its scores could overflow."""
        cdef Py_ssize_t i, j, n_features = self.input.n_columns
        cdef Py_ssize_t last_start = n_features - LANES
        cdef const real* row
        cdef int16_t* out
        cdef real inverse_scale, total = 0
        cdef vec x, sum_a, sum_b
        for i in range(self.n_rows):
            row = self.input.get_row(i)
            # The last vector overlaps the others, but overestimating the norm is safe.
            x = load(row + last_start)
            sum_a, sum_b = x * x, splat(0)
            for j from 0 <= j < last_start by LANES:
                x = load(row + j)
                sum_a, sum_b = sum_b + x * x, sum_a
            self.row_scales[i] = compute_scale(get_lane(reduce_sum(sum_a + sum_b), 0))
            total += self.row_scales[i] * self.quantized.max_scale
        if not total < 1e25:
            return False
        for i in range(self.n_rows):
            row, inverse_scale = self.input.get_row(i), 1 / self.row_scales[i]
            out = <int16_t*>(self.x + i * self.quantized.n_feature_pairs)
            for j in range(n_features):
                out[j] = <int16_t>round_to_int(row[j] * inverse_scale)
        return True

    cdef void estimate_scores(self) noexcept nogil:
        cdef Py_ssize_t first, i, j, count, n_vectors
        cdef Py_ssize_t n_rows = self.n_rows, depth = self.quantized.n_feature_pairs
        cdef const int32_t* panel
        cdef const int32_t* products
        cdef const real* scales
        cdef const real* intercepts
        cdef int32_t* out
        cdef real* row
        cdef real scale
        cdef const char* next_rows = <const char*>self.input.get_row(n_rows)
        for first from 0 <= first < self.n_columns by PANEL_WIDTH:
            count, j = min(PANEL_WIDTH, self.n_columns - first), 0
            while j < count:
                n_vectors = (count - j + INT_LANES - 1) // INT_LANES
                n_vectors = min(n_vectors, count_accumulators() // 6)
                panel, out = self.quantized.data + first * depth + j, self.products + j
                if sizeof(vec) == 64 and HAS_VNNI:
                    gemm_int16(
                        self.x, panel, depth, out, n_rows, n_vectors, True, next_rows
                    )
                else:
                    gemm_int16(
                        self.x, panel, depth, out, n_rows, n_vectors, False, next_rows
                    )
                j += n_vectors * INT_LANES
            scales = self.quantized.scales + first
            intercepts = &self.weights.intercepts[first]
            for i in range(n_rows):
                row, products = self.get_row(i) + first, self.products + i * PANEL_WIDTH
                scale = self.row_scales[i]
                for j from 0 <= j < count by LANES:
                    store(
                        row + j,
                        load_ints_as_reals(products + j) * load(scales + j)
                        * splat(scale) + load(intercepts + j),
                    )

    cdef bint refine_scores(self) noexcept nogil:
        """Recompute the ambiguous scores. Return False if there are too many."""
        cdef Py_ssize_t i, j, n_columns = self.n_columns
        cdef Py_ssize_t n_features = self.input.n_columns
        # One exact score costs about as much as three vectors of scores in `gemm`.
        cdef Py_ssize_t budget = self.n_rows * count_vectors(n_columns) // 7 + 2
        cdef double epsilon = 1.2e-7 if sizeof(real) == 4 else 2.3e-16
        # The bound covers the quantization of the row and of the model, and the
        # floating-point error of both the estimate and the exact score.
        cdef double row_error = 0.51 * sqrt(<double>n_features)
        cdef double max_norm = QUANTIZED_NORM + row_error
        cdef double float_error = (n_features + 8) * epsilon
        cdef double unscaled_bound = (
            row_error + self.quantized.max_rounding_error + float_error * max_norm
        ) * max_norm * 1.01
        cdef const real* row
        cdef real bound
        cdef vec x, low, high
        cdef unsigned bits, n_candidates
        self.n_pending = 0
        for i in range(self.n_rows):
            row = self.get_row(i)
            bound = unscaled_bound * self.row_scales[i] * self.quantized.max_scale
            bound += float_error * self.quantized.max_intercept + 1e-30
            if self.preserves_signs:
                low = splat(-bound)
                high = splat(INFINITY if self.preserves_positives else bound)
            else:
                low = reduce_row_max(row, n_columns) - splat(2 * bound)
                high, n_candidates = splat(INFINITY), 0
                for j from 0 <= j < n_columns by LANES:
                    x = mask_tail(load(row + j), n_columns - j, -INFINITY)
                    bits = mask_greater(x, low)
                    n_candidates += (bits != 0) + (bits & (bits - 1) != 0)
                if n_candidates <= 1:
                    continue
            for j from 0 <= j < n_columns by LANES:
                x = mask_tail(load(row + j), n_columns - j, -INFINITY)
                bits = mask_greater(x, low) & mask_greater(high, x)
                while bits:
                    self.enqueue_exact_score(i, j + count_trailing_zeros(bits))
                    bits, budget = bits & (bits - 1), budget - 1
                if budget < 0:
                    return False
        if self.n_pending:
            self.flush_exact_scores()
        return True

    cdef inline void enqueue_exact_score(
        self, Py_ssize_t row, Py_ssize_t model
    ) noexcept nogil:
        self.get_row(row)[model] = self.weights.intercepts[model]
        self.pending[self.n_pending] = PendingExactScore(
            self.input.get_row(row), self.weights.get_offset(model),
            self.weights.get_stride(model), self.get_row(row) + model,
        )
        self.n_pending += 1
        if self.n_pending == EXACT_BATCH_SIZE:
            self.flush_exact_scores()

    cdef void flush_exact_scores(self) noexcept nogil:
        cdef Py_ssize_t i, n_features = self.input.n_columns
        cdef const char* weights = self.weights.data
        for i in range(self.n_pending, EXACT_BATCH_SIZE):
            self.pending[i] = self.pending[0]
        if self.weights.has_real_weights():
            compute_exact_scores(self.pending, <const real*>weights, n_features)
        else:
            compute_exact_scores(self.pending, <const float*>weights, n_features)
        self.n_pending = 0
