# The code that the inference and solver modules share. It is included textually, since
# it must be compiled and inlined for each instruction set and float type.
#
# The instruction sets are baseline (SSE2 or NEON), AVX2 and AVX-512, which uses VNNI if
# the CPU has it. The build uses neither `-march=native`, so that wheels are portable,
# nor `-ffast-math`, which would remove the NaN checks.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON, FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from libc.string cimport memcpy, memset

from ovx._kernels.core.buffer cimport ByteBuffer, view_bytes
from ovx._kernels.core.constants cimport *
from ovx._kernels.core.intrinsics cimport count_trailing_zeros, prefetch

import numpy as np

from ovx._kernels import arrays

cnp.import_array()

include "checks.pxi"
include "vector_math.pxi"
include "gemm.pxi"
include "convert.pxi"
include "csr.pxi"
include "heap.pxi"
include "stage.pxi"
include "scaling.pxi"
include "input.pxi"
