# cython: binding=False
"""The solver kernels that compute in float32."""

include "../simd/all.pxi"
include "design_matrix.pxi"
include "conjugate_gradient.pxi"
include "dual_coordinate_descent.pxi"
include "hard_negatives.pxi"
