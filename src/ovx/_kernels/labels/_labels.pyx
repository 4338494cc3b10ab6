# cython: binding=False
"""The label kernels, which binarize labels in three steps.

    labels --factorize--> codes --sort or look up--> columns --encode--> indicator

Factorizing gives each distinct label an integer code, so that mapping labels to columns
runs once per distinct label, and encoding reads only integers.
"""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject, PyTypeObject, Py_SIZE
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memset

from ovx._kernels.core.buffer cimport ByteBuffer, view_bytes
from ovx._kernels.core.cpython_api cimport (
    PySequence_Fast_ITEMS,
    PyUnicode_DATA,
    PyUnicode_GET_LENGTH,
    PyUnicode_IS_ASCII,
    PyUnicode_KIND,
)
from ovx._kernels.core.intrinsics cimport prefetch
from ovx._kernels.core.strings cimport (
    BYTES_KEY,
    ArrowStringView,
    ByteSpan,
    InternTable,
    encode_utf8,
)

import reprlib
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

from ovx._kernels.labels.serialized_lists import reject_serialized_list

cnp.import_array()

include "arrow_c_data.pxi"
include "split_strings.pxi"
include "factorize_buffers.pxi"
include "sort_classes.pxi"
include "factorize_objects.pxi"
include "index_array.pxi"
include "encode.pxi"
include "decode.pxi"
include "stratify.pxi"
