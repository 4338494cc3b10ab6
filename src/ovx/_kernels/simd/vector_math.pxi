# Arithmetic on `vec`, which holds LANES values of type `real`.
#
# Loops over vectors are written `for j from 0 <= j < n by LANES`, because Cython
# compiles `range` to a C loop only if its step is a literal.

cdef extern from "vector.h" nogil:
    # Cython treats both types as scalars. Only the C compiler sees their definitions.
    ctypedef double real
    ctypedef double vec
    ctypedef unsigned long long bitset  # a vector of bits
    const int LANES, N_REGISTERS
    vec load(const real* address)
    vec load_floats(const float* address)
    void store(real* address, vec v)
    vec splat(real x)
    real get_lane(vec v, int i)
    vec vec_max(vec a, vec b)  # returns b if either is NaN
    vec vec_min(vec a, vec b)  # returns b if either is NaN
    vec select_greater(vec a, vec b, vec if_true, vec if_false)
    vec select_equal(vec a, vec b, vec if_true, vec if_false)
    unsigned mask_greater(vec a, vec b)  # returns one bit for each lane
    unsigned mask_equal(vec a, vec b)
    vec shift_bits(vec v, int shift)  # shifts left, or right if `shift` < 0
    vec bitwise_or(vec a, vec b)
    vec interleave(vec a, vec b, int bit, int flip)
    vec lookup_table(const real* table, const unsigned char* codes, int n_vectors)
    const bint SUPPORTS_FLOAT16  # whether `convert_float16x8` is implemented
    void convert_float16x8(const unsigned short* address, float* out)

cdef extern from *:
    """
    static const real LANE_INDICES[] = {
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    };
    static const double FACTORIALS[] = {
        1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600
    };
    """
    const real* LANE_INDICES
    const double* FACTORIALS

cdef object REAL = np.dtype(f"f{sizeof(real)}")


