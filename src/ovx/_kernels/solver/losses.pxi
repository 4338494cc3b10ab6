# The loss functions of the joint solver. Each column of a block is a binary problem.
#
# A problem minimizes |w|^2 / 2 + penalty * b^2 / 2 + sum(|cost| * loss(y * score)),
# where y is the sign of the cost of a row.

cdef struct LossDerivatives:
    vec value, gradient, hessian  # the loss and its derivatives with respect to score


cdef inline vec vec_log1p(vec x) noexcept nogil:
    """Return log(1 + x) to ten digits, for 0 <= x <= 1."""
    cdef vec z = x / (splat(2) + x), series = splat(0)
    cdef int k
    for k in range(9, -1, -1):  # twice the series of atanh(z)
        series = series * (z * z) + splat(2.0 / (2 * k + 1))
    return z * series


cdef inline LossDerivatives evaluate_loss(int loss, vec cost, vec score) noexcept nogil:
    cdef vec zero = splat(0), one = splat(1), weight = vec_abs(cost)
    cdef vec margin = select_greater(cost, zero, score, -score)
    cdef vec odds, reciprocal, residual
    cdef LossDerivatives result
    if loss == LOGISTIC_LOSS:
        odds = exp_nonpositive(-vec_abs(score))  # odds of the less likely class
        reciprocal = one / (one + odds)
        result.value = weight * (vec_log1p(odds) + vec_max(-margin, zero))
        result.gradient = -cost * select_greater(margin, zero, odds, one) * reciprocal
        result.hessian = weight * odds * reciprocal * reciprocal
        return result
    residual = one - margin
    result.hessian = splat(2) * weight
    if loss == SQUARED_HINGE_LOSS:
        result.hessian = select_greater(residual, zero, result.hessian, zero)
        residual = vec_max(residual, zero)
    result.value = weight * residual * residual
    result.gradient = splat(-2) * cost * residual
    return result


def compute_line_derivatives(
    int loss, const real[:, ::1] costs, const real[:, ::1] scores,
    const real[:, ::1] directions, const real[::1] step_sizes,
):
    """Return the first two derivatives of the loss with respect to `step_sizes`.

    The loss is evaluated at `scores + step_sizes * directions`.
    """
    result = np.empty((2, N_PROBLEMS), REAL)
    cdef real[:, ::1] out = result
    cdef Py_ssize_t i, j, n_rows = costs.shape[0]
    cdef vec direction, slope, curvature
    cdef LossDerivatives derivatives
    check_equal("len(scores)", scores.shape[0], "len(costs)", n_rows)
    check_equal("len(directions)", directions.shape[0], "len(costs)", n_rows)
    with nogil:
        for j from 0 <= j < N_PROBLEMS by LANES:
            slope = splat(0)
            curvature = splat(0)
            for i in range(n_rows):
                direction = load(&directions[i, j])
                derivatives = evaluate_loss(
                    loss, load(&costs[i, j]),
                    load(&scores[i, j]) + load(&step_sizes[j]) * direction,
                )
                slope = slope + derivatives.gradient * direction
                curvature = curvature + derivatives.hessian * direction * direction
            store(&out[0, j], slope)
            store(&out[1, j], curvature)
    return result


cdef inline void store_floats(float* out, vec values) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(LANES):
        out[k] = <float>get_lane(values, k)


def apply_step(
    int loss, const real[:, ::1] costs, real[:, ::1] scores, real[:, ::1] directions,
    const real[::1] step_sizes, cnp.ndarray hessians not None,
):
    """Add `step_sizes * directions` to `scores`, and evaluate the loss there.

    Overwrite `directions` with the gradient of each row, and `hessians` (float32 or
    float64) with its second derivative. Return the sums of the loss and of `hessians`.
    """
    result = np.zeros((2, N_PROBLEMS), REAL)
    cdef real[:, ::1] sums = result
    cdef float[:, ::1] hessians32 = None
    cdef real[:, ::1] hessians64 = None
    cdef bint is_float32 = cnp.PyArray_ITEMSIZE(hessians) == 4
    cdef Py_ssize_t i, j, n_rows = costs.shape[0]
    cdef vec score
    cdef LossDerivatives derivatives
    if is_float32:
        hessians32 = hessians
    else:
        hessians64 = hessians
    check_equal("len(scores)", scores.shape[0], "len(costs)", n_rows)
    check_equal("len(directions)", directions.shape[0], "len(costs)", n_rows)
    check_equal("len(hessians)", len(hessians), "len(costs)", n_rows)
    with nogil:
        for i in range(n_rows):
            for j from 0 <= j < N_PROBLEMS by LANES:
                score = (
                    load(&scores[i, j]) + load(&step_sizes[j]) * load(&directions[i, j])
                )
                derivatives = evaluate_loss(loss, load(&costs[i, j]), score)
                store(&scores[i, j], score)
                store(&directions[i, j], derivatives.gradient)
                store(&sums[0, j], load(&sums[0, j]) + derivatives.value)
                store(&sums[1, j], load(&sums[1, j]) + derivatives.hessian)
                if is_float32:
                    store_floats(&hessians32[i, j], derivatives.hessian)
                else:
                    store(&hessians64[i, j], derivatives.hessian)
    return result


cdef inline vec evaluate_dual_term(int loss, vec cost, vec dual) noexcept nogil:
    """Return a row's term of the dual objective. `dual` has the sign of `cost`."""
    cdef vec fraction, complement, negative_entropy
    cdef vec epsilon = splat(FLT_MIN), one = splat(1), zero = splat(0)
    cdef vec max_fraction = splat(1.0 + FLT_EPSILON)
    if loss == LOGISTIC_LOSS:
        fraction = dual / cost
        complement = vec_max(zero, one - fraction)
        # A dual that exceeds its cost by more than float32 rounding is infeasible.
        fraction = select_greater(
            fraction, max_fraction, splat(NAN), vec_min(one, fraction)
        )
        negative_entropy = (
            fraction * vec_log(fraction + epsilon)
            + complement * vec_log(complement + epsilon)
        )
        return select_equal(cost, zero, zero, -vec_abs(cost) * negative_entropy)
    fraction = dual / (splat(4) * cost)
    return select_equal(cost, zero, zero, vec_abs(dual) * (one - fraction))


def compute_primal_and_dual(
    int loss, const real[:, ::1] costs, const real[:, ::1] duals,
    const real[:, ::1] scores,
):
    """Return the sums of the rows' terms of the primal and of the dual objective."""
    result = np.zeros((2, N_PROBLEMS), REAL)
    cdef real[:, ::1] sums = result
    cdef Py_ssize_t i, j, n_rows = costs.shape[0]
    cdef vec cost, term
    check_equal("len(duals)", duals.shape[0], "len(costs)", n_rows)
    check_equal("len(scores)", scores.shape[0], "len(costs)", n_rows)
    with nogil:
        for i in range(n_rows):
            for j from 0 <= j < N_PROBLEMS by LANES:
                cost = load(&costs[i, j])
                term = evaluate_loss(loss, cost, load(&scores[i, j])).value
                store(&sums[0, j], load(&sums[0, j]) + term)
                term = evaluate_dual_term(loss, cost, load(&duals[i, j]))
                store(&sums[1, j], load(&sums[1, j]) + term)
    return result
