# Bitsliced evaluation of trees on TREE_TILE_ROWS rows at once, with one bit per row.
#
# Number the leaves of a tree from left to right. Each split divides a range of leaves
# [a, b) at some s, and has a boundary mask: the rows whose leaf is s or later. At any
# depth that is `boundary[b] | (boundary[a] & goes_right)`. The distinct leaf values get
# Gray codes, so each bit plane of the rows' codes is the XOR of a few boundary masks.
# The planes are transposed to one byte per row, which indexes the value to add.

cdef enum:
    MAX_PLANES = 8
    MAX_BOUNDARIES = 1 << 16
    ALL_ROWS = 0  # the boundary before the first leaf
    NO_ROWS = 1  # the boundary after the last leaf; split boundaries start at 2

cdef struct BitslicedSplit:
    uint32_t high, low  # goes_right is `masks[high + 1] | (masks[high] & masks[low])`
    uint16_t before, after  # the boundaries of its range of leaves

cdef struct BitslicedTreeHeader:
    int32_t n_splits, n_planes
    uint16_t n_terms[MAX_PLANES]  # the number of boundaries in the XOR of each plane


cdef inline void swap_bits(
    bitset* a, bitset* b, int shift, uint64_t mask
) noexcept nogil:
    cdef bitset difference = ((a[0] >> shift) ^ b[0]) & mask
    b[0] ^= difference
    a[0] ^= difference << shift


cdef inline void transpose_bits(bitset* rows) noexcept nogil:
    """In each byte, swap bit j of row i with bit i of row j."""
    cdef int i
    for i in range(4):
        swap_bits(rows + 2 * i, rows + 2 * i + 1, 1, 0x5555555555555555ULL)
    for i in range(4):
        swap_bits(rows + i + (i & 2), rows + i + (i & 2) + 2, 2, 0x3333333333333333ULL)
    for i in range(4):
        swap_bits(rows + i, rows + i + 4, 4, 0x0F0F0F0F0F0F0F0FULL)


cdef inline void compute_boundaries(
    const BitslicedSplit* splits, const uint32_t* missing_masks, Py_ssize_t n_splits,
    const bitset* masks, bitset* boundaries,
) noexcept nogil:
    """`missing_masks` is NULL, or indexes each split's missing values that go right."""
    cdef Py_ssize_t k, w, n = count_mask_vectors()
    cdef BitslicedSplit split
    cdef bitset right_mask
    for k in range(n_splits):
        split = splits[k]
        for w in range(n):
            right_mask = masks[split.high * n + w] & masks[split.low * n + w]
            right_mask = right_mask | masks[split.high * n + n + w]
            if missing_masks != NULL:
                right_mask = right_mask | masks[missing_masks[k] * n + w]
            right_mask = right_mask & boundaries[split.before * n + w]
            boundaries[(k + 2) * n + w] = right_mask | boundaries[split.after * n + w]


cdef inline const uint16_t* compute_leaf_codes(
    const BitslicedTreeHeader* header, const uint16_t* terms, const bitset* boundaries,
    RowMask* codes,
) noexcept nogil:
    """Write one byte per row, as [row % 8][row // 8]. Return the next tree's terms."""
    cdef bitset planes[MAX_PLANES]
    cdef const uint16_t* term = terms
    cdef Py_ssize_t w, plane, _k, n = count_mask_vectors()
    for w in range(n):
        term = terms
        for plane in range(MAX_PLANES):
            planes[plane] = boundaries[NO_ROWS * n]
        for plane in range(MAX_PLANES):
            if plane == header.n_planes:
                break
            for _k in range(header.n_terms[plane]):
                planes[plane] ^= boundaries[term[0] * n + w]
                term += 1
        transpose_bits(planes)
        for plane in range(MAX_PLANES):
            (<bitset*>codes)[plane * n + w] = planes[plane]
    return term


cdef inline void add_leaf_values(
    const real* values, int n_vectors, const RowMask* codes, Py_ssize_t n_bytes,
    real* sums,
) noexcept nogil:
    """`codes` and `sums` are [row % 8][row // 8], with `row // 8 < n_bytes`."""
    cdef vec registers[4]
    cdef Py_ssize_t i, bit
    cdef real* out
    if n_vectors <= 4:
        for i in range(n_vectors):
            registers[i] = load(values + i * LANES)
        values = <const real*>registers
    for i from 0 <= i < n_bytes by LANES:
        for bit in range(8):
            out = sums + bit * MASK_BYTES + i
            store(
                out, load(out) + lookup_table(values, &codes[bit].bytes[i], n_vectors)
            )


