# A linear SVM for one label at a time, trained on its positives and its hardest
# negatives. `_training/linear/hard_negative_fitter.py` describes the method.

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport ldexp

cdef enum:
    INTERRUPT_CHECK_INTERVAL = 1 << 24  # products between checks for Ctrl-C
    MAX_SAMPLED_POSITIVES = 32  # sample size for estimating the product distribution
    N_MAGNITUDE_BINS = 64  # product histogram: four bins per power of two, up to 4.0

cdef struct ActiveSample:
    int32_t row
    real cost  # negative for a negative sample
    real dual

cdef struct MeanNegativeSample:
    # The mean row, as one negative with the weight of all inactive rows. The weights of
    # the label are those from the active samples, minus `dual` times the mean row.
    double twice_cost, dual
    double squared_norm  # squared norm of the mean row, plus the intercept term
    double score  # mean row's score under the active samples' weights and intercept


cdef inline double compute_dual_rate(const MeanNegativeSample* mean) noexcept nogil:
    """Return the derivative of a positive `mean.dual` with respect to `mean.score`."""
    return mean.twice_cost / (1 + mean.twice_cost * mean.squared_norm)


cdef inline void update_mean_dual(MeanNegativeSample* mean) noexcept nogil:
    """Set `mean.dual` to its optimum, which has a closed form."""
    mean.dual = max(0, 1 + mean.score) * compute_dual_rate(mean)


cdef inline real dot_row(CsrView x, Py_ssize_t row, const real* weights) noexcept nogil:
    cdef real sums[4]
    cdef Py_ssize_t j, k = x.indptr[row], stop = x.indptr[row + 1]
    sums[:] = [0, 0, 0, 0]
    while k + 4 <= stop:  # four accumulators hide the latency of the additions
        for j in range(4):
            sums[j] += x.data[k + j] * weights[x.indices[k + j]]
        k += 4
    for k in range(k, stop):
        sums[0] += x.data[k] * weights[x.indices[k]]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void add_scaled_row(
    CsrView x, Py_ssize_t row, real factor, real* sums
) noexcept nogil:
    cdef Py_ssize_t first = x.indptr[row], count = x.indptr[row + 1] - first
    scatter_add(x.indices + first, x.data + first, count, factor, sums)


cdef inline Py_ssize_t get_magnitude_bin(float product) noexcept nogil:
    """Bin by the exponent and two mantissa bits. The biased exponent of 4.0 is 129."""
    cdef uint32_t bits
    memcpy(&bits, &product, 4)
    cdef Py_ssize_t bins_above_four = <Py_ssize_t>(bits >> 21 & 1023) - 4 * 129
    return max(0, min(bins_above_four, -1) + N_MAGNITUDE_BINS)


