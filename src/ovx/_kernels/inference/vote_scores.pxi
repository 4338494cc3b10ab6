# Vote scores as the input of another stage. They require float64 precision.


@cython.final
cdef class VoteScoreStage(Stage):
    """The vote score of each class, from the pairwise scores of `input`.

    With `match_libsvm` the result is the vote count of libsvm: confidence breaks no
    ties, and a score of 0 is a vote for the second class.
    """

    cdef VoteCounter counter
    cdef bint match_libsvm

    def __init__(self, Stage input, initial_votes, bint match_libsvm=False):
        self.set_input(input)
        self.counter = VoteCounter(input, None, initial_votes, False)
        self.counter.threshold = -DBL_MIN if match_libsvm else 0
        self.n_columns, self.match_libsvm = self.counter.n_classes, match_libsvm

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        cdef Py_ssize_t size = self.input.get_scratch_per_row(self.counter.max_columns)
        return size + 3 * self.n_columns

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        self.allocate_tile(max_rows, max_columns)
        return self.input.allocate(max_rows, self.counter.max_columns)

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef real* values = allocate_scratch(self.scratch_buffer, count * LANES)
        cdef const real* total  # LANES votes, followed by LANES confidences
        cdef real weight = not self.match_libsvm  # a weight of 0 propagates NaN
        cdef Py_ssize_t i, j, c
        self.counter.count_votes(self.n_rows)
        for i from 0 <= i < self.n_rows by LANES:
            for c in range(count):
                total = <const real*>(self.counter.get_totals(i) + first + c)
                for j in range(LANES):
                    values[c * LANES + j] = (
                        total[j] + weight * squash_confidence(total[LANES + j])
                    )
            transpose(
                values, LANES, count, min(LANES, self.n_rows - i), self.get_row(i),
                self.tile.stride,
            )
        return 0
