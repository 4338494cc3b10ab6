# Constants shared by the kernels and Python, which imports them from `ovx._core`.

cpdef enum:
    PANEL_WIDTH = 64  # number of models whose weights are interleaved in one panel
    MAX_LANES = 16  # lanes in the widest vector: the maximum overrun of a row read
    MAX_FEW_CLASSES = 16  # up to this many classes, kernels vectorize across rows
    TILE_ROWS = 96  # a multiple of each register block height and each lane count
    # Plans are specialized for three batch size ranges, with these boundaries.
    MIN_MEDIUM_BATCH_ROWS = 16
    MIN_LARGE_BATCH_ROWS = 96
    MAX_QUANTIZED_FEATURES = 1 << 16  # with more, rounding dominates a 16-bit score
    TREE_TILE_ROWS = 512  # rows in a tile of a tree ensemble: one cache line of bits
    PROBLEM_BLOCK_SIZE = 16  # binary problems that the joint solver fits together

# Loss functions of the joint solver.
cpdef enum:
    LOGISTIC_LOSS
    SQUARED_HINGE_LOSS
    SQUARED_LOSS

# Character class flags, the casing flags that decide a Greek final sigma, and the
# document size limit.
cpdef enum:
    WORD_CLASS = 1
    SPACE_CLASS = 2
    CASED = 1
    CASE_IGNORABLE = 2
    MAX_DOCUMENT_BYTES = 2_000_000_000  # offsets within a document are 32-bit

# Elementwise scaling operations. The last three divide by the norm of the row.
cpdef enum:
    SUBTRACT
    DIVIDE
    MULTIPLY
    CLIP_MIN
    CLIP_MAX
    NORMALIZE_L1
    NORMALIZE_L2
    NORMALIZE_MAX

# The value that each model of a classifier chain passes to the later models.
cpdef enum:
    FEEDBACK_PREDICTION
    FEEDBACK_DECISION_VALUE
    FEEDBACK_HARD_SIGMOID
    FEEDBACK_SIGMOID
    FEEDBACK_LOG_SIGMOID
