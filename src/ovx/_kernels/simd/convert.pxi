# Conversion of any numeric NumPy dtype to `real`, and checks for non-finite values.

ctypedef fused number_t:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef struct TypedPointer:
    const char* data
    char dtype_kind
    int itemsize


cdef TypedPointer get_typed_pointer(const char* name, cnp.ndarray array) except *:
    """Validate the dtype and alignment of `array`. Errors refer to it as `name`."""
    cdef TypedPointer pointer = TypedPointer(
        cnp.PyArray_BYTES(array), array.descr.kind, cnp.PyArray_ITEMSIZE(array)
    )
    if not (
        pointer.dtype_kind in b"biuf"
        and pointer.itemsize <= 8
        and cnp.PyArray_ISALIGNED(array)
        and cnp.PyArray_ISNOTSWAPPED(array)
    ):
        raise_invalid(
            name, array, "an aligned array of native real numbers of at most 64 bits"
        )
    return pointer


cdef inline void convert_typed(
    const number_t* source, Py_ssize_t stride, Py_ssize_t size, real* out
) noexcept nogil:
    cdef Py_ssize_t i
    if stride == sizeof(number_t):
        for i in range(size):
            out[i] = <real>source[i]
    else:
        for i in range(size):
            out[i] = <real>(<const number_t*>(<const char*>source + i * stride))[0]


cdef inline float decode_float16(uint16_t half) noexcept nogil:
    """Shift the fields to their float32 positions, and adjust the exponent bias."""
    cdef uint32_t magnitude = half & 0x7FFF, bits = (magnitude << 13) + (127 - 15 << 23)
    cdef float value
    if magnitude >= 0x7C00:  # infinity or NaN
        bits |= 0x7F800000
    memcpy(&value, &bits, 4)
    if magnitude < 0x400:  # subnormal
        value = <float>magnitude * <float>(1.0 / (1 << 24))
    return -value if half & 0x8000 else value


cdef inline void convert_float16(
    const char* source, Py_ssize_t stride, Py_ssize_t size, real* out
) noexcept nogil:
    cdef float floats[8]
    cdef Py_ssize_t i, j
    cdef Py_ssize_t n_vectorized = size & -8 if SUPPORTS_FLOAT16 and stride == 2 else 0
    for i in range(0, n_vectorized, 8):
        convert_float16x8(<const uint16_t*>source + i, floats)
        for j in range(8):
            out[i + j] = floats[j]
    for i in range(n_vectorized, size):
        out[i] = decode_float16((<const uint16_t*>(source + i * stride))[0])


cdef void convert_to_reals(
    TypedPointer values, Py_ssize_t offset, Py_ssize_t stride, Py_ssize_t size,
    real* out,
) noexcept nogil:
    """Convert `size` of the `values`. `offset` and `stride` are in bytes."""
    cdef const char* source = values.data + offset
    if values.dtype_kind == b"f":
        if values.itemsize == 2:
            convert_float16(source, stride, size, out)
        elif values.itemsize == 4:
            convert_typed(<const float*>source, stride, size, out)
        else:
            convert_typed(<const double*>source, stride, size, out)
    elif values.dtype_kind == b"i":
        if values.itemsize == 1:
            convert_typed(<const int8_t*>source, stride, size, out)
        elif values.itemsize == 2:
            convert_typed(<const int16_t*>source, stride, size, out)
        elif values.itemsize == 4:
            convert_typed(<const int32_t*>source, stride, size, out)
        else:
            convert_typed(<const int64_t*>source, stride, size, out)
    elif values.itemsize == 1:
        convert_typed(<const uint8_t*>source, stride, size, out)
    elif values.itemsize == 2:
        convert_typed(<const uint16_t*>source, stride, size, out)
    elif values.itemsize == 4:
        convert_typed(<const uint32_t*>source, stride, size, out)
    else:
        convert_typed(<const uint64_t*>source, stride, size, out)


cdef inline bint has_real_dtype(TypedPointer values) noexcept nogil:
    return values.dtype_kind == b"f" and values.itemsize == sizeof(real)


cdef inline bint is_all_finite(const real* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec x
    cdef unsigned finite_lanes = (1U << LANES) - 1
    for i from 0 <= i <= size - LANES by LANES:
        prefetch(values + i + 512)
        x = load(values + i)
        finite_lanes &= mask_equal(x - x, splat(0))
    for i in range(size // LANES * LANES, size):
        finite_lanes *= values[i] - values[i] == 0
    return finite_lanes == (1U << LANES) - 1


cdef int reject_nonfinite(
    const real* values, Py_ssize_t size, bint allow_nan
) except -1 nogil:
    """Raise for infinity, and for NaN unless `allow_nan`. This is the slow path."""
    cdef Py_ssize_t i
    cdef bint found_nan = False, found_infinity = False
    for i in range(size):
        found_nan |= values[i] != values[i]
        found_infinity |= abs(values[i]) == INFINITY
    found_nan &= not allow_nan
    if found_nan or found_infinity:
        raise ValueError(f"Input X contains {'NaN' if found_nan else 'infinity'}.")
    return 0


cdef int check_all_finite(const real* values, Py_ssize_t size) except -1 nogil:
    return 0 if is_all_finite(values, size) else reject_nonfinite(values, size, False)