cdef inline real get_bin_lower_edge(Py_ssize_t index) noexcept nogil:
    return ldexp(4 + index % 4, index // 4 - N_MAGNITUDE_BINS // 4) if index else 0


def sort_by_magnitude(
    CheckedCsrMatrix matrix not None, Py_ssize_t start, Py_ssize_t stop
):
    """Sort each row from `start` to `stop` by decreasing magnitude, in place."""
    cdef int32_t* indices = <int32_t*>matrix.csr.indices
    cdef real* data = <real*>matrix.csr.data
    cdef ByteBuffer buffer = ByteBuffer()
    cdef HeapEntry* entries
    cdef Py_ssize_t row, k, first, count
    check_range("stop", stop, 0, matrix.n_rows)
    check_range("start", start, 0, stop)
    with nogil:
        for row in range(start, stop):
            first = matrix.csr.indptr[row]
            count = matrix.csr.indptr[row + 1] - first
            entries = <HeapEntry*>buffer.get_scratch(count * sizeof(HeapEntry))
            for k in range(count):  # a complemented index encodes a negative value
                entries[k].key = abs(data[first + k])
                entries[k].index = indices[first + k] ^ -(data[first + k] < 0)
            sort_descending(entries, count)
            for k in range(count):
                data[first + k] = entries[k].key * (1 - 2 * (entries[k].index < 0))
                indices[first + k] = max(entries[k].index, ~entries[k].index)


@cython.final
cdef class HardNegativeSolver:
    """The solver state of one thread.

    For each label call `start_problem`, alternate `run_descent` and
    `mine_hard_negatives`, and finish with `extract_model`.

    `index` is a `_MiningIndex`. The intercept changes by `intercept_rate` times the
    change of a dual. `check_cancelled` is called periodically, and may raise.
    """

    cdef CheckedCsrMatrix rows, columns
    cdef const real[::1] squared_norms, mean_products  # [row]
    cdef const real[::1] sample_weight, weight_fractions  # [row]
    cdef const real[::1] column_max_abs, mean_row  # [column]
    cdef const int64_t[::1] probe_rows, columns_by_mean
    cdef object check_cancelled
    cdef real[::1] weights  # the active samples' contribution to the weights
    cdef real[::1] scores
    cdef real[::1] inactive_weights  # `sample_weight`, but 0 for each active row
    cdef int32_t[::1] touched_columns  # columns that may have a nonzero weight
    cdef uint8_t[::1] is_touched
    cdef ByteBuffer active_buffer, scratch_buffer, column_buffer
    cdef ActiveSample* active
    cdef Py_ssize_t n_active, n_touched
    cdef Py_ssize_t n_products  # products computed since the last interrupt check
    cdef double active_intercept  # the active samples' contribution to the intercept
    cdef double intercept_rate, negative_cost, total_weight, total_inactive_weight
    cdef MeanNegativeSample mean
    cdef uint64_t random_state

    def __init__(self, index, sample_weight, double intercept_rate, check_cancelled):
        (
            rows, columns, squared_norms, column_max_abs, weight_fractions, mean_row,
            columns_by_mean, mean_products, probe_rows,
        ) = index[:9]
        self.rows, self.columns = <CheckedCsrMatrix?>rows, <CheckedCsrMatrix?>columns
        cdef Py_ssize_t n_rows = self.rows.n_rows, n_columns = self.rows.n_columns
        check_equal("columns.n_rows", self.columns.n_rows, "n_columns", n_columns)
        check_equal("columns.n_columns", self.columns.n_columns, "n_rows", n_rows)
        check_equal("len(squared_norms)", len(squared_norms), "n_rows", n_rows)
        check_equal("len(sample_weight)", len(sample_weight), "n_rows", n_rows)
        check_equal("len(column_max_abs)", len(column_max_abs), "n_columns", n_columns)
        check_equal("len(mean_row)", len(mean_row), "n_columns", n_columns)
        check_equal(
            "len(columns_by_mean)", len(columns_by_mean), "n_columns", n_columns
        )
        arrays.check_bounds("probe_rows", probe_rows, 0, n_rows - 1)
        arrays.check_bounds("columns_by_mean", columns_by_mean, 0, n_columns - 1)
        self.squared_norms, self.column_max_abs = squared_norms, column_max_abs
        self.mean_row, self.columns_by_mean = mean_row, columns_by_mean
        self.probe_rows, self.sample_weight = probe_rows, sample_weight
        self.mean_products = pad_row(mean_products, n_rows)
        self.weight_fractions = pad_row(weight_fractions, n_rows)
        self.total_weight = sample_weight.sum(dtype=float)
        self.intercept_rate, self.check_cancelled = intercept_rate, check_cancelled
        self.mean.squared_norm = np.square(mean_row).sum(dtype=float) + intercept_rate
        self.weights, self.scores = pad_row(0, n_columns), pad_row(0, n_rows)
        self.inactive_weights = pad_row(sample_weight, n_rows)
        self.touched_columns = np.empty(n_columns + 1, "i4")
        self.is_touched = np.zeros(n_columns, "u1")
        self.active_buffer, self.scratch_buffer = ByteBuffer(), ByteBuffer()
        self.column_buffer = ByteBuffer()
        self.active = <ActiveSample*>self.active_buffer.get_scratch(
            n_rows * sizeof(ActiveSample)
        )

    def start_problem(
        self, const int64_t[::1] positives, real positive_cost, real negative_cost,
        uint64_t seed,
    ):
        """Activate the `positives` of a label. The costs multiply `sample_weight`."""
        cdef Py_ssize_t i
        if self.n_active:
            raise_invalid("n_active", self.n_active, "0: finish the previous label")
        self.negative_cost, self.random_state = negative_cost, seed
        self.total_inactive_weight = self.total_weight
        self.active_intercept = self.mean.score = 0
        for i in range(positives.shape[0]):
            check_range("positives[i]", positives[i], 0, self.rows.n_rows - 1)
            if self.inactive_weights[positives[i]] > 0:
                self.activate(positives[i], positive_cost)

    def run_descent(self, real tolerance, Py_ssize_t max_epochs):
        """Run epochs over the active set until no margin error exceeds `tolerance`.

        Return the epoch count, which is `max_epochs + 1` on failure, and the objective.
        """
        cdef Py_ssize_t i, n_epochs = 1
        cdef double total = 0
        with nogil:
            while self.run_epoch() > tolerance and n_epochs <= max_epochs:
                n_epochs += 1
            for i in range(self.n_active):
                total += self.active[i].dual
        return n_epochs, (total + self.mean.dual) / 2  # exact at the optimum

    def mine_hard_negatives(
        self, Py_ssize_t max_count, double skipped_fraction, double max_error,
        real slack,
    ):
        """Activate the `max_count` negatives with the largest loss.

        Return the total loss of the rows that were inactive. Scoring skips the smallest
        products: at most `skipped_fraction` of the positives' scores, with an error of
        at most `max_error` on the probe rows. A row has no loss until its margin
        violation exceeds that of the mean row by `slack`.
        """
        cdef real loss
        cdef Py_ssize_t n_skipped_bins
        check_range("max_count", max_count, 1, self.rows.n_rows)
        with nogil:
            n_skipped_bins = self.count_bins_within_fraction(skipped_fraction)
            if max_error < INFINITY:
                n_skipped_bins = min(
                    n_skipped_bins, self.count_bins_within_error(max_error)
                )
            self.score_all_rows(get_bin_lower_edge(n_skipped_bins))
            loss = self.add_hardest_negatives(max_count, slack)
        return loss

    def compute_scores(self, const int64_t[::1] rows, double threshold):
        """Return the scores of `rows`, with all weights and pruned at `threshold`."""
        result = np.full((2, rows.shape[0]), self.get_intercept())
        cdef double[:, ::1] out = result
        cdef CsrView x = self.rows.csr
        cdef Py_ssize_t i, k
        cdef real weight, full_score, pruned_score
        for i in range(rows.shape[0]):
            check_range("rows[i]", rows[i], 0, self.rows.n_rows - 1)
        with nogil:
            for i in range(rows.shape[0]):
                full_score = pruned_score = 0
                for k in range(x.indptr[rows[i]], x.indptr[rows[i] + 1]):
                    weight = self.get_weight(x.indices[k])
                    full_score += x.data[k] * weight
                    if abs(weight) >= threshold:
                        pruned_score += x.data[k] * weight
                out[0, i] += full_score
                out[1, i] += pruned_score
        return result

    def extract_model(self, double threshold):
        """Return `(columns, weights, intercept)`, and reset for the next label.

        Weights with a magnitude below `threshold` are omitted.
        """
        cdef Py_ssize_t i, column, count = 0
        cdef int32_t* columns = &self.touched_columns[0]
        cdef real* weights
        cdef real weight
        with nogil:
            for i in range(self.columns_by_mean.shape[0] if self.mean.dual else 0):
                column = self.columns_by_mean[i]
                if not self.is_touched[column]:
                    if abs(self.get_weight(column)) < threshold:
                        break
                    columns[self.n_touched] = <int32_t>column
                    self.n_touched += 1
            weights = allocate_scratch(self.scratch_buffer, self.n_touched)
            for i in range(self.n_touched):
                weight = self.get_weight(columns[i])
                self.weights[columns[i]] = self.is_touched[columns[i]] = 0
                columns[count], weights[count] = columns[i], weight
                count += (abs(weight) >= threshold) & (weight != 0)
            for i in range(self.n_active):
                self.deactivate(self.active[i].row)
        self.n_active = self.n_touched = 0
        return (
            view_bytes(columns, sizeof(int32_t) * count, self).view("i4").copy(),
            view_bytes(weights, sizeof(real) * count, self).view(REAL).copy(),
            self.get_intercept(),
        )

    cdef inline real get_weight(self, Py_ssize_t column) noexcept nogil:
        return self.weights[column] - <real>self.mean.dual * self.mean_row[column]

    cdef inline double get_intercept(self) noexcept nogil:
        return self.active_intercept - self.intercept_rate * self.mean.dual

    cdef void activate(self, Py_ssize_t row, real cost) noexcept nogil:
        cdef real weight = self.inactive_weights[row]
        self.active[self.n_active] = ActiveSample(<int32_t>row, cost * weight, 0)
        self.total_inactive_weight -= weight
        self.n_active, self.inactive_weights[row] = self.n_active + 1, 0

    cdef inline void deactivate(self, Py_ssize_t row) noexcept nogil:
        self.inactive_weights[row] = self.sample_weight[row]
        self.total_inactive_weight += self.inactive_weights[row]

    cdef inline void record_touched_columns(self, Py_ssize_t row) noexcept nogil:
        cdef CsrView x = self.rows.csr
        cdef Py_ssize_t k, count = self.n_touched
        cdef int32_t* columns = &self.touched_columns[0]
        cdef uint8_t* is_touched = &self.is_touched[0]
        cdef int32_t column
        for k in range(x.indptr[row], x.indptr[row + 1]):
            columns[count] = column = x.indices[k]
            count += 1 - is_touched[column]
            is_touched[column] = True
        self.n_touched = count

    cdef void shuffle_active(self) noexcept nogil:
        """Run a Fisher-Yates shuffle with Knuth's 64-bit congruential generator."""
        cdef Py_ssize_t i, j
        for i in range(self.n_active - 1, 0, -1):
            self.random_state *= 6364136223846793005ULL
            self.random_state += 1442695040888963407ULL
            j = <Py_ssize_t>((self.random_state >> 32) * <uint64_t>(i + 1) >> 32)
            self.active[i], self.active[j] = self.active[j], self.active[i]

    cdef real run_epoch(self) except -1 nogil:
        """Update the dual of each active sample. Return the largest margin error."""
        cdef CsrView x = self.rows.csr
        cdef ActiveSample* active = self.active
        cdef ActiveSample sample
        cdef real* w = &self.weights[0]
        cdef real sign, twice_cost, squared_norm, margin, delta, max_error = 0
        cdef Py_ssize_t i, k, n_remaining = 0, n_active = self.n_active
        cdef MeanNegativeSample* mean = &self.mean
        cdef double mean_product, rate = self.intercept_rate
        mean.twice_cost = 2 * self.negative_cost * max(0, self.total_inactive_weight)
        update_mean_dual(mean)
        self.shuffle_active()
        for i in range(n_active):
            if i + 4 < n_active:
                prefetch(x.indptr + active[i + 4].row)
                prefetch(&self.squared_norms[active[i + 4].row])
                prefetch(&self.mean_products[active[i + 4].row])
                for k in range(0, 128, 16):
                    prefetch(x.indices + x.indptr[active[i + 2].row] + k)
                    prefetch(x.data + x.indptr[active[i + 2].row] + k)
            sample = active[i]
            sign = 1 if sample.cost > 0 else -1
            twice_cost = 2 * sign * sample.cost
            mean_product = self.mean_products[sample.row] + rate
            # The mean's dual is reoptimized after each step, which offsets part of it.
            squared_norm = <real>max(
                0,
                self.squared_norms[sample.row] + rate
                - (mean.dual > 0) * mean_product * mean_product
                * compute_dual_rate(mean),
            )
            margin = sign * <real>(
                dot_row(x, sample.row, w) + self.active_intercept
                - mean.dual * mean_product
            )
            delta = -sample.dual + get_lane(
                solve_hinge_dual(
                    splat(sample.dual), splat(twice_cost), splat(margin), squared_norm
                ),
                0,
            )
            self.n_products += x.indptr[sample.row + 1] - x.indptr[sample.row] + 8
            if delta:
                if not sample.dual:
                    self.record_touched_columns(sample.row)
                sample.dual += delta
                max_error = max(max_error, abs(delta) * (squared_norm + 1 / twice_cost))
                self.active_intercept += rate * sign * delta
                mean.score += mean_product * sign * delta
                update_mean_dual(mean)
                add_scaled_row(x, sample.row, sign * delta, w)
            elif sign < 0 and not sample.dual:  # a negative that satisfies its margin
                self.deactivate(sample.row)
                continue
            active[n_remaining], n_remaining = sample, n_remaining + 1
        self.n_active = n_remaining
        self.check_interrupts()
        return max_error

    cdef Py_ssize_t count_bins_within_fraction(self, double fraction) noexcept nogil:
        """Count the lowest bins that sum to `fraction` of the positives' products."""
        cdef CsrView x = self.rows.csr
        cdef real sums[N_MAGNITUDE_BINS]
        cdef real magnitude, total = 0
        cdef Py_ssize_t i, k, row, n_sampled = 0
        memset(sums, 0, sizeof(sums))
        for i in range(self.n_active):
            if self.active[i].cost > 0 and n_sampled < MAX_SAMPLED_POSITIVES:
                row, n_sampled = self.active[i].row, n_sampled + 1
                for k in range(x.indptr[row], x.indptr[row + 1]):
                    magnitude = abs(x.data[k] * self.weights[x.indices[k]])
                    sums[get_magnitude_bin(<float>magnitude)] += magnitude
                    total += magnitude
        total *= <real>fraction
        for i in range(N_MAGNITUDE_BINS):
            total -= sums[i]
            if total <= 0:
                break
        return i

    cdef Py_ssize_t count_bins_within_error(self, double max_error) noexcept nogil:
        """Count the lowest bins whose RMS sum on the probes is within `max_error`."""
        cdef CsrView x = self.rows.csr
        cdef real sums[N_MAGNITUDE_BINS]
        cdef real squared_errors[N_MAGNITUDE_BINS]
        cdef real product, total
        cdef Py_ssize_t i, k, row, n_probes = self.probe_rows.shape[0]
        memset(squared_errors, 0, sizeof(squared_errors))
        for i in range(n_probes):
            memset(sums, 0, sizeof(sums))
            row = self.probe_rows[i]
            for k in range(x.indptr[row], x.indptr[row + 1]):
                product = x.data[k] * self.weights[x.indices[k]]
                sums[get_magnitude_bin(<float>product)] += product
            total = 0
            for k in range(N_MAGNITUDE_BINS):
                total += sums[k]
                squared_errors[k] += total * total
        for k in range(N_MAGNITUDE_BINS):
            if squared_errors[k] > max_error * max_error * n_probes:
                break
        return k

    cdef int score_all_rows(self, real min_product) except -1 nogil:
        """Add to `scores` the products whose magnitude is at least `min_product`."""
        cdef CsrView x = self.columns.csr  # the transpose, sorted by magnitude
        cdef Py_ssize_t i, k, stop, column, count = 0
        cdef int32_t* columns = <int32_t*>self.column_buffer.get_scratch(
            self.n_touched * sizeof(int32_t)
        )
        cdef real weight
        for i in range(self.n_touched):
            columns[count] = column = self.touched_columns[i]
            weight = abs(self.weights[column])
            count += (weight * self.column_max_abs[column] >= min_product) & (
                weight > 0
            )
        for i in range(count):
            if i + 8 < count:
                prefetch(x.indptr + columns[i + 8])
                prefetch(x.indices + x.indptr[columns[i + 4]])
                prefetch(x.data + x.indptr[columns[i + 4]])
            weight = self.weights[columns[i]]
            k, stop = x.indptr[columns[i]], x.indptr[columns[i] + 1]
            while k < stop and abs(weight * x.data[k]) >= min_product:
                scatter_add(  # one cache line at a time
                    x.indices + k, x.data + k, min(16, stop - k), weight,
                    &self.scores[0],
                )
                k += 16
            self.n_products += k - x.indptr[columns[i]]
        return self.check_interrupts()

    cdef real add_hardest_negatives(
        self, Py_ssize_t max_count, real slack
    ) except -1 nogil:
        """Select and activate the hardest negatives, and zero `scores`."""
        cdef HeapEntry* heap = <HeapEntry*>self.scratch_buffer.get_scratch(
            max_count * sizeof(HeapEntry)
        )
        cdef HeapEntry entry
        cdef Py_ssize_t i, size = 0
        cdef real* scores = &self.scores[0]
        cdef const real* inactive_weights = &self.inactive_weights[0]
        cdef const real* mean_products = &self.mean_products[0]
        cdef vec loss, zero = splat(0), total = zero, min_loss = zero
        cdef MeanNegativeSample mean = self.mean
        cdef double violation = max(0, 1 + mean.score - mean.dual * mean.squared_norm)
        # The score of the mean row is exact, so it gives the mean of the skipped terms.
        cdef double skipped_mean = (
            mean.score - self.active_intercept - self.compute_mean_score()
        )
        cdef vec shift = splat(
            <real>(self.get_intercept() + skipped_mean + 1 - violation - slack)
        )
        cdef vec dual = splat(<real>mean.dual)
        cdef unsigned bits
        for i from 0 <= i < self.rows.n_rows by LANES:
            loss = vec_max(
                load(scores + i) - dual * load(mean_products + i) + shift, zero
            )
            loss = loss * loss * load(inactive_weights + i)
            total, bits = total + loss, mask_greater(loss, min_loss)
            if bits:
                store(scores + i, loss)
            while bits:
                entry.index = <int32_t>(i + count_trailing_zeros(bits))
                entry.key, bits = scores[entry.index], bits & (bits - 1)
                if size < max_count:
                    heap[size], size = entry, size + 1
                    if size == max_count:
                        make_heap(heap, size)
                elif entry.key > heap[0].key:
                    sift_down(heap, size, 0, entry)
                    min_loss = splat(heap[0].key)
            store(scores + i, zero)
        for i in range(size):
            self.activate(heap[i].index, <real>-self.negative_cost)
        return <real>self.negative_cost * get_lane(reduce_sum(total), 0)

    cdef double compute_mean_score(self) noexcept nogil:
        cdef vec even_sum = splat(0), odd_sum = splat(0), fractions
        cdef Py_ssize_t i
        for i from 0 <= i < self.rows.n_rows by LANES:
            fractions = load(&self.weight_fractions[i])
            even_sum, odd_sum = odd_sum + load(&self.scores[i]) * fractions, even_sum
        return get_lane(reduce_sum(even_sum + odd_sum), 0)

    cdef int check_interrupts(self) except -1 nogil:
        if self.n_products > INTERRUPT_CHECK_INTERVAL:
            self.n_products = 0
            with gil:
                PyErr_CheckSignals()
                self.check_cancelled()
        return 0
