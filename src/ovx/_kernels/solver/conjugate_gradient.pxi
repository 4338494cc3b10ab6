# The Newton step of each problem of a block, by preconditioned conjugate gradients.


@cython.final
cdef class ConjugateGradientSolver:
    """Solves `H @ step = residual` for a block, with one iteration for each call.

    H is the sum of the identity on the weights, `A.T @ diag(hessians) @ A`, and
    `intercept_penalty * outer(u, u)`, where u is `intercept_map`: the linear map from
    the weights to the intercept of the model. The preconditioner is
    `1 / (1 + feature_scales * hessian_sums)`, and 0 where a scale is negative. `state`
    holds the step, the residual and three scratch matrices. `tolerances` are relative.
    """

    cdef DesignMatrixKernel design
    cdef real[:, :, ::1] state
    cdef const real[:, ::1] hessians
    cdef const real[::1] intercept_map
    cdef real intercept_penalty
    cdef real residual_norms[N_PROBLEMS]  # squared preconditioned norms
    cdef real target_norms[N_PROBLEMS]

    def __init__(
        self, DesignMatrixKernel design not None, real[:, :, ::1] state,
        const real[:, ::1] hessians, const real[::1] intercept_map,
        real intercept_penalty, const real[::1] feature_scales,
        const real[::1] hessian_sums, const real[::1] tolerances,
    ):
        cdef Py_ssize_t size = design.input.n_columns + 1
        cdef const char* size_name = "n_features + 1"
        check_equal("len(state)", state.shape[0], "n_matrices", 5)
        check_equal("state.shape[1]", state.shape[1], size_name, size)
        check_equal("len(intercept_map)", intercept_map.shape[0], size_name, size)
        check_equal("len(feature_scales)", feature_scales.shape[0], size_name, size)
        check_equal(
            "len(hessians)", hessians.shape[0], "n_rows", design.input.n_bound_rows
        )
        self.design, self.state, self.hessians = design, state, hessians
        self.intercept_map, self.intercept_penalty = intercept_map, intercept_penalty
        with nogil:
            self.initialize(&feature_scales[0], &hessian_sums[0], &tolerances[0])

    cdef void initialize(
        self, const real* scales, const real* hessian_sums, const real* tolerances
    ) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef vec preconditioner, r, norm, tolerance
        cdef Py_ssize_t size = self.state.shape[1]
        for j from 0 <= j < N_PROBLEMS by LANES:
            norm = splat(0)
            for i in range(size):
                preconditioner = splat(scales[i] >= 0) / (
                    splat(1) + splat(abs(scales[i])) * load(hessian_sums + j)
                )
                r = load(&self.state[1, i, j])
                store(&self.state[0, i, j], splat(0))
                store(&self.state[2, i, j], r * preconditioner)
                store(&self.state[4, i, j], preconditioner)
                norm = norm + r * r * preconditioner
            store(self.residual_norms + j, norm)
            tolerance = load(tolerances + j)
            store(self.target_norms + j, norm * tolerance * tolerance)

    def iterate(self):
        """Run one iteration. Return whether any problem has not yet converged."""
        cdef Py_ssize_t j
        cdef bint is_unconverged = False
        with nogil:
            self.design.multiply(
                &self.state[2, 0, 0], <real*>&self.hessians[0, 0], &self.state[3, 0, 0]
            )
            for j from 0 <= j < N_PROBLEMS by LANES:
                is_unconverged |= self.update_problems(j)
        return is_unconverged

    cdef bint update_problems(self, Py_ssize_t j) noexcept nogil:
        """Update LANES problems, starting at `j`. Return whether any is unconverged."""
        cdef Py_ssize_t i, offset, size = self.state.shape[1]
        cdef real* step = &self.state[0, 0, j]
        cdef real* residual = &self.state[1, 0, j]
        cdef real* direction = &self.state[2, 0, j]
        cdef real* product = &self.state[3, 0, j]
        cdef real* preconditioner = &self.state[4, 0, j]
        cdef const real* u = &self.intercept_map[0]
        cdef vec p, q, r, zero = splat(0)
        cdef vec penalty_term = zero, curvature = zero, norm = zero
        cdef vec previous_norm = load(self.residual_norms + j)
        cdef vec target_norm = load(self.target_norms + j)
        if self.intercept_penalty:
            for i in range(size):
                p = load(direction + i * N_PROBLEMS)
                penalty_term = penalty_term + splat(self.intercept_penalty * u[i]) * p
        for i in range(size):
            p, q = load(direction + i * N_PROBLEMS), load(product + i * N_PROBLEMS)
            q = q + splat(u[i]) * penalty_term + splat(i < size - 1) * p
            store(product + i * N_PROBLEMS, q)
            curvature = curvature + p * q
        # A converged problem gets a step size of 0.
        cdef vec alpha = select_greater(
            curvature, zero, previous_norm / curvature, zero
        )
        alpha = select_greater(previous_norm, target_norm, alpha, zero)
        for i in range(size):
            offset = i * N_PROBLEMS
            r = load(residual + offset) - alpha * load(product + offset)
            store(residual + offset, r)
            norm = norm + r * r * load(preconditioner + offset)
        norm = select_greater(alpha, zero, norm, zero)
        cdef vec beta = select_greater(norm, target_norm, norm / previous_norm, zero)
        for i in range(size):
            offset = i * N_PROBLEMS
            p = load(direction + offset)
            store(step + offset, load(step + offset) + alpha * p)
            store(
                direction + offset,
                load(residual + offset) * load(preconditioner + offset) + beta * p,
            )
        store(self.residual_norms + j, norm)
        return mask_greater(norm, target_norm) != 0
