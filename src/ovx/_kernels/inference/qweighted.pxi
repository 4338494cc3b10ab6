# The winner of the one-vs-one vote of linear models, from a subset of the pairs
# (QWeighted, by Park and Fürnkranz). It is exactly the winner of the full vote.
#
# The first candidate of a row is the class with the highest summed confidence, and each
# later candidate is the class with the fewest known losses. It is compared with all
# other classes. The row is decided once each remaining class is known to have more
# losses than the best candidate.
#
# Rows with the same candidate are evaluated together, as one matrix product with the
# weight table of that class. A sparse row uses little of a table, so it reads the
# packed weights directly unless the tables are precomputed.

cdef enum:
    CANDIDATE_BATCH_ROWS = 24  # rows that are multiplied by a weight table together

cdef struct BestCandidate:
    real losses
    double vote_score
    Py_ssize_t index

cdef struct PairwiseModelRef:  # the model that compares a candidate with another class
    Py_ssize_t offset, stride  # location of the model's weights
    real intercept
    real sign  # makes a positive score favor the candidate; 0 if there is no such pair


cdef inline PairwiseModelRef get_pairwise_model(
    WeightView weights, Py_ssize_t candidate, Py_ssize_t other, Py_ssize_t n_classes
) noexcept nogil:
    cdef Py_ssize_t model = 0
    cdef real sign = 0
    if candidate != other < n_classes:
        model = get_pair_index(min(other, candidate), max(other, candidate), n_classes)
        sign = 1 if other < candidate else -1
    return PairwiseModelRef(
        weights.get_offset(model), weights.get_stride(model), weights.intercepts[model],
        sign,
    )


cdef inline void score_pairwise_models(
    CsrView x, const weight_t* weights, const PairwiseModelRef* models,
    Py_ssize_t count, real* out,
) noexcept nogil:
    """Write the scores of the first row of `x`, in the summation order of `spmm`."""
    cdef Py_ssize_t j, k, column
    cdef real value
    for j in range(count):
        out[j] = models[j].intercept
    for k in range(x.indptr[0], x.indptr[1]):
        column, value = x.indices[k], x.data[k]
        for j in range(count):
            out[j] += value * weights[models[j].offset + column * models[j].stride]
    for j in range(count):
        out[j] *= models[j].sign
    store(out + count, splat(0))


cdef inline void add_pair_weights(
    const weight_t* weights, Py_ssize_t count, real* second_sums, real* first_sum
) noexcept nogil:
    """Accumulate one weight of each of `count` pairs that have the same first class."""
    cdef Py_ssize_t j
    cdef vec w, total = splat(0)
    for j from 0 <= j < count by LANES:
        w = mask_tail(load_weights(weights + j), count - j, 0)
        store(second_sums + j, load(second_sums + j) + w)
        total = total + w
    first_sum[0] -= get_lane(reduce_sum(total), 0)


cdef void sum_confidence_weights(
    WeightView weights, const weight_t* data, Py_ssize_t n_classes, Tile sums
) noexcept nogil:
    """Add the linear model of each class's summed confidence, with intercepts last."""
    cdef Py_ssize_t first, second, model, count, f, j, n_features = weights.n_features
    cdef real* intercepts = get_address(sums, n_features, 0)
    for first in range(n_classes - 1):
        second = first + 1
        while second < n_classes:
            model = get_pair_index(first, second, n_classes)
            count = min(n_classes - second, PANEL_WIDTH - model % PANEL_WIDTH)
            for f in range(n_features):
                add_pair_weights(
                    data + weights.get_offset(model) + f * weights.get_stride(model),
                    count, get_address(sums, f, second), get_address(sums, f, first),
                )
            for j in range(count):
                intercepts[second + j] += weights.intercepts[model + j]
                intercepts[first] -= weights.intercepts[model + j]
            second += count


cdef void gather_weight_table(
    WeightView weights, const weight_t* data, Py_ssize_t candidate,
    Py_ssize_t n_classes, Tile table,
) noexcept nogil:
    """Fill column j of `table` with the model that scores `candidate` against j."""
    cdef Py_ssize_t j, f, first, n_features = weights.n_features
    cdef PairwiseModelRef model
    for first in range(0, n_features, 64):  # blocked, so the written lines stay cached
        for j in range(round_up_to_lanes(n_classes)):
            model = get_pairwise_model(weights, candidate, j, n_classes)
            for f in range(first, min(first + 64, n_features)):
                get_address(table, f, j)[0] = (
                    model.sign * data[model.offset + f * model.stride]
                )
            get_address(table, n_features, j)[0] = model.sign * model.intercept


