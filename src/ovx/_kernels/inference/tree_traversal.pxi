# Trees as arrays of nodes, and root-to-leaf traversal, which is used for few rows.
#
# The traversal reads two columns for each used feature. A missing value is -inf in the
# first, so it goes left, and NaN in the second, so it goes right.

cdef enum:
    MAX_CURSORS = 128  # interleaved traversals, which hide each other's load latency

cdef struct TreeNode:
    real threshold  # infinity for a leaf
    int32_t column
    int32_t left  # the right child is at `left + 1`; for a leaf, its own index


cdef inline size_t select_child(const TreeNode* node, const real* row) noexcept nogil:
    return <size_t>node.left + (not row[node.column] <= node.threshold)


cdef inline void store_column_pair(real* columns, real value) noexcept nogil:
    columns[0], columns[1] = value if value > -INFINITY else -INFINITY, value


@cython.final
cdef class TraversalEnsemble:
    """The validated trees of several models, in the float type of this module.

    The nodes of each tree are in breadth-first order, so no child indices are given
    that could form a cycle. `features` is -1 for a leaf, and `values` has the threshold
    of a split or the value of a leaf. A row goes right if its feature exceeds the
    threshold in float64. The importers adjust thresholds so that this one rule
    reproduces the comparison of each library.
    """

    cdef ByteBuffer node_buffer
    cdef TreeNode* nodes
    cdef const real[::1] values  # [node]; used for leaves
    cdef const int32_t[::1] roots  # [tree], followed by the total node count
    cdef const int32_t[::1] tree_models  # [tree]
    cdef const int32_t[::1] used_features  # [slot]: feature index, ascending
    cdef const int32_t[::1] feature_slots  # [feature]: slot index, or -1 if unused
    cdef const real[::1] intercepts, divisors  # [model]
    cdef Py_ssize_t n_trees, n_slots
    cdef readonly double steps_per_row  # the estimated cost of traversing all trees

    def __init__(
        self, *, features, values, missing_goes_right, node_counts, tree_counts,
        intercepts, divisors, n_features,
    ):
        cdef Py_ssize_t n_models = len(intercepts)
        check_equal("len(tree_counts)", len(tree_counts), "len(intercepts)", n_models)
        check_equal("len(divisors)", len(divisors), "len(intercepts)", n_models)
        (
            self.roots, self.tree_models, self.used_features, self.feature_slots,
            self.steps_per_row,
        ) = arrays.build_tree_index(features, node_counts, tree_counts, n_features)
        self.n_trees, self.n_slots = len(node_counts), self.used_features.shape[0]
        self.intercepts, self.divisors = intercepts, arrays.cast(divisors, REAL)
        self.values = arrays.cast(values, REAL)
        self.build_nodes(
            arrays.cast(features, "i4"),
            arrays.round_down(values, REAL),
            arrays.cast(missing_goes_right, "u1"),
        )

    cdef int build_nodes(
        self, const int32_t[::1] features, const real[::1] thresholds,
        const uint8_t[::1] missing_goes_right,
    ) except -1:
        """In breadth-first order, each split takes the next two nodes as children."""
        cdef Py_ssize_t tree, i, n_nodes = features.shape[0]
        cdef int32_t child, column
        check_equal("len(values)", thresholds.shape[0], "len(features)", n_nodes)
        check_equal(
            "len(missing_goes_right)", missing_goes_right.shape[0], "len(features)",
            n_nodes,
        )
        self.node_buffer = ByteBuffer()
        self.nodes = <TreeNode*>self.node_buffer.get_scratch(n_nodes * sizeof(TreeNode))
        for tree in range(self.n_trees):
            child = self.roots[tree] + 1
            for i in range(self.roots[tree], self.roots[tree + 1]):
                if i >= child:
                    raise_invalid("node", i, "a root or the child of an earlier split")
                if features[i] < 0:
                    self.nodes[i] = TreeNode(INFINITY, 0, <int32_t>i)
                    continue
                if thresholds[i] != thresholds[i]:
                    raise_invalid("node", i, "a split whose threshold is not NaN")
                if child + 1 >= self.roots[tree + 1]:
                    raise_invalid("node", i, "a split with two children in its tree")
                column = 2 * self.feature_slots[features[i]]
                column += missing_goes_right[i] != 0
                self.nodes[i] = TreeNode(thresholds[i], column, child)
                child += 2
        return 0

    cdef void accumulate_leaves(
        self, Tile rows, Py_ssize_t n_rows, Tile sums
    ) noexcept nogil:
        """Add the leaf values to `sums`, which is [model][row], in tree order."""
        if n_rows == 1:  # Specialize: with one row, a cursor needs no row pointer.
            self.traverse_trees(rows, 1, sums)
        else:
            self.traverse_trees(rows, n_rows, sums)

    cdef inline void traverse_trees(
        self, Tile rows, Py_ssize_t n_rows, Tile sums
    ) noexcept nogil:
        cdef const TreeNode* nodes = self.nodes
        cdef const int32_t* roots = &self.roots[0]
        cdef const int32_t* tree_models = &self.tree_models[0]
        cdef const real* values = &self.values[0]
        cdef real* cursor_rows[MAX_CURSORS]
        cdef real* cursor_sums[MAX_CURSORS]
        cdef uint32_t cursor_nodes[MAX_CURSORS]
        cdef uint32_t active_ids[MAX_CURSORS]
        cdef const real* x
        cdef real total
        cdef size_t node, k, i, child, n_cursors, n_active, n_remaining
        cdef Py_ssize_t tree = 0, row = 0
        while tree < self.n_trees:
            n_cursors = min(MAX_CURSORS, (self.n_trees - tree) * n_rows - row)
            for k in range(n_cursors):
                cursor_nodes[k], active_ids[k] = roots[tree], k
                cursor_sums[k] = get_address(sums, tree_models[tree], row)
                if n_rows > 1:
                    cursor_rows[k] = get_address(rows, row, 0)
                    row += 1
                if n_rows == 1 or row == n_rows:
                    tree, row = tree + 1, 0
            n_active = n_cursors
            while n_active:  # cursors at a leaf are removed without a branch
                n_remaining = 0
                for i in range(n_active):
                    k = active_ids[i]
                    node = cursor_nodes[k]
                    x = rows.data if n_rows == 1 else cursor_rows[k]
                    child = select_child(nodes + node, x)
                    prefetch(nodes + child)
                    cursor_nodes[k], active_ids[n_remaining] = child, k
                    n_remaining += child != node
                n_active = n_remaining
            k = 0
            while k < n_cursors:  # consecutive terms of one sum are added in a register
                i, total = k, cursor_sums[k][0]
                while k < n_cursors and cursor_sums[k] == cursor_sums[i]:
                    total, k = total + values[cursor_nodes[k]], k + 1
                cursor_sums[i][0] = total
