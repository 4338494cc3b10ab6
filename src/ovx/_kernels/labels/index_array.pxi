# Access to CSR index arrays, which are int32 or int64.
#
# The scalar extensions avoid typed memoryviews and fused `def` functions,
# whose support code would double their compile time.

cdef struct IndexArray:
    char* data
    Py_ssize_t size
    bint is_int64


cdef IndexArray get_index_array(
    cnp.ndarray array, str name, Py_ssize_t min_size
) except *:
    """Return a view of `array`. `name` is its parameter name, for the error message."""
    if not (
        array.ndim == 1
        and array.shape[0] >= min_size
        and cnp.PyArray_ISSIGNED(array)
        and cnp.PyArray_ITEMSIZE(array) >= 4
        and cnp.PyArray_IS_C_CONTIGUOUS(array)
        and cnp.PyArray_ISNOTSWAPPED(array)
    ):
        raise ValueError(
            f"{name} must be a contiguous int32 or int64 vector of size >= {min_size}, "
            f"got dtype={array.dtype} and shape={(<object>array).shape}."
        )
    return IndexArray(array.data, array.shape[0], cnp.PyArray_ITEMSIZE(array) == 8)


cdef inline int64_t load_index(IndexArray array, Py_ssize_t i) noexcept nogil:
    return (<int64_t*>array.data)[i] if array.is_int64 else (<int32_t*>array.data)[i]


cdef inline void store_index(
    IndexArray array, Py_ssize_t i, int64_t value
) noexcept nogil:
    if array.is_int64:
        (<int64_t*>array.data)[i] = value
    else:
        (<int32_t*>array.data)[i] = <int32_t>value