@cython.final
cdef class PerClassWeightTables:
    """The pairwise `weights`, rearranged by class for `QWeightedSink`.

    The tables are stored if `precompute`, and otherwise gathered on demand.
    """

    cdef WeightView weights
    cdef Tile confidence_weights  # [feature, then intercept][class]
    cdef Py_ssize_t n_classes, table_size
    cdef real* tables
    cdef ByteBuffer confidence_buffer, table_buffer
    cdef readonly bint is_finite, has_tables

    def __init__(
        self, WeightView weights not None, Py_ssize_t n_classes, bint precompute
    ):
        check_equal(
            "weights.n_models", weights.n_models, "n_pairs", count_pairs(n_classes)
        )
        self.weights, self.n_classes = weights, n_classes
        self.table_size = (weights.n_features + 1) * round_up_to_lanes(n_classes)
        self.confidence_buffer, self.table_buffer = ByteBuffer(), ByteBuffer()
        with nogil:
            self.build(precompute)

    cdef int build(self, bint precompute) except -1 nogil:
        cdef Py_ssize_t c, n_classes = self.n_classes
        cdef Py_ssize_t stride = round_up_to_lanes(n_classes) + LANES
        cdef Py_ssize_t size = (self.weights.n_features + 1) * stride
        cdef Tile sums = Tile(allocate_zeros(self.confidence_buffer, size), stride)
        cdef const char* data = self.weights.data
        if self.weights.has_real_weights():
            sum_confidence_weights(self.weights, <const real*>data, n_classes, sums)
        else:
            sum_confidence_weights(self.weights, <const float*>data, n_classes, sums)
        self.confidence_weights, self.is_finite = sums, is_all_finite(sums.data, size)
        if precompute:
            size = n_classes * self.table_size
            self.tables = allocate_scratch(self.table_buffer, size)
            for c in range(n_classes):
                self.get_table(c, self.tables + c * self.table_size)
            self.has_tables = True
        return 0

    cdef Tile get_table(self, Py_ssize_t candidate, real* scratch) noexcept nogil:
        """Return the stored table of `candidate`, or gather it into `scratch`."""
        cdef Py_ssize_t n_classes = self.n_classes
        cdef Tile table = Tile(scratch, round_up_to_lanes(n_classes))
        cdef const char* data = self.weights.data
        if self.has_tables:
            table.data = self.tables + candidate * self.table_size
        elif self.weights.has_real_weights():
            gather_weight_table(
                self.weights, <const real*>data, candidate, n_classes, table
            )
        else:
            gather_weight_table(
                self.weights, <const float*>data, candidate, n_classes, table
            )
        return table


