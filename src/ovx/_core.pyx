# cython: binding=False
"""The entry point of the Cython code. The kernels are under `_kernels/`:

- Vote tallying is in `inference/pairwise_vote.pxi`.
- Score normalization is in `inference/activations.pxi`.
- Binarization is in `labels/`: `encode.pxi` writes indicator matrices, and
  `decode.pxi` reads them.
- Term counting is in `text/`, and the training solvers are in `solver/`.

`inference/` and `solver/` are compiled for each instruction set and float type, and
`dispatch.py` selects a build. The other extensions are scalar and compiled once.

This extension has CPU feature detection, fingerprints for cache invalidation, the fast
path for small batches and tree validation. It also exports the kernels' constants.
"""

cimport cython
cimport numpy as cnp
from cpython.dict cimport PyDict_GetItem, PyDict_Next
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ovx._kernels.core.buffer cimport ByteBuffer
from ovx._kernels.core.constants cimport MIN_LARGE_BATCH_ROWS, MIN_MEDIUM_BATCH_ROWS
from ovx._kernels.core.cpython_api cimport PySequence_Fast_ITEMS
from ovx._kernels.core.intrinsics cimport prefetch

import sys
from functools import update_wrapper
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

import numpy as np
from scipy.sparse import csr_array, csr_matrix

import ovx._kernels.core.constants as constants

cnp.import_array()
# Not `import *`, which would assign to the C constants that this module cimports.
globals().update([item for item in vars(constants).items() if item[0].isupper()])


@cython.final
cdef class RawCsr:
    """The arrays of a CSR matrix, without the cost of SciPy's constructor."""


include "_kernels/core/cpu_features.pxi"
include "_kernels/core/fingerprint.pxi"
include "_kernels/core/fast_path.pxi"
include "_kernels/core/tree_validation.pxi"
