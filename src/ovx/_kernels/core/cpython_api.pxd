# CPython functions and macros, declared on `PyObject*` to avoid reference counting.

from cpython.object cimport PyObject


cdef extern from "Python.h":
    PyObject** PySequence_Fast_ITEMS(PyObject* sequence)
    bint PyUnicode_IS_ASCII(PyObject* text)
    int PyUnicode_KIND(PyObject* text)
    void* PyUnicode_DATA(PyObject* text)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject* text)
