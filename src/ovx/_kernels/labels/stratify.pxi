# Multilabel stratification: assignment of rows to folds with balanced label counts.

cdef enum:
    MAX_PASSES = 10  # further passes would move very few rows


def assign_folds(
    cnp.ndarray[int64_t, mode="c"] indices not None,
    cnp.ndarray[int64_t, mode="c"] indptr not None,
    cnp.ndarray[int64_t, mode="c"] order not None,
    cnp.ndarray[double, mode="c"] label_weights not None,
    Py_ssize_t n_folds,
):
    """Return the fold of each row of a valid CSR matrix, visiting rows in `order`.

    `label_weights` is 1 / the number of rows with each label. Each row is assigned to
    the fold with the lowest weighted count of its labels, which greedily minimizes the
    sum of `label_weight * count_in_fold ** 2`. Later passes reassign each row until no
    row moves.
    """
    cdef cnp.ndarray[int64_t, mode="c"] folds = np.full(order.shape[0], -1, np.int64)
    cdef cnp.ndarray[int32_t, ndim=2, mode="c"] counts = np.zeros(
        (len(label_weights), n_folds), np.int32
    )
    cdef ByteBuffer scratch = ByteBuffer()
    cdef double* costs = <double*>scratch.get_scratch(n_folds * sizeof(double))
    cdef int32_t* fold_counts
    cdef double weight
    cdef Py_ssize_t _pass, i, j, row, fold, best_fold, n_moved
    with nogil:
        for _pass in range(MAX_PASSES):
            n_moved = 0
            for i in range(order.shape[0]):
                row = order[i]
                memset(costs, 0, n_folds * sizeof(double))
                for j in range(indptr[row], indptr[row + 1]):
                    weight = label_weights[indices[j]]
                    fold_counts = &counts[indices[j], 0]
                    if folds[row] >= 0:
                        fold_counts[folds[row]] -= 1
                    for fold in range(n_folds):
                        costs[fold] += weight * fold_counts[fold]
                best_fold = max(folds[row], 0)
                for fold in range(n_folds):
                    best_fold = fold if costs[fold] < costs[best_fold] else best_fold
                for j in range(indptr[row], indptr[row + 1]):
                    counts[indices[j], best_fold] += 1
                n_moved += best_fold != folds[row]
                folds[row] = best_fold
            if not n_moved:
                break
    return folds
