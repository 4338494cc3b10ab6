# The conditions of all splits as bit masks over TREE_TILE_ROWS rows.
#
# The rank of a value is the number of its feature's thresholds that it exceeds. A rank
# has a high and a low digit, and each digit has one mask for each d: the rows in which
# it is at least d. Any split is then a function of three masks, and m thresholds need
# only about 2 sqrt(m) masks, which stay in cache.
#
# The masks of one feature, where the last mask of each digit is empty:
#
#     missing | high >= 0, high >= 1, ... | low >= 0, low >= 1, ...
#               ^ bins.high                 ^ bins.low
#
# A value exceeds the threshold of rank (h, l) if high >= h + 1, or if high >= h and
# low >= l + 1. A feature with few thresholds has no low digit.

cdef enum:
    MASK_BYTES = TREE_TILE_ROWS // 8
    # Up to this many vectors of thresholds, each is compared with all rows directly.
    MAX_COMPARED_VECTORS = 2
    BUCKETS_PER_THRESHOLD = 4  # see `FeatureBins`
    MAX_BUCKETS = 1 << 16

cdef struct RowMask:
    uint8_t bytes[MASK_BYTES]

cdef struct FeatureBins:
    int32_t first_threshold, n_thresholds
    int32_t high, low  # the index of the first mask of each digit
    int32_t low_bits  # the size of the low digit
    # Equal-width buckets cover the thresholds. Each stores its lowest rank, from which
    # a binary search that starts with `search_step` finds the exact rank.
    int32_t first_bucket, n_buckets, search_step
    real origin, buckets_per_unit


cdef inline int count_mask_vectors() noexcept nogil:
    return MASK_BYTES // sizeof(bitset)


cdef inline int32_t get_bucket(FeatureBins bins, real value) noexcept nogil:
    cdef real bucket = (value - bins.origin) * bins.buckets_per_unit
    bucket = bucket if bucket > 0 else 0  # NaN maps to bucket 0
    return <int32_t>(bucket if bucket < bins.n_buckets else bins.n_buckets)


cdef inline void set_bit(RowMask* mask, size_t row) noexcept nogil:
    mask.bytes[row >> 3] |= 1 << (row & 7)


cdef inline void accumulate_masks(RowMask* masks, Py_ssize_t count) noexcept nogil:
    """Convert the masks of `digit == d` to those of `digit >= d`."""
    cdef bitset* bits = <bitset*>masks
    cdef bitset suffix
    cdef Py_ssize_t d, w, n_vectors = count_mask_vectors()
    for w in range(n_vectors):
        suffix = bits[(count - 1) * n_vectors + w]
        for d in range(count - 2, -1, -1):
            suffix = suffix | bits[d * n_vectors + w]
            bits[d * n_vectors + w] = suffix


cdef inline void compare_with_threshold(
    const real* values, Py_ssize_t n_rows, real threshold, RowMask* mask
) noexcept nogil:
    cdef Py_ssize_t i, j, k
    cdef unsigned bits
    cdef uint16_t bits16
    for i from 0 <= i < n_rows by 64:
        for j in range(i, i + 64, 16):
            if LANES == 8:
                mask.bytes[j >> 3] = mask_greater(load(values + j), splat(threshold))
                bits = mask_greater(load(values + j + 8), splat(threshold))
                mask.bytes[(j >> 3) + 1] = bits
                continue
            bits = 0
            for k from 0 <= k < 16 by LANES:
                bits |= mask_greater(load(values + j + k), splat(threshold)) << k
            bits16 = <uint16_t>bits
            memcpy(&mask.bytes[j >> 3], &bits16, 2)