cdef inline Py_ssize_t round_up_to_lanes(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES * LANES


cdef inline Py_ssize_t count_vectors(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES


cdef inline real* allocate_scratch(
    ByteBuffer buffer, Py_ssize_t count
) except NULL nogil:
    return <real*>buffer.get_scratch(count * sizeof(real))


cdef inline real* allocate_zeros(ByteBuffer buffer, Py_ssize_t count) except NULL nogil:
    return <real*>memset(allocate_scratch(buffer, count), 0, count * sizeof(real))


cdef pad_row(values, Py_ssize_t n_columns):
    """Broadcast `values` to `n_columns` reals, zero-padded to full vectors."""
    row = np.zeros(round_up_to_lanes(n_columns), REAL)
    row[:n_columns] = values
    return row


cdef inline vec splat_lowest() noexcept nogil:
    """Return the lowest finite value in every lane."""
    return splat(-FLT_MAX if sizeof(real) == 4 else -DBL_MAX)


cdef inline vec vec_abs(vec v) noexcept nogil:
    return vec_max(v, -v)


cdef inline vec mask_tail(vec v, Py_ssize_t count, real fill_value) noexcept nogil:
    """Replace all but the first `count` lanes with `fill_value`."""
    return select_greater(splat(count), load(LANE_INDICES), v, splat(fill_value))


cdef inline unsigned get_lane_mask(Py_ssize_t count) noexcept nogil:
    """Return a bit mask of the first `count` lanes."""
    return (1U << min(LANES, count)) - 1


cdef inline bint has_nan(vec v) noexcept nogil:
    return mask_equal(v, v) != (1U << LANES) - 1


cdef inline vec reduce_max(vec v) noexcept nogil:
    """Return the maximum of the lanes, in every lane."""
    cdef int step
    for step in range(4):
        if 1 << step < LANES:
            v = vec_max(v, interleave(v, v, 0, 1 << step))
    return v


cdef inline vec reduce_sum(vec v) noexcept nogil:
    """Return the sum of the lanes, in every lane."""
    cdef int step
    for step in range(4):
        if 1 << step < LANES:
            v = v + interleave(v, v, 0, 1 << step)
    return v


cdef inline vec reduce_row_max(const real* row, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j, last_start = round_up_to_lanes(size) - LANES
    cdef vec maximum = mask_tail(load(row + last_start), size - last_start, -INFINITY)
    for j from 0 <= j < last_start by LANES:
        maximum = vec_max(maximum, load(row + j))
    return reduce_max(maximum)


cdef inline vec reduce_row_sum(const real* row, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j, last_start = round_up_to_lanes(size) - LANES
    cdef vec total = mask_tail(load(row + last_start), size - last_start, 0)
    for j from 0 <= j < last_start by LANES:
        total = total + load(row + j)
    return reduce_sum(total)


cdef inline Py_ssize_t find_first(
    const real* row, Py_ssize_t size, vec value
) noexcept nogil:
    """Return the first index of `value`, which `row` must contain."""
    cdef Py_ssize_t j, index = 0
    cdef unsigned bits
    # Scan the entire row backward: an early exit would be mispredicted in every row.
    for j from round_up_to_lanes(size) - LANES >= j >= 0 by LANES:
        bits = mask_equal(load(row + j), value)
        index = j + count_trailing_zeros(bits | 0x80000000U) if bits else index
    return index


cdef inline void swap_index_bit(vec* block, int bit) noexcept nogil:
    """Swap `bit` between the row and the lane index: one step of a transpose."""
    cdef int i
    cdef vec upper_row
    if bit < LANES:
        for i in range(LANES):
            if not i & bit:
                upper_row = block[i]
                block[i] = interleave(upper_row, block[i | bit], bit, 0)
                block[i | bit] = interleave(upper_row, block[i | bit], bit, bit)


cdef inline void transpose_block(vec* block) noexcept nogil:
    """Transpose LANES vectors in place."""
    swap_index_bit(block, 8)
    swap_index_bit(block, 4)
    swap_index_bit(block, 2)
    swap_index_bit(block, 1)


cdef inline void load_transposed(
    const real* source, Py_ssize_t stride, Py_ssize_t n_rows, vec* block
) noexcept nogil:
    """Load LANES columns into `block`. Lanes past `n_rows` repeat the last row."""
    cdef int i
    for i in range(LANES):
        block[i] = load(source + min(i, n_rows - 1) * stride)
    transpose_block(block)


cdef void transpose(
    const real* source, Py_ssize_t stride, Py_ssize_t n_rows, Py_ssize_t n_columns,
    real* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Write `out[j, i] = source[i, j]`. The rows of both must be padded."""
    cdef vec block[MAX_LANES]
    cdef Py_ssize_t i, j, k
    for i from 0 <= i < n_rows by LANES:
        for j from 0 <= j < n_columns by LANES:
            load_transposed(source + i * stride + j, stride, n_rows - i, block)
            for k in range(LANES):
                if j + k < n_columns:
                    store(out + (j + k) * out_stride + i, block[k])


cdef inline real get_min_exponent() noexcept nogil:
    """Return the x below which exp(x) is nearly subnormal."""
    return -87 if sizeof(real) == 4 else -708


cdef inline vec vec_exp(vec x, int degree) noexcept nogil:
    """Return exp(x), for `get_min_exponent() <= x <= 2 - get_min_exponent()`.

    The `degree` of the Taylor polynomial must be a constant of at most 12.
    """
    cdef bint is_float32 = sizeof(real) == 4
    cdef int k, mantissa_bits = 23 if is_float32 else 52
    # Adding the bias rounds to an integer, with a biased exponent in the low bits.
    cdef vec rounding_bias = splat(
        1.5 * (1LL << mantissa_bits) + (127 if is_float32 else 1023)
    )
    cdef vec biased_n = x * splat(1.4426950408889634) + rounding_bias  # x / log(2)
    cdef vec n = biased_n - rounding_bias
    # exp(x) = 2**n * exp(r), with log(2) split in two so that r is exact.
    cdef vec r = x - n * splat(0.693359375) + n * splat(2.1219444005469057e-4)
    cdef double coefficient = 1.0 / FACTORIALS[degree]
    cdef vec series = splat(coefficient)
    for k in range(degree, 0, -1):
        coefficient *= k
        series = series * r + splat(coefficient)
    return series * shift_bits(biased_n, mantissa_bits)


cdef inline vec exp_nonpositive(vec x) noexcept nogil:
    """Return exp(x) for x <= 0, flushing nearly subnormal results to 0."""
    cdef vec value = vec_exp(x, 6 if sizeof(real) == 4 else 11)
    return select_greater(splat(get_min_exponent()), x, splat(0), value)


cdef inline vec vec_sigmoid(vec x) noexcept nogil:
    # At the upper bound exp overflows to infinity, so the result is 0. NaN propagates.
    x = vec_min(splat(2 - get_min_exponent()), vec_max(splat(get_min_exponent()), -x))
    # One more term than `exp_nonpositive`, because log odds amplify the last digits.
    return splat(1) / (splat(1) + vec_exp(x, 6 if sizeof(real) == 4 else 12))


cdef inline vec vec_log(vec x) noexcept nogil:
    """Return log(x) for a positive x that is not subnormal."""
    cdef bint is_float32 = sizeof(real) == 4
    cdef int k, mantissa_bits = 23 if is_float32 else 52
    cdef int n_terms = 5 if is_float32 else 11
    # x = 2**n * r, with sqrt(1/2) <= r <= sqrt(2).
    cdef vec exponent = shift_bits(x * splat(1.4142135623730951), -mantissa_bits)
    cdef vec power = shift_bits(exponent, mantissa_bits)
    cdef vec integer_bias = splat(1LL << mantissa_bits)
    cdef vec exponent_bias = splat(127 if is_float32 else 1023)
    cdef vec n = bitwise_or(exponent, integer_bias) - integer_bias - exponent_bias
    # log(r) = 2 * atanh(s), whose series has only odd powers.
    cdef vec s = (x - power) / (x + power), series = splat(0)
    for k in range(n_terms - 1, -1, -1):
        series = series * (s * s) + splat(2.0 / (2 * k + 1))
    return n * splat(0.6931471805599453) + s * series