cdef inline void copy_in_row_order(
    const real* totals, Py_ssize_t n_rows, real* out
) noexcept nogil:
    cdef Py_ssize_t i, bit
    for i in range((n_rows + 7) // 8):
        for bit in range(8):
            out[8 * i + bit] = totals[bit * MASK_BYTES + i]


@cython.final
cdef class BitslicedEnsemble:
    """`trees` as operations on row masks.

    `is_supported` is False if a tree has over 256 distinct leaf values, or more splits
    than a 16-bit boundary index allows.
    """

    cdef TraversalEnsemble trees
    cdef ThresholdBinner binner
    cdef ByteBuffer headers, splits, missing_masks, terms, values
    cdef Py_ssize_t max_boundaries
    cdef readonly bint is_supported
    cdef readonly double steps_per_block  # the estimated cost, in traversal steps

    def __init__(self, TraversalEnsemble trees not None):
        self.trees, self.headers, self.splits = trees, ByteBuffer(), ByteBuffer()
        self.missing_masks, self.terms = ByteBuffer(), ByteBuffer()
        self.values = ByteBuffer()
        self.is_supported = self.build()

    cdef bint build(self) except -1:
        """Encode all trees. Return False if any tree is too large."""
        cdef Py_ssize_t tree, max_nodes = 0, n_trees = self.trees.n_trees
        cdef const int32_t* roots = &self.trees.roots[0]
        cdef BitslicedTreeHeader* header
        for tree in range(n_trees):
            max_nodes = max(max_nodes, roots[tree + 1] - roots[tree])
        self.max_boundaries = max_nodes // 2 + 2
        if self.max_boundaries >= MAX_BOUNDARIES:
            return False
        self.binner = ThresholdBinner(self.trees)
        cdef ByteBuffer buffer = ByteBuffer()
        cdef Py_ssize_t size = max_nodes + 1
        cdef int32_t* before = <int32_t*>buffer.get_scratch(4 * size * sizeof(int32_t))
        cdef int32_t* scratch = before + size
        for tree in range(n_trees):
            header = <BitslicedTreeHeader*>self.headers.extend(sizeof(header[0]))
            memset(header, 0, sizeof(header[0]))
            self.add_splits(tree, header, before, scratch)
            if not self.add_leaves(
                tree, header, before, scratch, scratch + size, scratch + 2 * size
            ):
                return False
        self.values.extend(4 * LANES * sizeof(real))  # tables are read in full vectors
        self.binner.node_ranks = None  # `splits` now encodes the ranks
        # Per vector, a split or a mask costs about one step, and a tree's codes ten.
        cdef Py_ssize_t n_splits = self.splits.size // sizeof(BitslicedSplit)
        self.steps_per_block = (n_splits + 10 * n_trees + self.binner.n_masks) * (
            1 + count_mask_vectors()
        )
        return True

    cdef int add_splits(
        self, Py_ssize_t tree, BitslicedTreeHeader* header, int32_t* before,
        int32_t* after,
    ) except -1:
        """Also write the boundaries `before` and `after` the leaves of each node."""
        cdef Py_ssize_t i, child, root = self.trees.roots[tree]
        cdef TreeNode node
        cdef FeatureBins bins
        cdef BitslicedSplit* split
        cdef int32_t rank, low
        before[0], after[0] = ALL_ROWS, NO_ROWS
        for i in range(self.trees.roots[tree + 1] - root):
            node = self.trees.nodes[root + i]
            if node.left == root + i:
                continue
            bins = self.binner.bins[node.column // 2]
            rank = self.binner.node_ranks[root + i]
            low = bins.low + rank % (1 << bins.low_bits) + 1 if bins.low_bits else 0
            split = <BitslicedSplit*>self.splits.extend(sizeof(BitslicedSplit))
            split[0] = BitslicedSplit(
                bins.high + (rank >> bins.low_bits), low, before[i], after[i]
            )
            self.missing_masks.append_int32(bins.high - 1 if node.column & 1 else 0)
            child = node.left - root
            before[child], after[child + 1] = before[i], after[i]
            after[child] = before[child + 1] = 2 + header.n_splits
            header.n_splits += 1
        return 0

    cdef bint add_leaves(
        self, Py_ssize_t tree, BitslicedTreeHeader* header, const int32_t* before,
        int32_t* stack, int32_t* boundaries, int32_t* flipped_bits,
    ) except -1:
        """Assign a code to each leaf. Return False if there are too many values.

        The last three arguments are scratch: the unvisited nodes, and for each leaf its
        boundary and the XOR of its code with that of the previous leaf.
        """
        cdef real table[1 << MAX_PLANES]  # [code]
        cdef int32_t node, root = self.trees.roots[tree], code, previous_code = 0
        cdef Py_ssize_t k, plane, stack_size = 1, n_leaves = 0, n_values = 0
        memset(table, 0, sizeof(table))
        stack[0] = root
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            if self.trees.nodes[node].left != node:
                stack[stack_size] = self.trees.nodes[node].left + 1
                stack[stack_size + 1] = self.trees.nodes[node].left
                stack_size += 2
                continue
            k = 0
            while k < n_values and table[k ^ k >> 1] != self.trees.values[node]:
                k += 1
            if k == 1 << MAX_PLANES:
                return False
            code, n_values = <int32_t>(k ^ k >> 1), max(n_values, k + 1)
            table[code] = self.trees.values[node]
            boundaries[n_leaves] = before[node - root]
            flipped_bits[n_leaves] = code ^ previous_code
            previous_code, n_leaves = code, n_leaves + 1
        while 1 << header.n_planes < n_values:
            header.n_planes += 1
        for plane in range(header.n_planes):
            for k in range(n_leaves):
                if flipped_bits[k] >> plane & 1:
                    (<uint16_t*>self.terms.extend(2))[0] = <uint16_t>boundaries[k]
                    header.n_terms[plane] += 1
        k = sizeof(real) << header.n_planes
        memcpy(self.values.extend(k), table, k)
        return True

    cdef void accumulate_leaves(
        self, const RowMask* masks, bint has_missing, Py_ssize_t n_rows,
        RowMask* scratch, Tile sums,
    ) noexcept nogil:
        """Add the leaf values to `sums`, which is [model][row], in tree order.

        All sums of a model must start equal. `count_scratch_masks` sizes `scratch`.
        """
        cdef const BitslicedTreeHeader* header = <BitslicedTreeHeader*>self.headers.data
        cdef const BitslicedSplit* splits = <BitslicedSplit*>self.splits.data
        cdef const uint32_t* missing_masks = <uint32_t*>self.missing_masks.data
        cdef const uint16_t* terms = <uint16_t*>self.terms.data
        cdef const real* values = <real*>self.values.data
        cdef const bitset* bits = <bitset*>masks
        cdef RowMask* codes = scratch
        cdef real* totals = <real*>(codes + 8)
        cdef bitset* boundaries = <bitset*>(totals + TREE_TILE_ROWS)
        cdef const int32_t* models = &self.trees.tree_models[0]
        cdef Py_ssize_t tree, i, n_splits, n_values, n_bytes = (n_rows + 7) // 8
        memset(<RowMask*>boundaries + ALL_ROWS, 255, sizeof(RowMask))
        memset(<RowMask*>boundaries + NO_ROWS, 0, sizeof(RowMask))
        for tree in range(self.trees.n_trees):
            if tree == 0 or models[tree] != models[tree - 1]:
                for i from 0 <= i < TREE_TILE_ROWS by LANES:
                    store(totals + i, splat(get_address(sums, models[tree], 0)[0]))
            n_splits = header.n_splits
            if has_missing:
                compute_boundaries(splits, missing_masks, n_splits, bits, boundaries)
            else:
                compute_boundaries(splits, NULL, n_splits, bits, boundaries)
            terms = compute_leaf_codes(header, terms, boundaries, codes)
            n_values = 1 << header.n_planes
            if n_values <= 2 * LANES:
                add_leaf_values(values, 2, codes, n_bytes, totals)
            elif n_values <= 4 * LANES:
                add_leaf_values(values, 4, codes, n_bytes, totals)
            else:
                add_leaf_values(values, 1 << MAX_PLANES, codes, n_bytes, totals)
            splits, missing_masks = splits + n_splits, missing_masks + n_splits
            values, header = values + n_values, header + 1
            if tree + 1 == self.trees.n_trees or models[tree] != models[tree + 1]:
                copy_in_row_order(totals, n_rows, get_address(sums, models[tree], 0))

    cdef inline Py_ssize_t count_scratch_masks(self) noexcept nogil:
        return 8 + TREE_TILE_ROWS * sizeof(real) // MASK_BYTES + self.max_boundaries
