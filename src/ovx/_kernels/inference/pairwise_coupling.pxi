# Class probabilities by pairwise coupling (Wu, Lin and Weng, 2004, second method).
#
# Let r[i, j] be the probability of class i in the pair (i, j). Then p minimizes the sum
# over pairs of (r[j, i] p[i] - r[i, j] p[j]) ** 2, which is p'Qp, subject to
# sum(p) = 1. So p is proportional to the solution of (Q + 1) p = 1. That matrix is
# positive definite, so Gaussian elimination needs no pivoting, and each lane can solve
# the system of one row.


cdef void couple_exactly(
    vec* upper, vec* diagonal, vec* p, Py_ssize_t n_classes
) noexcept nogil:
    """`upper` has the probability of each pair's second class, and is overwritten."""
    cdef Py_ssize_t i, j, k
    cdef vec p_first, p_second, factor, total = splat(0)
    cdef vec* row
    cdef vec* pivot_row
    for i in range(n_classes):
        diagonal[i] = splat(1)
        p[i] = splat(1)
    for i in range(n_classes):
        row = upper + get_pair_index(i, 0, n_classes)
        for j in range(i + 1, n_classes):
            p_second = row[j]
            p_first = splat(1) - p_second
            diagonal[i] = diagonal[i] + p_second * p_second
            diagonal[j] = diagonal[j] + p_first * p_first
            row[j] = splat(1) - p_first * p_second
    for k in range(n_classes):
        pivot_row = upper + get_pair_index(k, 0, n_classes)
        diagonal[k] = splat(1) / diagonal[k]
        for i in range(k + 1, n_classes):
            row = upper + get_pair_index(i, 0, n_classes)
            factor = pivot_row[i] * diagonal[k]
            diagonal[i] = diagonal[i] - factor * pivot_row[i]
            p[i] = p[i] - factor * p[k]
            for j in range(i + 1, n_classes):
                row[j] = row[j] - factor * pivot_row[j]
    for i in range(n_classes - 1, -1, -1):
        row, factor = upper + get_pair_index(i, 0, n_classes), p[i]
        for j in range(n_classes - 1, i, -1):
            factor = factor - row[j] * p[j]
        p[i] = factor * diagonal[i]
    for i in range(n_classes):
        p[i] = vec_max(splat(0), p[i])  # Clip negative rounding errors.
        total = total + p[i]
    for i in range(n_classes):
        p[i] = p[i] / total


cdef inline void couple_iteratively(
    vec* upper, vec* scratch, vec* p, Py_ssize_t n_classes
) noexcept nogil:
    """Approximate `couple_exactly` with the iteration and the tolerance of libsvm.

    `upper` is overwritten, and `scratch` needs `2 * n_classes` vectors.
    """
    cdef vec* diagonal = scratch
    cdef vec* product = scratch + n_classes  # Qp
    cdef vec r, objective, error, step, scale, tolerance = splat(0.005 / n_classes)
    cdef Py_ssize_t i, j, _iteration
    cdef vec* row
    for i in range(n_classes):
        diagonal[i] = splat(0)
        p[i] = splat(1.0 / n_classes)
    for i in range(n_classes):
        row = upper + get_pair_index(i, 0, n_classes)
        for j in range(i + 1, n_classes):
            r = row[j]
            diagonal[i] = diagonal[i] + r * r
            diagonal[j] = diagonal[j] + (splat(1) - r) * (splat(1) - r)
            row[j] = -r * (splat(1) - r)
    for _iteration in range(max(100, n_classes)):
        for i in range(n_classes):
            product[i] = diagonal[i] * p[i]
        objective, error = splat(0), splat(0)
        for i in range(n_classes):
            row, r = upper + get_pair_index(i, 0, n_classes), product[i]
            for j in range(i + 1, n_classes):
                r = r + row[j] * p[j]
                product[j] = product[j] + row[j] * p[i]
            product[i] = r
            objective = objective + p[i] * r
        for i in range(n_classes):
            error = vec_max(vec_abs(product[i] - objective), error)
        if not mask_greater(error, tolerance):
            break
        # Each step would renormalize all of p and Qp. `scale` defers that.
        scale = splat(1)
        for i in range(n_classes):
            r = product[i] * scale
            step = select_greater(
                error, tolerance, (objective - r) / diagonal[i], splat(0)
            )
            objective = objective + step * (step * diagonal[i] + r + r)
            r = splat(1) / (splat(1) + step)
            objective, step, scale = objective * r * r, step / scale, scale * r
            p[i] = p[i] + step
            row = upper + get_pair_index(i, 0, n_classes)
            for j in range(i + 1, n_classes):
                product[j] = product[j] + step * row[j]
        for i in range(n_classes):
            p[i] = p[i] * scale
    for i in range(n_classes):  # Propagate NaN, which ends the iteration early.
        p[i] = select_equal(objective, objective, p[i], objective)


@cython.final
cdef class PairwiseCouplingStage(Stage):
    """The class probabilities that best fit the pairwise probabilities of `input`.

    With `match_libsvm`, the result is libsvm's approximation.
    """

    cdef bint match_libsvm

    def __init__(self, Stage input, Py_ssize_t n_classes, bint match_libsvm=False):
        self.set_input(input)
        check_input_columns(input, "n_pairs", count_pairs(n_classes))
        self.n_columns, self.match_libsvm = n_classes, match_libsvm

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, n_rows, n_pairs = self.input.n_columns
        cdef vec* upper = <vec*>allocate_scratch(
            self.scratch_buffer, (n_pairs + 3 * self.n_columns) * LANES
        )
        cdef vec* p = upper + n_pairs + 2 * self.n_columns
        self.input.read_all_columns()
        for i from 0 <= i < self.n_rows by LANES:
            n_rows = min(LANES, self.n_rows - i)
            transpose(
                self.input.get_row(i), self.input.tile.stride, n_rows, n_pairs,
                <real*>upper, LANES,
            )
            if self.match_libsvm:
                couple_iteratively(upper, upper + n_pairs, p, self.n_columns)
            else:
                couple_exactly(upper, upper + n_pairs, p, self.n_columns)
            transpose(
                <real*>(p + first), LANES, count, n_rows, self.get_row(i),
                self.tile.stride,
            )
        return 0


@cython.final
cdef class BinaryCouplingStage(Stage):
    """Each binary probability as libsvm reports it, after coupling its one pair."""

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef vec scratch[4]
        cdef vec p[2]
        cdef vec probability
        self.input.read_all_columns()
        for i in range(self.n_rows):
            for j from 0 <= j < count by LANES:
                probability = load(self.input.get_row(i) + first + j)
                probability = mask_tail(probability, count - j, 0.5)
                couple_iteratively(&probability, scratch, p, 2)
                store(self.get_row(i) + j, p[1])
        return 0
