# One-vs-one voting over all pairs. A positive score is a vote for the second class of
# its pair. Models with another decision rule vote through `binary_decisions`.
#
# In calibrated label ranking, class 0 is the virtual label, and the confidence of a
# label is only its score against the virtual label.

cdef struct VoteAccumulator:
    vec votes, confidence  # totals of one class, with one row per lane


cdef inline Py_ssize_t count_pairs(Py_ssize_t n_classes) noexcept nogil:
    return n_classes * (n_classes - 1) // 2


cdef inline Py_ssize_t get_pair_index(
    Py_ssize_t first, Py_ssize_t second, Py_ssize_t n_classes
) noexcept nogil:
    return first * (2 * n_classes - first - 3) // 2 + second - 1


cdef inline double squash_confidence(double confidence) noexcept nogil:
    """Map a summed confidence into (-1/3, 1/3), where it can only break a tie."""
    confidence = 1e300 if confidence > 1e300 else confidence
    confidence = -1e300 if confidence < -1e300 else confidence
    return confidence / (3 * (abs(confidence) + 1))


cdef inline double compute_vote_score(real votes, real confidence) noexcept nogil:
    """Return the decision value of a class, which every sink uses for the argmax."""
    return votes + squash_confidence(confidence)


cdef inline void accumulate_votes(
    const vec* scores, const vec* decisions, Py_ssize_t n_pairs, Py_ssize_t first,
    Py_ssize_t second, VoteAccumulator* totals, Py_ssize_t n_classes,
    bint is_label_ranking, real threshold,
) noexcept nogil:
    """Accumulate `n_pairs` consecutive pairs, starting with `(first, second)`."""
    cdef Py_ssize_t j, count
    cdef vec win, losses, score_sum, weight
    while n_pairs:
        count, losses, score_sum = min(n_pairs, n_classes - second), splat(0), splat(0)
        weight = splat(not (is_label_ranking and first))  # a weight of 0 propagates NaN
        for j in range(count):
            win = select_greater(decisions[j], splat(threshold), splat(1), splat(0))
            totals[second + j].votes = totals[second + j].votes + win
            totals[second + j].confidence = (
                totals[second + j].confidence + weight * scores[j]
            )
            losses, score_sum = losses + win, score_sum + scores[j]
        totals[first].votes = totals[first].votes + (splat(count) - losses)
        if not is_label_ranking:
            totals[first].confidence = totals[first].confidence - score_sum
        scores, decisions, n_pairs = scores + count, decisions + count, n_pairs - count
        first, second = first + 1, first + 2


cdef inline void transpose_to_lanes(
    Stage stage, Py_ssize_t start, Py_ssize_t stop, vec* columns
) noexcept nogil:
    """Load up to LANES rows of the tile as one vector for each column."""
    cdef Py_ssize_t j
    if stop - start == 1:  # equivalent to the transpose, which repeats the last row
        for j in range(stage.n_tile_columns):
            columns[j] = splat(stage.get_row(start)[j])
        return
    transpose(
        stage.get_row(start), stage.tile.stride, min(LANES, stop - start),
        stage.n_tile_columns, <real*>columns, LANES,
    )


@cython.final
cdef class VoteCounter:
    """The vote totals of one tile. Each class starts with its `initial_votes`."""

    cdef Stage scores, binary_decisions
    cdef Py_ssize_t n_classes
    cdef Py_ssize_t max_columns  # maximum column count per `read_columns` call
    cdef bint is_label_ranking
    cdef real threshold  # a higher decision value is a vote for the second class
    cdef const real[::1] initial_votes
    cdef VoteAccumulator* totals  # [vector of rows][class]
    cdef ByteBuffer buffer

    def __init__(
        self, Stage scores, Stage binary_decisions, initial_votes, bint is_label_ranking
    ):
        self.scores, self.binary_decisions = scores, binary_decisions
        self.n_classes, self.is_label_ranking = len(initial_votes), is_label_ranking
        self.max_columns, self.buffer = min(PANEL_WIDTH, scores.n_columns), ByteBuffer()
        self.initial_votes = pad_row(initial_votes, self.n_classes)
        check_equal(
            "scores.n_columns", scores.n_columns, "n_pairs", count_pairs(self.n_classes)
        )

    cdef int count_votes(self, Py_ssize_t n_rows) except -1 nogil:
        """Count the votes of the current tile, one panel of pairs at a time."""
        cdef vec scores[PANEL_WIDTH]
        cdef vec separate_decisions[PANEL_WIDTH]
        cdef bint has_decisions = self.binary_decisions is not None
        cdef vec* decisions = &separate_decisions[0] if has_decisions else &scores[0]
        cdef Py_ssize_t i, c, column, count, first = 0, second = 1
        cdef Py_ssize_t n_classes = self.n_classes
        self.totals = <VoteAccumulator*>allocate_scratch(
            self.buffer, 2 * round_up_to_lanes(n_rows) * n_classes
        )
        for i from 0 <= i < n_rows by LANES:
            for c in range(n_classes):
                self.get_totals(i)[c].votes = splat(self.initial_votes[c])
                self.get_totals(i)[c].confidence = splat(0)
        for column from 0 <= column < self.scores.n_columns by PANEL_WIDTH:
            count = min(PANEL_WIDTH, self.scores.n_columns - column)
            self.scores.read_columns(column, count)
            if has_decisions:
                self.binary_decisions.read_columns(column, count)
            while second >= n_classes:
                first, second = first + 1, second - n_classes + first + 2
            for i from 0 <= i < n_rows by LANES:
                transpose_to_lanes(self.scores, i, n_rows, scores)
                if has_decisions:
                    transpose_to_lanes(self.binary_decisions, i, n_rows, decisions)
                accumulate_votes(
                    scores, decisions, count, first, second, self.get_totals(i),
                    n_classes, self.is_label_ranking, self.threshold,
                )
            second += count
        return 0

    cdef inline VoteAccumulator* get_totals(self, Py_ssize_t row) noexcept nogil:
        return self.totals + row // LANES * self.n_classes


