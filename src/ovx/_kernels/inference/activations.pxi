# Activation and normalization stages, which map scores to other scores.

cdef enum:
    # Below this score, sigmoid(x) equals exp(x) to the last bit, far from underflow.
    SIGMOID_TAIL = -40

# Shifts the scores of a row up to SIGMOID_TAIL, which scales its sigmoids by a common
# factor. It has two terms, because adding the tail to a huge score would round it away.
cdef struct UnderflowShift:
    vec subtrahend, addend


cdef inline UnderflowShift compute_underflow_shift(vec max_score) noexcept nogil:
    """Return the shift of a row, which is 0 if `max_score` is above the tail."""
    cdef vec tail = splat(SIGMOID_TAIL), zero = splat(0)
    max_score = vec_max(max_score, splat_lowest())
    return UnderflowShift(
        select_greater(tail, max_score, max_score, zero),
        select_greater(tail, max_score, tail, zero),
    )


cdef inline vec apply_underflow_shift(vec score, UnderflowShift shift) noexcept nogil:
    return score - shift.subtrahend + shift.addend


cdef void apply_sigmoid(const real* x, Py_ssize_t size, real* out) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef vec results[4]  # unrolled by four to overlap the long dependency chains
    for i from 0 <= i <= size - 4 * LANES by 4 * LANES:
        for j in range(4):
            results[j] = vec_sigmoid(load(x + i + j * LANES))
        for j in range(4):
            store(out + i + j * LANES, results[j])
    for i from size // (4 * LANES) * 4 * LANES <= i < size by LANES:
        store(out + i, vec_sigmoid(load(x + i)))


