# cython: binding=False
"""The inference kernels that compute in float64."""

include "common.pxi"

# These stages need the precision of float64, so no float32 version is built.
include "kernel_svm.pxi"
include "classifier_chain.pxi"
include "pairwise_coupling.pxi"
include "vote_scores.pxi"
