# Dual coordinate descent for the squared hinge and the logistic loss, on sparse X. At
# the optimum, the dual variable of a row is the negated gradient of its loss.

cdef enum:
    MAX_NEWTON_STEPS = 8  # limit per logistic dual; one step suffices near the optimum


cdef inline vec solve_hinge_dual(
    vec dual, vec twice_cost, vec margin, real squared_norm
) noexcept nogil:
    """Return the optimal dual of one row, with other duals fixed (Hsieh et al., 2008).

    `margin` is the score of the row times the sign of its class.
    """
    cdef vec gradient = twice_cost * (margin - splat(1)) + dual
    return vec_max(
        dual - gradient / (twice_cost * splat(squared_norm) + splat(1)), splat(0)
    )


cdef inline vec solve_logistic_dual(
    vec dual, vec cost, vec margin, real squared_norm
) noexcept nogil:
    """As `solve_hinge_dual`, by Newton's method on the margin after the update."""
    cdef vec probability, hessian, step, new_margin = margin
    cdef vec zero = splat(0), one = splat(1)
    cdef int _step
    for _step in range(MAX_NEWTON_STEPS):
        probability = vec_sigmoid(-new_margin)
        hessian = cost * probability * (one - probability)
        step = margin + splat(squared_norm) * (cost * probability - dual) - new_margin
        step = step / (one + splat(squared_norm) * hessian)
        if not mask_greater(vec_abs(step), splat(0.1)):
            return cost * probability - hessian * step
        # Stop at the inflection point 0, across which the steps could oscillate.
        new_margin = select_greater(
            zero, new_margin * (new_margin + step), zero, new_margin + step
        )
    return cost * vec_sigmoid(-new_margin)


def run_dual_epoch(
    int loss, CheckedCsrMatrix matrix not None, const real[::1] squared_norms,
    real intercept_rate, const real[:, ::1] costs, real[:, ::1] duals,
    real[:, ::1] weights, Py_ssize_t[::1] order,
):
    """Run one epoch over the rows in `order`, for a block of problems.

    `duals` have the signs of `costs`, and `weights` remains `matrix.T @ duals`. The
    rows that stay active are moved to the front of `order`. Return their count.
    """
    cdef Py_ssize_t position, i, j, n_active = 0, n_rows = matrix.n_rows
    cdef vec scores[N_PROBLEMS]
    cdef vec deltas[N_PROBLEMS]
    cdef vec cost, sign, old_dual, dual, margin, zero = splat(0), one = splat(1)
    cdef real squared_norm
    cdef unsigned changed_lanes, active_lanes
    check_equal(
        "len(weights)", weights.shape[0], "matrix.n_columns + 1", matrix.n_columns + 1
    )
    check_equal("len(costs)", costs.shape[0], "matrix.n_rows", n_rows)
    check_equal("len(duals)", duals.shape[0], "matrix.n_rows", n_rows)
    check_equal("len(squared_norms)", squared_norms.shape[0], "matrix.n_rows", n_rows)
    cdef CsrView x = matrix.csr
    cdef real* w = &weights[0, 0]
    cdef real* intercepts = w + matrix.n_columns * N_PROBLEMS
    with nogil:
        for position in range(order.shape[0]):
            if position + 8 < order.shape[0]:
                prefetch(x.indptr + order[position + 8])
                i = order[position + 4]
                prefetch(&costs[i, 0])
                prefetch(&duals[i, 0])
                prefetch(&squared_norms[i])
                for j in range(0, 32, 16):
                    prefetch(x.indices + x.indptr[i] + j)
                    prefetch(x.data + x.indptr[i] + j)
            i, changed_lanes, active_lanes = order[position], 0, 0
            multiply_sparse_row(x, i, w, intercepts, scores)
            for j in range(N_PROBLEMS // LANES):
                cost = load(&costs[i, j * LANES])
                sign = select_greater(cost, zero, one, -one)
                cost, old_dual = sign * cost, sign * load(&duals[i, j * LANES])
                margin = sign * scores[j]
                squared_norm = squared_norms[i] + intercept_rate
                if loss == LOGISTIC_LOSS:
                    dual = solve_logistic_dual(old_dual, cost, margin, squared_norm)
                else:
                    dual = solve_hinge_dual(old_dual, cost + cost, margin, squared_norm)
                store(&duals[i, j * LANES], sign * dual)
                deltas[j] = sign * (dual - old_dual)
                changed_lanes |= mask_greater(vec_abs(deltas[j]), zero)
                active_lanes |= mask_greater(vec_max(dual, cost * (one - margin)), zero)
            if changed_lanes:
                scatter_sparse_row(x, i, deltas, w)
                for j in range(N_PROBLEMS // LANES):
                    store(
                        intercepts + j * LANES,
                        load(intercepts + j * LANES)
                        + splat(intercept_rate) * deltas[j],
                    )
            order[n_active] = i
            n_active += (active_lanes | changed_lanes) != 0
    return n_active