@cython.final
cdef class VoteScoreSink(Sink):
    """Outputs the vote score of each class, in float64.

    With `is_label_ranking`, the score is a label's votes minus those of the virtual
    label, minus 1/4 so that a tie is negative, plus half its squashed confidence.
    """

    cdef VoteCounter counter
    cdef Py_ssize_t n_columns

    def __init__(
        self, Stage scores not None, Stage binary_decisions=None, *, initial_votes,
        bint is_label_ranking,
    ):
        self.set_inputs((scores, binary_decisions))
        self.counter = VoteCounter(
            scores, binary_decisions, initial_votes, is_label_ranking
        )
        self.n_columns = self.counter.n_classes - is_label_ranking
        self.max_columns = self.counter.max_columns

    cpdef allocate_output(self, Py_ssize_t n_rows):
        return allocate_array(FLOAT64, n_rows, self.n_columns)

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t i, j, c, n_columns = self.n_columns
        cdef Py_ssize_t n_rows = self.seek_tile(start, stop)
        cdef bint is_label_ranking = self.counter.is_label_ranking
        cdef double values[MAX_LANES]
        cdef double* out
        cdef const real* virtual_votes
        cdef const real* total  # LANES votes, followed by LANES confidences
        self.counter.count_votes(n_rows)
        for i from 0 <= i < n_rows by LANES:
            virtual_votes = <const real*>self.counter.get_totals(i)
            out = <double*>self.out + (start + i) * n_columns
            for c in range(n_columns):
                total = <const real*>(self.counter.get_totals(i) + is_label_ranking + c)
                if is_label_ranking:
                    for j in range(LANES):
                        values[j] = <double>total[j] - virtual_votes[j] - 0.25
                        values[j] += 0.5 * squash_confidence(total[LANES + j])
                else:
                    for j in range(LANES):
                        values[j] = compute_vote_score(total[j], total[LANES + j])
                for j in range(min(LANES, n_rows - i)):
                    out[j * n_columns + c] = values[j]
        return n_rows


cdef Py_ssize_t resolve_tie(
    const VoteAccumulator* totals, Py_ssize_t n_classes, int row, real max_votes
) noexcept nogil:
    cdef Py_ssize_t c, winner = 0
    cdef double score, best_score = -1
    for c in range(n_classes):
        if get_lane(totals[c].votes, row) == max_votes:
            score = compute_vote_score(max_votes, get_lane(totals[c].confidence, row))
            if score > best_score:
                best_score, winner = score, c
    return winner


cdef inline int select_vote_winners(
    const VoteAccumulator* totals, Py_ssize_t n_classes, Py_ssize_t n_rows,
    Py_ssize_t* out,
) except -1 nogil:
    """Write the class with the highest vote score, for up to LANES rows."""
    cdef vec votes, max_votes = splat(-1), second_votes = max_votes
    cdef vec winners = splat(0), squares = splat(0)
    cdef Py_ssize_t c
    cdef int row
    for c in range(n_classes):
        votes = totals[c].votes
        winners = select_greater(votes, max_votes, splat(c), winners)
        second_votes = vec_max(
            second_votes, select_greater(votes, max_votes, max_votes, votes)
        )
        max_votes = vec_max(max_votes, votes)
        squares = squares + totals[c].confidence * totals[c].confidence
    if has_nan(squares):
        raise_nan_score()
    for row in range(n_rows):
        out[row] = <int32_t>get_lane(winners, row)
    cdef unsigned tie_mask = mask_equal(max_votes, second_votes) & get_lane_mask(n_rows)
    while tie_mask:
        row, tie_mask = count_trailing_zeros(tie_mask), tie_mask & (tie_mask - 1)
        out[row] = resolve_tie(totals, n_classes, row, get_lane(max_votes, row))
    return 0


@cython.final
cdef class VoteArgMaxSink(LabelSink):
    """Outputs the label of the class with the highest vote score."""

    cdef VoteCounter counter

    def __init__(
        self, Stage scores not None, Stage binary_decisions=None, *, initial_votes,
        labels,
    ):
        self.set_inputs((scores, binary_decisions))
        self.counter = VoteCounter(scores, binary_decisions, initial_votes, False)
        self.set_labels(labels, self.counter.n_classes, 1)
        self.max_columns = self.counter.max_columns

    cdef Py_ssize_t write_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t i, n_rows = self.seek_tile(start, stop)
        self.counter.count_votes(n_rows)
        for i from 0 <= i < n_rows by LANES:
            select_vote_winners(
                self.counter.get_totals(i), self.n_labels, min(LANES, n_rows - i),
                self.selected + start + i,
            )
        return n_rows