@cython.final
cdef class SigmoidStage(Stage):
    """The sigmoid, averaged over `n_folds` consecutive column groups of equal size.

    With `avoid_underflow`, a row that would underflow is scaled by a common factor.
    """

    cdef Py_ssize_t n_folds
    cdef bint avoid_underflow

    def __init__(self, Stage input, Py_ssize_t n_folds=1, bint avoid_underflow=False):
        self.set_input(input)
        self.n_columns = count_fold_columns(input, n_folds)
        self.n_folds, self.avoid_underflow = n_folds, avoid_underflow

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, stride = self.tile.stride
        self.input.read_all_columns()
        cdef bint is_contiguous = self.n_folds == 1 and self.input.tile.stride == stride
        if is_contiguous:
            apply_sigmoid(
                self.input.get_row(0) + first, (self.n_rows - 1) * stride + count,
                self.tile.data,
            )
        for i in range(self.n_rows):
            if not is_contiguous or self.can_underflow(i):
                self.compute_row(i, first, count)
        return 0

    cdef inline bint can_underflow(self, Py_ssize_t i) noexcept nogil:
        return self.avoid_underflow and not self.input.get_row(i)[0] > SIGMOID_TAIL

    cdef inline void compute_row(
        self, Py_ssize_t i, Py_ssize_t first, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t j, fold, n_folds = self.n_folds, n_columns = self.n_columns
        cdef const real* scores = self.input.get_row(i) + first
        cdef real* out = self.get_row(i)
        cdef UnderflowShift shift = UnderflowShift(splat(0), splat(0))
        cdef vec score, total
        if self.can_underflow(i):
            shift = compute_underflow_shift(
                reduce_row_max(self.input.get_row(i), self.input.n_columns)
            )
        for j from 0 <= j < count by LANES:
            total = vec_sigmoid(apply_underflow_shift(load(scores + j), shift))
            if n_folds > 1:
                for fold in range(1, n_folds):
                    score = load(scores + fold * n_columns + j)
                    total = total + vec_sigmoid(apply_underflow_shift(score, shift))
                total = total / splat(n_folds)
            store(out + j, total)

    cdef int gather_scores(self, GatherIndices indices, real* out) except -1 nogil:
        if self.n_tile_columns or self.avoid_underflow or self.n_folds > 1:
            return Stage.gather_scores(self, indices, out)
        self.input.gather_scores(indices, out)
        apply_sigmoid(out, indices.count, out)
        return 0


@cython.final
cdef class SoftmaxStage(Stage):
    """The softmax of each row."""

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j, n_columns = self.n_columns
        cdef const real* scores
        cdef real* out
        cdef vec max_score, exponent, inverse_sum
        check_equal("count", count, "n_columns", n_columns)
        self.input.read_all_columns()
        for i in range(self.n_rows):
            scores, out = self.input.get_row(i), self.get_row(i)
            max_score = reduce_row_max(scores, n_columns)
            for j from 0 <= j < n_columns by LANES:
                exponent = vec_min(splat(0), load(scores + j) - max_score)
                store(out + j, exp_nonpositive(exponent))
        for i in range(self.n_rows):  # a separate loop, since short loops overlap more
            out = self.get_row(i)
            inverse_sum = splat(1) / reduce_row_sum(out, n_columns)
            for j from 0 <= j < n_columns by LANES:
                store(out + j, load(out + j) * inverse_sum)
        return 0


@cython.final
cdef class AffineClipStage(Stage):
    """`clip(scale * input + shift, low, high)`, which propagates NaN.

    Each parameter is a scalar or has one value for each column.
    """

    cdef const real[::1] scale, shift, low, high

    def __init__(self, Stage input, scale, shift, low, high):
        self.set_input(input)
        self.scale = pad_row(scale, self.n_columns)
        self.shift = pad_row(shift, self.n_columns)
        self.low = pad_row(low, self.n_columns)
        self.high = pad_row(high, self.n_columns)

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        cdef Py_ssize_t input_size = self.input.get_scratch_per_row(max_columns)
        return round_up_to_lanes(max_columns) + input_size

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        self.allocate_tile(max_rows, max_columns)
        return self.input.allocate(max_rows, max_columns)

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef vec x
        self.input.read_columns(first, count)
        for i in range(self.n_rows):
            for j from 0 <= j < count by LANES:
                x = load(self.input.get_row(i) + j)
                self.transform_vector(x, first + j, self.get_row(i) + j)
        return 0

    cdef int gather_scores(self, GatherIndices indices, real* out) except -1 nogil:
        cdef Py_ssize_t i, column
        cdef real[LANES] lanes
        self.input.gather_scores(indices, out)
        for i in range(indices.count):
            column = indices.columns[i]
            self.transform_vector(splat(out[i]), column & -LANES, lanes)
            out[i] = lanes[column & (LANES - 1)]
        return 0

    cdef inline void transform_vector(
        self, vec x, Py_ssize_t column, real* out
    ) noexcept nogil:
        """Transform the scores `x`, whose first lane is `column`."""
        cdef vec high = load(&self.high[column])
        x = x * load(&self.scale[column]) + load(&self.shift[column])
        store(out, vec_max(load(&self.low[column]), select_greater(x, high, high, x)))


@cython.final
cdef class NormalizeStage(Stage):
    """Each row divided by its sum. A row of zeros becomes the uniform distribution."""

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef const real* scores
        cdef real* out
        cdef vec total, inverse_sum, fallback, zero = splat(0)
        cdef vec uniform_value = splat(1.0 / self.n_columns)
        self.input.read_all_columns()
        for i in range(self.n_rows):
            scores, out = self.input.get_row(i), self.get_row(i)
            total = reduce_row_sum(scores, self.n_columns)
            inverse_sum = select_equal(total, zero, zero, splat(1) / total)
            fallback = select_equal(total, zero, uniform_value, zero)
            for j from 0 <= j < count by LANES:
                store(out + j, load(scores + first + j) * inverse_sum + fallback)
        return 0


@cython.final
cdef class LogStage(Stage):
    """`log(p + epsilon)`, minus `log(1 - p + epsilon)` if `is_log_odds`."""

    cdef real epsilon
    cdef bint is_log_odds

    def __init__(self, Stage input, real epsilon, bint is_log_odds):
        self.set_input(input)
        self.epsilon, self.is_log_odds = epsilon, is_log_odds

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef vec p, x, epsilon = splat(self.epsilon)
        self.input.read_all_columns()
        for i in range(self.n_rows):
            for j from 0 <= j < count by LANES:
                p = load(self.input.get_row(i) + first + j)
                x = p + epsilon
                if self.is_log_odds:
                    x = x / (splat(1) - p + epsilon)
                store(self.get_row(i) + j, vec_log(x))
        return 0


@cython.final
cdef class BinaryExpandStage(Stage):
    """The score of one binary model as two columns: `(total - score, score)`."""

    cdef real total

    def __init__(self, Stage input, real total):
        self.set_input(input)
        check_input_columns(input, "n_models", 1)
        self.n_columns, self.total = 2, total

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        self.input.read_all_columns()
        for i in range(self.n_rows):
            self.get_row(i)[0] = self.total - self.input.get_row(i)[0]
            self.get_row(i)[1] = self.input.get_row(i)[0]
        return 0


@cython.final
cdef class CodeDistanceStage(Stage):
    """The negated Euclidean distance from each row to each column of `codes`.

    Only `used_columns` of `input` are read. `codes` has a padded row per used column.
    """

    cdef const real[:, ::1] codes
    cdef const Py_ssize_t[::1] used_columns

    def __init__(self, Stage input, codes, used_columns, Py_ssize_t n_classes):
        cdef Py_ssize_t j, n_used = len(used_columns)
        self.set_input(input)
        self.codes, self.used_columns, self.n_columns = codes, used_columns, n_classes
        check_equal("len(codes)", self.codes.shape[0], "len(used_columns)", n_used)
        check_range("len(used_columns)", n_used, 0, input.n_columns)
        check_range("n_classes", n_classes, 1, self.codes.shape[1] & -LANES)
        for j in range(n_used):
            check_range("used_columns[j]", self.used_columns[j], 0, input.n_columns - 1)

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j, n_used = self.used_columns.shape[0]
        cdef real* row
        self.input.read_all_columns()
        cdef Tile scores = self.input.tile
        if n_used < self.input.n_columns:
            scores.data = allocate_scratch(self.scratch_buffer, self.n_rows * n_used)
            scores.stride = n_used
            for i in range(self.n_rows):
                row = self.input.get_row(i)
                for j in range(n_used):
                    scores.data[i * n_used + j] = row[self.used_columns[j]]
        compute_squared_distances(
            scores, &self.codes[0, first] if n_used else NULL, self.codes.shape[1],
            n_used, self.tile, self.n_rows, count,
        )
        for i in range(self.n_rows):
            row = self.get_row(i)
            for j in range(count):
                row[j] = -sqrt(row[j])
        return 0
