# Validation and breadth-first ordering of the nodes of imported trees.


def sort_breadth_first(
    cnp.ndarray[int64_t] left_children not None,
    cnp.ndarray[int64_t] right_children not None,
    cnp.ndarray[int64_t] tree_sizes not None,
):
    """Return the reachable nodes in breadth-first order, and their count per tree.

    The nodes of all trees are concatenated. Child indices are relative to the root of
    their tree, and a leaf has the left child -1. Raise ValueError for an invalid tree.
    """
    cdef Py_ssize_t n_nodes = left_children.shape[0], n_trees = tree_sizes.shape[0]
    cdef Py_ssize_t tree, tree_start, root = 0, queue_head = 0, queue_tail = 0
    cdef int64_t node, child, size
    cdef int side
    cdef cnp.ndarray[int64_t] order = np.empty(n_nodes, np.int64)
    cdef cnp.ndarray[int64_t] counts = np.empty(n_trees, np.int64)
    cdef cnp.ndarray[uint8_t] is_visited = np.zeros(n_nodes, np.uint8)
    for tree in range(n_trees):
        size = tree_sizes[tree]
        if not 0 < size <= n_nodes - root or right_children.shape[0] != n_nodes:
            raise ValueError(
                f"A tree is invalid: tree_sizes[{tree}]={size} at offset {root} does "
                f"not match len(left_children)={n_nodes} and "
                f"len(right_children)={right_children.shape[0]}."
            )
        tree_start, order[queue_tail], is_visited[root] = queue_tail, root, True
        queue_tail += 1
        while queue_head < queue_tail:
            node, queue_head = order[queue_head], queue_head + 1
            for side in range(0 if left_children[node] == -1 else 2):
                child = right_children[node] if side else left_children[node]
                if not 0 <= child < size:
                    raise ValueError(
                        f"A tree is invalid: child index {child} of node {node - root} "
                        f"in tree {tree} is out of range for {size} nodes."
                    )
                if is_visited[root + child]:
                    raise ValueError(
                        f"A tree is invalid: node {child} in tree {tree} is part of a "
                        "cycle or has more than one parent."
                    )
                order[queue_tail], is_visited[root + child] = root + child, True
                queue_tail += 1
        counts[tree], root = queue_tail - tree_start, root + size
    return order[:queue_tail], counts


def is_topologically_sorted(list node_arrays, Py_ssize_t n_features):
    """Return whether each child follows its parent in scikit-learn's `node_arrays`.

    Child and feature indices must also be in range. This single pass proves that a
    traversal terminates and stays in bounds.
    """
    cdef Py_ssize_t i, n_nodes, left, right, feature
    cdef Py_ssize_t left_offset, right_offset, feature_offset
    cdef cnp.ndarray nodes
    cdef const char* node
    cdef bint is_valid = True
    dtype = node_arrays[0].dtype
    fields = [dtype.fields[name] for name in ("left_child", "right_child", "feature")]
    if any([field[0] != np.intp for field in fields]):
        return False
    left_offset, right_offset, feature_offset = [field[1] for field in fields]
    for nodes in node_arrays:
        if nodes.descr is not dtype or not (n_nodes := len(nodes)):
            return False
        for i in range(n_nodes):
            node = nodes.data + i * nodes.strides[0]
            left = (<const Py_ssize_t*>(node + left_offset))[0]
            right = (<const Py_ssize_t*>(node + right_offset))[0]
            feature = (<const Py_ssize_t*>(node + feature_offset))[0]
            is_valid &= (left == -1) | (
                (i < min(left, right))
                & (max(left, right) < n_nodes)
                & (<size_t>feature < <size_t>n_features)
            )
    return is_valid
