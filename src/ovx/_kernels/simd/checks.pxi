# Argument checks. They take C values, so a check that passes creates no Python object.

from cpython.exc cimport PyErr_Format
from cpython.ref cimport PyObject


cdef int raise_invalid(const char* name, value, const char* expected) except -1:
    PyErr_Format(ValueError, "%s=%R must be %s.", name, <PyObject*>value, expected)
    return -1


cdef int check_equal(
    const char* name, Py_ssize_t value, const char* other_name, Py_ssize_t other_value
) except -1 nogil:
    if value != other_value:
        with gil:
            PyErr_Format(
                ValueError, "%s=%zd does not match %s=%zd.", name, value, other_name,
                other_value,
            )
    return 0


cdef int check_range(
    const char* name, Py_ssize_t value, Py_ssize_t low, Py_ssize_t high
) except -1 nogil:
    """Raise ValueError unless `low <= value <= high`."""
    if not low <= value <= high:
        with gil:
            PyErr_Format(
                ValueError, "%s=%zd must be between %zd and %zd.", name, value, low,
                high,
            )
    return 0


cdef inline int check_ndim(
    const char* name, cnp.ndarray array, int expected_ndim
) except -1:
    return check_equal(name, array.ndim, "expected_ndim", expected_ndim)
