# The inference kernels that are built for both float types.

include "../simd/all.pxi"

include "computed_input.pxi"
include "linear.pxi"
include "quantized_linear.pxi"
include "sparse_linear.pxi"
include "tree_traversal.pxi"
include "tree_binning.pxi"
include "tree_bitsliced.pxi"
include "tree_ensemble.pxi"
include "columns.pxi"
include "activations.pxi"
include "few_classes.pxi"
include "calibration.pxi"

include "sink.pxi"
include "score_sinks.pxi"
include "argmax.pxi"
include "top_k_sinks.pxi"
include "threshold_sinks.pxi"
include "pairwise_vote.pxi"
include "qweighted.pxi"

n_lanes = LANES
supports_quantization = SUPPORTS_QUANTIZATION
