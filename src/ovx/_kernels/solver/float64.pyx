# cython: binding=False
"""The solver kernels that compute in float64."""

include "../simd/all.pxi"
include "design_matrix.pxi"
include "conjugate_gradient.pxi"
include "losses.pxi"
