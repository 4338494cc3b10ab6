# Decision values of a classifier chain, in which the output of each model is a feature
# of the later models. The computation is vectorized across the rows of a tile.


cdef inline vec compute_feedback(
    int feedback_type, vec score, real parameter
) noexcept nogil:
    cdef vec zero = splat(0), one = splat(1)
    if feedback_type == FEEDBACK_PREDICTION:
        return select_greater(score, splat(parameter), one, zero)
    if feedback_type == FEEDBACK_DECISION_VALUE:
        return score
    if feedback_type == FEEDBACK_HARD_SIGMOID:
        return vec_min(one, vec_max(zero, splat(parameter) * score + splat(0.5)))
    if feedback_type == FEEDBACK_SIGMOID:
        return vec_sigmoid(score)
    return vec_min(zero, score) - vec_log(one + exp_nonpositive(-vec_abs(score)))


@cython.final
cdef class ChainRecurrenceStage(Stage):
    """The scores of `input`, each plus `weights` times the feedback of earlier models.

    `order` lists the columns in chain order, and `weights` is the strict lower triangle
    in that order, by rows. `parameter` is the decision threshold for
    FEEDBACK_PREDICTION, and the slope for FEEDBACK_HARD_SIGMOID.
    """

    cdef const real[::1] weights
    cdef const Py_ssize_t[::1] order
    cdef int feedback_type
    cdef real parameter
    cdef Tile scores  # [column][row]
    cdef Tile feedback  # [position in the chain][row]

    def __init__(self, Stage input, weights, order, int feedback_type, real parameter):
        self.set_input(input)
        if sorted(order) != list(range(self.n_columns)):
            raise_invalid("order", order, "a permutation of the columns of `input`")
        cdef Py_ssize_t n_pairs = count_pairs(self.n_columns)
        check_equal("len(weights)", len(weights), "n_pairs", n_pairs)
        self.weights = pad_row(weights if n_pairs else 0, max(1, n_pairs))
        self.order, self.feedback_type, self.parameter = order, feedback_type, parameter

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        return Stage.get_scratch_per_row(self, max_columns) + 2 * self.n_columns

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        cdef Py_ssize_t stride = 8 * LANES  # few rows, so that `feedback` stays cached
        self.scores = Tile(
            allocate_scratch(self.scratch_buffer, 2 * self.n_columns * stride), stride
        )
        self.feedback = slice_tile(self.scores, self.n_columns, 0)
        return Stage.allocate(self, max_rows, max_columns)

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, n_rows, stride = self.scores.stride
        self.input.read_all_columns()
        for i from 0 <= i < self.n_rows by stride:
            n_rows = min(stride, self.n_rows - i)
            transpose(
                self.input.get_row(i), self.input.tile.stride, n_rows, self.n_columns,
                self.scores.data, stride,
            )
            if n_rows > 4 * LANES:
                self.run_recurrence(8, count_vectors(n_rows))
            elif n_rows > LANES:
                self.run_recurrence(4, count_vectors(n_rows))
            else:
                self.run_recurrence(1, 1)
            transpose(
                get_address(self.scores, first, 0), stride, count, n_rows,
                self.get_row(i), self.tile.stride,
            )
        return 0

    cdef inline void run_recurrence(
        self, int block_size, Py_ssize_t n_vectors
    ) noexcept nogil:
        """Process `block_size` vectors, of which the first `n_vectors` hold rows."""
        cdef vec sums[8]
        cdef const real* weights = &self.weights[0]
        cdef Tile feedback = self.feedback
        cdef Py_ssize_t position, source, v
        cdef real* scores
        for position in range(self.n_columns):
            scores = get_address(self.scores, self.order[position], 0)
            for v in range(block_size):
                sums[v] = load(scores + min(v, n_vectors - 1) * LANES)
            for source in range(position):
                for v in range(block_size):
                    sums[v] = sums[v] + splat(weights[source]) * load(
                        get_address(feedback, source, v * LANES)
                    )
            for v in range(block_size):
                store(scores + v * LANES, sums[v])
            for v in range(block_size):
                store(
                    get_address(feedback, position, v * LANES),
                    compute_feedback(
                        self.feedback_type, load(scores + v * LANES), self.parameter
                    ),
                )
            weights += position
