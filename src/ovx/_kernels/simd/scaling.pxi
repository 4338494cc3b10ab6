# The arithmetic of scalers. Each operation is rounded as in NumPy, so that a scaled
# value falls on the same side of any threshold.


cdef inline void apply_operation(
    int operation, real* values, const real* operands, const int32_t* indices,
    Py_ssize_t size,
) noexcept nogil:
    """`indices` maps each value to its operand, or is NULL for a dense row."""
    cdef Py_ssize_t j
    cdef real x, operand
    for j in range(size):
        x, operand = values[j], operands[j if indices == NULL else indices[j]]
        if operation == SUBTRACT:
            values[j] = x - operand
        elif operation == DIVIDE:
            values[j] = x / operand
        elif operation == MULTIPLY:
            values[j] = x * operand
        elif operation == CLIP_MIN:
            values[j] = operand if x < operand else x
        else:
            values[j] = operand if x > operand else x


cdef inline double compute_norm(
    int operation, const real* values, Py_ssize_t size
) noexcept nogil:
    """`values` must be followed by readable memory."""
    cdef Py_ssize_t j
    cdef vec x, total = splat(0)
    for j from 0 <= j < size by LANES:
        x = vec_abs(mask_tail(load(values + j), min(LANES, size - j), 0))
        if operation == NORMALIZE_MAX:
            total = vec_max(total, x)
        else:
            total = total + (x * x if operation == NORMALIZE_L2 else x)
    if operation == NORMALIZE_MAX:
        return get_lane(reduce_max(total), 0)
    total = reduce_sum(total)
    return sqrt(get_lane(total, 0)) if operation == NORMALIZE_L2 else get_lane(total, 0)


@cython.final
cdef class ScalingProgram:
    """A sequence of `operations`, each with one row of `operands`.

    With `round_to_float32`, the result of each operation is rounded to float32.
    """

    cdef const int[::1] operations
    cdef const real[:, ::1] operands
    cdef bint round_to_float32, has_norm

    def __init__(self, operations, operands, bint round_to_float32):
        check_equal("len(operands)", len(operands), "len(operations)", len(operations))
        self.operations = np.array(operations, np.intc)
        self.operands = np.array(operands, REAL)
        self.round_to_float32 = round_to_float32
        self.has_norm = max(operations) >= NORMALIZE_L1

    cdef inline int apply(
        self, real* values, const int32_t* indices, Py_ssize_t size
    ) except -1 nogil:
        """Scale one row in place. `indices` has its columns, or is NULL if dense."""
        cdef Py_ssize_t k, j
        cdef const real* operands
        cdef real norm
        # Check first: clipping would hide infinity, and a norm would propagate it.
        if not is_all_finite(values, size):
            reject_nonfinite(values, size, not self.has_norm)
        for k in range(self.operations.shape[0]):
            operands = &self.operands[k, 0]
            if self.operations[k] >= NORMALIZE_L1:
                norm = <real>compute_norm(self.operations[k], values, size)
                if norm > (self.get_min_dense_norm() if indices == NULL else 0):
                    for j in range(size):
                        values[j] /= norm
            elif indices == NULL:  # a literal NULL lets the compiler vectorize the loop
                apply_operation(self.operations[k], values, operands, NULL, size)
            else:
                apply_operation(self.operations[k], values, operands, indices, size)
            if self.round_to_float32 and sizeof(real) == 8:
                for j in range(size):
                    values[j] = <float>values[j]
        return 0

    cdef inline real get_min_dense_norm(self) noexcept nogil:
        """scikit-learn treats a smaller norm of a dense row as rounding noise."""
        return 10 * (FLT_EPSILON if self.round_to_float32 else DBL_EPSILON)
