# cython: binding=False
"""The inference kernels that compute in float32."""

include "common.pxi"