@cython.final
cdef class QWeightedSink(LabelSink):
    """Outputs the labels of `VoteArgMaxSink`, from the features in `input`."""

    cdef InputStage input
    cdef PerClassWeightTables tables
    cdef Py_ssize_t n_classes, stride
    cdef real* table  # the current candidate's weights, unless precomputed
    cdef PairwiseModelRef* models  # the current candidate's models, for sparse input
    cdef real* losses  # [row][class]; infinite once the class has been a candidate
    cdef real* confidences  # [row][class]; tie-breaker between candidates
    cdef Tile batch, batch_scores
    cdef BestCandidate* best_candidates  # [row]
    cdef Py_ssize_t* queue_heads  # [class]: the first row with that candidate, or -1
    cdef Py_ssize_t* next_rows  # [row]: the next row of the same queue, or -1
    cdef list buffers

    def __init__(
        self, InputStage input not None, *, PerClassWeightTables tables not None, labels
    ):
        check_input_columns(input, "tables.n_features", tables.weights.n_features)
        self.input = input if input.input is None else RebatchStage(input)
        self.set_inputs((self.input,), True)
        self.set_labels(labels, tables.n_classes, 1)
        self.input.n_zero_copy_readers += 1
        self.tables, self.buffers, self.n_classes = tables, [], tables.n_classes
        self.stride = round_up_to_lanes(tables.n_classes)

    cdef int allocate(self, Py_ssize_t n_rows, Py_ssize_t max_bytes) except -1:
        cdef Py_ssize_t stride = self.stride
        cdef Py_ssize_t n_features = 0 if self.input.is_sparse else self.input.n_columns
        cdef Py_ssize_t batch_stride = round_up_to_lanes(n_features)
        # Enough rows that each table is reused, but few enough to stay in cache.
        cdef Py_ssize_t row_bytes = 2 * sizeof(real) * (2 * stride + n_features + 8)
        cdef Py_ssize_t max_rows = max(1, min(n_rows, max_bytes // row_bytes))
        if self.tables.has_tables:
            max_rows = min(max_rows, 16 * self.n_classes + 128)
        elif self.input.is_sparse:
            self.models = <PairwiseModelRef*>self.reserve(
                stride * sizeof(PairwiseModelRef) // sizeof(real)
            )
        else:
            self.table = self.reserve(self.tables.table_size)
        if isinstance(self.input, RebatchStage):
            (<RebatchStage>self.input).max_source_rows = choose_tile_rows(
                (self.input.input,), max_rows, max_bytes // 2, n_features
            )
        self.input.allocate(max_rows, n_features)
        self.losses = self.reserve(max_rows * stride)
        self.confidences = self.reserve(max_rows * stride)
        self.batch = Tile(
            self.reserve(CANDIDATE_BATCH_ROWS * batch_stride), batch_stride
        )
        self.batch_scores = Tile(self.reserve(CANDIDATE_BATCH_ROWS * stride), stride)
        self.best_candidates = <BestCandidate*>self.reserve(
            max_rows * sizeof(BestCandidate) // sizeof(real)
        )
        self.next_rows = <Py_ssize_t*>self.reserve(2 * max_rows)
        self.queue_heads = <Py_ssize_t*>self.reserve(2 * self.n_classes)
        return 0

    cdef real* reserve(self, Py_ssize_t count) except NULL:
        """Return scratch for `count` reals, which lives as long as the sink."""
        cdef ByteBuffer buffer = ByteBuffer()
        self.buffers.append(buffer)
        return allocate_scratch(buffer, count)

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t i, c, n_rows = self.seek_tile(start, stop), n_undecided = n_rows
        self.enqueue_first_candidates(n_rows)
        while n_undecided:
            for c in range(self.n_classes):
                if self.queue_heads[c] < 0:
                    continue
                if self.input.is_sparse:
                    n_undecided -= self.evaluate_sparse_queue(c)
                else:
                    n_undecided -= self.evaluate_dense_queue(c)
        for i in range(n_rows):
            self.selected[start + i] = self.best_candidates[i].index
        return n_rows

    cdef int enqueue_first_candidates(self, Py_ssize_t n_rows) except -1 nogil:
        cdef Py_ssize_t i, j, n_classes = self.n_classes
        cdef Py_ssize_t n_features = self.input.n_columns
        cdef Tile confidences = Tile(self.confidences, self.stride)
        cdef Tile weights = self.tables.confidence_weights
        cdef real* intercepts = get_address(weights, n_features, 0)
        cdef real* row
        self.input.read_all_columns()
        if self.input.is_sparse:
            spmm(
                (<CsrInputStage>self.input).csr, <const real*>weights.data,
                weights.stride, n_features, intercepts, confidences, n_rows, n_classes,
            )
        else:
            gemm(
                self.input.tile, <const real*>weights.data, weights.stride, n_features,
                Tile(intercepts, 0), confidences, n_rows, n_classes,
            )
        check_input_by_scores(self.input, confidences)
        for j in range(n_classes):
            self.queue_heads[j] = -1
        for i in range(n_rows):
            row = get_address(confidences, i, 0)
            for j from 0 <= j < n_classes by LANES:
                # Any candidate order finds the winner, but NaN would define no order.
                store(row + j, vec_max(load(row + j), splat_lowest()))
                store(
                    self.losses + i * self.stride + j,
                    mask_tail(splat(0), n_classes - j, INFINITY),
                )
            self.best_candidates[i] = BestCandidate(INFINITY, -1, 0)
            self.enqueue_argmax(i, row)
        return 0

    cdef inline void enqueue_argmax(
        self, Py_ssize_t row, const real* priorities
    ) noexcept nogil:
        """Add `row` to the queue of the class with the highest of the `priorities`."""
        cdef vec max_priority = reduce_row_max(priorities, self.n_classes)
        cdef Py_ssize_t candidate = find_first(priorities, self.n_classes, max_priority)
        self.next_rows[row] = self.queue_heads[candidate]
        self.queue_heads[candidate] = row

    cdef Py_ssize_t evaluate_dense_queue(self, Py_ssize_t candidate) except -1 nogil:
        """Evaluate `candidate` for its queued rows. Return the decided row count."""
        cdef Py_ssize_t rows[CANDIDATE_BATCH_ROWS]
        cdef Py_ssize_t i, count, n_decided = 0, n_features = self.input.n_columns
        cdef Py_ssize_t row = self.queue_heads[candidate]
        cdef Tile table = self.tables.get_table(candidate, self.table)
        cdef Tile intercepts = Tile(get_address(table, n_features, 0), 0)
        self.queue_heads[candidate] = -1
        while row >= 0:
            count = 0
            while row >= 0 and count < CANDIDATE_BATCH_ROWS:
                memcpy(
                    get_address(self.batch, count, 0), self.input.get_row(row),
                    n_features * sizeof(real),
                )
                rows[count], row = row, self.next_rows[row]
                count += 1
            gemm(
                self.batch, <const real*>table.data, table.stride, n_features,
                intercepts, self.batch_scores, count, self.n_classes,
            )
            for i in range(count):
                n_decided += self.record_scores(
                    rows[i], candidate, get_address(self.batch_scores, i, 0)
                )
        return n_decided

    cdef Py_ssize_t evaluate_sparse_queue(self, Py_ssize_t candidate) except -1 nogil:
        """See `evaluate_dense_queue`."""
        cdef Py_ssize_t j, next_row, n_decided = 0, row = self.queue_heads[candidate]
        self.queue_heads[candidate] = -1
        for j in range(0 if self.tables.has_tables else self.n_classes):
            self.models[j] = get_pairwise_model(
                self.tables.weights, candidate, j, self.n_classes
            )
        while row >= 0:
            next_row = self.next_rows[row]
            self.score_sparse_row(row, candidate)
            n_decided += self.record_scores(row, candidate, self.batch_scores.data)
            row = next_row
        return n_decided

    cdef inline void score_sparse_row(
        self, Py_ssize_t row, Py_ssize_t candidate
    ) noexcept nogil:
        cdef CsrView x = (<CsrInputStage>self.input).csr
        cdef const char* weights = self.tables.weights.data
        cdef Py_ssize_t n_classes = self.n_classes, n_features = self.input.n_columns
        cdef real* out = self.batch_scores.data
        cdef Tile table
        x.indptr += row
        if self.tables.has_tables:
            table = self.tables.get_table(candidate, NULL)
            spmm(
                x, <const real*>table.data, table.stride, n_features,
                get_address(table, n_features, 0), self.batch_scores, 1, n_classes,
            )
        elif self.tables.weights.has_real_weights():
            score_pairwise_models(x, <const real*>weights, self.models, n_classes, out)
        else:
            score_pairwise_models(x, <const float*>weights, self.models, n_classes, out)

    cdef inline int record_scores(
        self, Py_ssize_t row, Py_ssize_t candidate, real* scores
    ) except -1 nogil:
        """Record the `scores` of `candidate`. Return 1 if `row` is now decided.

        Otherwise enqueue its next candidate, which overwrites `scores`.
        """
        cdef Py_ssize_t j, n_classes = self.n_classes
        cdef real* losses = self.losses + row * self.stride
        cdef const real* confidences = self.confidences + row * self.stride
        cdef BestCandidate* best = &self.best_candidates[row]
        cdef vec score, win, opponents, known_losses, zero = splat(0), one = splat(1)
        cdef vec wins = zero, total = zero, min_losses = splat(-INFINITY)  # negated
        for j from 0 <= j < n_classes by LANES:
            score, opponents = load(scores + j), load(LANE_INDICES) + splat(j)
            # A score of 0 is a win for the class with the lower index.
            win = select_equal(score, zero, opponents - splat(candidate), score)
            win = mask_tail(select_greater(win, zero, one, zero), n_classes - j, 0)
            known_losses = select_equal(
                opponents, splat(candidate), splat(INFINITY), load(losses + j) + win
            )
            store(losses + j, known_losses)
            wins, total = wins + win, total + score
            min_losses = vec_max(min_losses, -known_losses)
        cdef real n_losses = n_classes - 1 - get_lane(reduce_sum(wins), 0)
        cdef real confidence = get_lane(reduce_sum(total), 0)
        if confidence != confidence:
            raise_nan_score()
        cdef double vote_score = compute_vote_score(
            n_classes - 1 - n_losses, confidence
        )
        if vote_score > best.vote_score or (
            vote_score == best.vote_score and candidate < best.index
        ):
            best[0] = BestCandidate(n_losses, vote_score, candidate)
        if n_losses == 0:
            return 1
        min_losses = -reduce_max(min_losses)
        if get_lane(min_losses, 0) > best.losses:
            return 1
        for j from 0 <= j < n_classes by LANES:
            score = select_equal(
                load(losses + j), min_losses, load(confidences + j), splat(-INFINITY)
            )
            store(scores + j, score)
        self.enqueue_argmax(row, scores)
        return 0