@cython.final
cdef class ThresholdBinner:
    """The distinct thresholds of each used feature, and the layout of its masks.

    Mask 0 is always empty.
    """

    cdef ByteBuffer bins_buffer, threshold_buffer, bucket_buffer
    cdef FeatureBins* bins  # [slot]
    cdef const real* thresholds
    cdef const int32_t* buckets
    cdef int32_t[::1] node_ranks  # the rank of the threshold of each split
    cdef Py_ssize_t n_slots, n_masks

    def __init__(self, TraversalEnsemble trees not None):
        self.bins_buffer, self.threshold_buffer = ByteBuffer(), ByteBuffer()
        self.bucket_buffer, self.n_slots, self.n_masks = ByteBuffer(), trees.n_slots, 1
        self.build(trees)
        check_range("n_masks", self.n_masks, 1, (1 << 25) - 1)

    cdef int build(self, TraversalEnsemble trees) except -1:
        cdef Py_ssize_t i, slot, start = 0, n_nodes = trees.roots[trees.n_trees]
        cdef const Py_ssize_t[::1] splits, group_ends
        cdef const TreeNode* nodes = trees.nodes
        # The slots of the nodes are stored in the array that later receives the ranks.
        self.node_ranks = node_slots = np.empty(n_nodes, "i4")
        for i in range(n_nodes):
            self.node_ranks[i] = nodes[i].column // 2 if nodes[i].left != i else -1
        splits, group_ends = arrays.group_splits_by_slot(node_slots, self.n_slots)
        threshold_array = np.empty(splits.shape[0], REAL)
        cdef real[::1] thresholds = threshold_array
        for i in range(splits.shape[0]):
            thresholds[i] = nodes[splits[i]].threshold
        self.bins = <FeatureBins*>self.bins_buffer.get_scratch(
            self.n_slots * sizeof(FeatureBins)
        )
        for slot in range(self.n_slots):
            group = threshold_array[start:group_ends[slot]]
            self.add_feature(
                self.bins + slot, np.unique(group) if len(group) > 1 else group
            )
            for i in range(start, group_ends[slot]):
                self.node_ranks[splits[i]] = self.find_rank(
                    self.bins[slot], thresholds[i]
                )
            start = group_ends[slot]
        return 0

    cdef int add_feature(self, FeatureBins* bins, const real[::1] thresholds) except -1:
        cdef int32_t k, first, bucket, max_bucket_size = 0
        cdef int32_t count = <int32_t>thresholds.shape[0]
        cdef real min_value = INFINITY, max_value = -INFINITY
        bins.first_threshold = self.threshold_buffer.size // sizeof(real)
        bins.n_thresholds, bins.low_bits = count, 0
        while count > MAX_COMPARED_VECTORS * LANES and 2 << 2 * bins.low_bits < count:
            bins.low_bits += 1
        bins.high = self.n_masks + 1
        bins.low = bins.high + (count >> bins.low_bits) + 2
        self.n_masks = bins.low + ((1 << bins.low_bits) + 1 if bins.low_bits else 0)
        for k in range(count):
            if abs(thresholds[k]) < 1e30:  # a larger threshold only separates NaN
                min_value = min(min_value, thresholds[k])
                max_value = max(max_value, thresholds[k])
        bins.n_buckets = min(BUCKETS_PER_THRESHOLD * count, MAX_BUCKETS)
        bins.origin, bins.buckets_per_unit = 0, 1
        if max_value - min_value > 1e-30:
            bins.origin = min_value
            bins.buckets_per_unit = bins.n_buckets / (max_value - min_value)
        bins.first_bucket = self.bucket_buffer.size // sizeof(int32_t)
        k = 0
        for bucket in range(bins.n_buckets + 1):
            first = k
            self.bucket_buffer.append_int32(first)
            while k < count and get_bucket(bins[0], thresholds[k]) == bucket:
                k += 1
            max_bucket_size = max(max_bucket_size, k - first)
        bins.search_step = 1
        while 2 * bins.search_step <= max_bucket_size:
            bins.search_step *= 2
        cdef real* padded_thresholds = <real*>self.threshold_buffer.extend(
            (count + 2 * bins.search_step) * sizeof(real)
        )
        for k in range(count + 2 * bins.search_step):
            padded_thresholds[k] = thresholds[k] if k < count else INFINITY
        self.thresholds = <const real*>self.threshold_buffer.data
        self.buckets = <const int32_t*>self.bucket_buffer.data
        return 0

    cdef inline int32_t find_rank(self, FeatureBins bins, real value) noexcept nogil:
        """Return the rank of `value`, which is 0 for NaN."""
        cdef const real* thresholds = self.thresholds + bins.first_threshold - 1
        cdef int32_t rank = self.buckets[bins.first_bucket + get_bucket(bins, value)]
        cdef int32_t step = bins.search_step
        while step:
            rank += step & -<int32_t>(value > thresholds[rank + step])
            step >>= 1
        return rank

    cdef void encode_dense_column(
        self, Py_ssize_t slot, const real* values, Py_ssize_t n_rows, RowMask* masks
    ) noexcept nogil:
        """Compute all masks of a feature, except the mask of missing values."""
        cdef FeatureBins bins = self.bins[slot]
        cdef const real* thresholds = self.thresholds + bins.first_threshold
        cdef const int32_t* buckets = self.buckets + bins.first_bucket
        cdef int32_t ranks[TREE_TILE_ROWS]
        cdef int32_t is_above, step = bins.search_step
        cdef int32_t max_low = (1 << bins.low_bits) - 1
        cdef RowMask* high = masks + bins.high
        cdef RowMask* low = masks + bins.low
        cdef Py_ssize_t i, bit
        if not bins.low_bits:
            for i in range(bins.n_thresholds):
                compare_with_threshold(values, n_rows, thresholds[i], high + i + 1)
            return
        # `find_rank` with its loops interchanged, so that the searches overlap.
        for i in range(n_rows):
            ranks[i] = get_bucket(bins, values[i])
        for i in range(n_rows):
            ranks[i] = buckets[ranks[i]]
        while step:
            for i in range(n_rows):
                is_above = values[i] > thresholds[ranks[i] + step - 1]
                ranks[i] += step & -is_above
            step >>= 1
        memset(high, 0, (low + max_low + 2 - high) * sizeof(RowMask))
        for bit in range(8):  # outermost, to avoid consecutive writes to one byte
            for i in range((n_rows - bit + 7) >> 3):
                high[ranks[8 * i + bit] >> bins.low_bits].bytes[i] |= 1 << bit
                low[ranks[8 * i + bit] & max_low].bytes[i] |= 1 << bit
        accumulate_masks(high, low - high)
        accumulate_masks(low, max_low + 2)

    cdef inline void encode_stored_value(
        self, Py_ssize_t slot, real value, Py_ssize_t row, RowMask* masks
    ) noexcept nogil:
        """Record a CSR value in zeroed `masks`. `finalize_sparse_masks` must follow."""
        cdef const FeatureBins* bins = self.bins + slot
        cdef int32_t rank
        if bins.n_thresholds == 1:  # typical of binary word features
            rank = value > self.thresholds[bins.first_threshold]
        else:
            rank = self.find_rank(bins[0], value)
        set_bit(masks + bins.high + (rank >> bins.low_bits), row)
        if bins.low_bits:
            set_bit(masks + bins.low + (rank & ((1 << bins.low_bits) - 1)), row)
        if value != value:
            set_bit(masks + bins.high - 1, row)

    cdef void finalize_sparse_masks(
        self, RowMask* masks, bint absent_is_missing
    ) noexcept nogil:
        """Accumulate the masks, and encode each absent value as 0 or as missing."""
        cdef Py_ssize_t slot, d, w, n_vectors = count_mask_vectors()
        cdef FeatureBins bins
        cdef int32_t zero_rank
        cdef bitset absent_mask
        cdef bitset* bits = <bitset*>masks
        for slot in range(self.n_slots):
            bins = self.bins[slot]
            accumulate_masks(masks + bins.high, bins.low - bins.high)
            if bins.low_bits:
                accumulate_masks(masks + bins.low, (1 << bins.low_bits) + 1)
            zero_rank = 0 if absent_is_missing else self.find_rank(bins, 0)
            for w in range(n_vectors):
                absent_mask = ~bits[bins.high * n_vectors + w]
                if absent_is_missing:
                    bits[(bins.high - 1) * n_vectors + w] |= absent_mask
                for d in range((zero_rank >> bins.low_bits) + 1):
                    bits[(bins.high + d) * n_vectors + w] |= absent_mask
                for d in range(1, (zero_rank & ((1 << bins.low_bits) - 1)) + 1):
                    bits[(bins.low + d) * n_vectors + w] |= absent_mask
