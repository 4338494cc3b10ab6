# Conversion of the rows of a CSR matrix to labels.

cdef extern from "Python.h":
    bint PyObject_IS_GC(object)
    void PyObject_GC_UnTrack(void*)

ctypedef fused index_t:
    int32_t
    int64_t

ctypedef fused score_t:
    double
    int64_t


cdef bint has_canonical_rows(
    index_t* indices, index_t* indptr, Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    cdef Py_ssize_t i, row_start, n_descents = 0, size = indptr[n_rows]
    cdef int is_invalid = False
    for i in range(n_rows):
        is_invalid |= indptr[i] > indptr[i + 1]
    for i in range(size):
        is_invalid |= (indices[i] < 0) | (indices[i] >= n_columns)
    if is_invalid:
        return False
    # Count all descents, then subtract those at the start of a row.
    for i in range(1, size):
        n_descents += indices[i] <= indices[i - 1]
    for i in range(n_rows):
        row_start = indptr[i]
        if 0 < row_start < indptr[i + 1]:
            n_descents -= indices[row_start] <= indices[row_start - 1]
    return n_descents == 0


def is_canonical_csr(
    indices not None, indptr not None, Py_ssize_t n_rows, Py_ssize_t n_columns
):
    """Return whether all indices are in bounds, and strictly increase in each row."""
    cdef IndexArray columns = get_index_array(indices, "indices", 0)
    cdef IndexArray offsets = get_index_array(indptr, "indptr", 0)
    cdef bint is_canonical
    if (
        columns.is_int64 != offsets.is_int64
        or offsets.size != n_rows + 1
        or load_index(offsets, 0) != 0
        or load_index(offsets, n_rows) != columns.size
    ):
        return False
    with nogil:
        if columns.is_int64:
            is_canonical = has_canonical_rows(
                <int64_t*>columns.data, <int64_t*>offsets.data, n_rows, n_columns
            )
        else:
            is_canonical = has_canonical_rows(
                <int32_t*>columns.data, <int32_t*>offsets.data, n_rows, n_columns
            )
    return is_canonical


cdef int raise_matrix_changed(Py_ssize_t row_index) except -1:
    raise RuntimeError(f"The matrix changed while row {row_index} was being read.")


def decode_tuples(indices not None, indptr not None, list labels not None):
    """Return a tuple for each row, with the `labels` at its column indices."""
    cdef IndexArray columns = get_index_array(indices, "indices", 0)
    cdef IndexArray offsets = get_index_array(indptr, "indptr", 1)
    cdef Py_ssize_t i, j, start, end, column
    cdef list rows = []
    cdef bint is_acyclic = True
    for label in labels:
        is_acyclic &= not PyObject_IS_GC(label)
    for i in range(offsets.size - 1):
        start, end = load_index(offsets, i), load_index(offsets, i + 1)
        # A finalizer or another thread can run here, and mutate the caller's arrays.
        if not 0 <= start <= end <= columns.size:
            raise_matrix_changed(i)
        row = PyTuple_New(end - start)
        for j in range(start, end):
            column = load_index(columns, j)
            if not 0 <= column < len(labels):
                raise_matrix_changed(i)
            label = labels[column]
            Py_INCREF(label)
            PyTuple_SET_ITEM(row, j - start, label)
        if is_acyclic and start < end:
            # The garbage collector would visit every label before it untracks `row`.
            PyObject_GC_UnTrack(<void*>row)
        rows.append(row)
    return rows


cdef void argmax_rows(
    const score_t* scores,
    IndexArray columns,
    IndexArray offsets,
    Py_ssize_t n_columns,
    Py_ssize_t* out,
) noexcept nogil:
    cdef Py_ssize_t i, j, start, end, argmax, first_zero
    for i in range(offsets.size - 1):
        start, end = load_index(offsets, i), load_index(offsets, i + 1)
        if start == end:
            continue
        argmax = start
        for j in range(start + 1, end):
            if scores[j] > scores[argmax]:
                argmax = j
        out[i] = load_index(columns, argmax)
        if scores[argmax] <= 0 and end - start < n_columns:
            j = start
            while j < end and load_index(columns, j) == j - start:
                j += 1
            first_zero = j - start
            if scores[argmax] < 0 or first_zero < out[i]:
                out[i] = first_zero


def argmax_csr(data, indices not None, indptr not None, Py_ssize_t n_columns):
    """Return the first argmax of each canonical row, including its implicit zeros."""
    cdef IndexArray columns = get_index_array(indices, "indices", 0)
    cdef IndexArray offsets = get_index_array(indptr, "indptr", 1)
    cdef bint is_integer = data.dtype.kind == "i"
    cdef cnp.ndarray scores = np.ascontiguousarray(data, "i8" if is_integer else "f8")
    cdef cnp.ndarray result = np.zeros(offsets.size - 1, np.intp)
    cdef Py_ssize_t* out = <Py_ssize_t*>result.data
    with nogil:
        if is_integer:
            argmax_rows(<int64_t*>scores.data, columns, offsets, n_columns, out)
        else:
            argmax_rows(<double*>scores.data, columns, offsets, n_columns, out)
    return result
