# Stages for isotonic calibration, which maps each column by a separate function.

from libc.math cimport expf

cdef enum:
    INTERPOLATION_ROWS = 8  # rows per batch, to amortize loading each segment


@cython.final
cdef class Float32ActivationStage(Stage):
    """The sigmoid or the softmax, with each operation rounded as in XGBoost.

    Isotonic calibration can amplify the last bit of a float32 probability 1,000 times.
    """

    cdef bint is_softmax

    def __init__(self, Stage input, bint is_softmax):
        self.set_input(input)
        self.is_softmax = is_softmax

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef const real* scores
        cdef real* out
        cdef float one = 1, max_score
        cdef double total
        self.input.read_all_columns()
        for i in range(self.n_rows):
            scores, out = self.input.get_row(i), self.get_row(i)
            if not self.is_softmax:
                for j in range(count):
                    out[j] = one / (one + expf(-<float>scores[first + j]))
                continue
            max_score = <float>get_lane(reduce_row_max(scores, self.n_columns), 0)
            total = 0
            for j in range(self.n_columns):
                total += expf(<float>scores[j] - max_score)
            for j in range(count):
                out[j] = expf(<float>scores[first + j] - max_score) / <float>total
        return 0


@cython.final
cdef class PiecewiseLinearTable:
    """A nondecreasing function for each column, constant beyond its outer knots.

    `knots` is [column][x or y][knot]. Only the increasing segments are stored. With
    `round_to_float32`, inputs and results are rounded to float32.
    """

    # [vector of columns][segment][start x, start y, end y or slope][lane]
    cdef const real[:, :, :, ::1] segments
    cdef const Py_ssize_t[::1] segment_counts  # [vector of columns]
    cdef Py_ssize_t n_columns
    cdef bint round_to_float32

    def __init__(self, knots, bint round_to_float32):
        self.segments, self.segment_counts = arrays.build_segment_table(
            knots, LANES, REAL
        )
        self.n_columns, self.round_to_float32 = len(knots), round_to_float32


cdef inline void interpolate_segments(
    const real* segments, Py_ssize_t n_segments, Tile scores, Tile out, int n_rows
) noexcept nogil:
    """Interpolate on the last segment that starts below each score, up to its end."""
    cdef vec xs[INTERPOLATION_ROWS]
    cdef vec ys[INTERPOLATION_ROWS]
    cdef vec start, low, high, slope
    cdef Py_ssize_t i, _segment
    for i in range(n_rows):
        xs[i] = load(get_address(scores, i, 0))
        ys[i] = select_equal(xs[i], xs[i], load(segments + LANES), xs[i])  # keeps NaN
    for _segment in range(n_segments):
        start, low = load(segments), load(segments + LANES)
        high, slope = load(segments + 2 * LANES), load(segments + 3 * LANES)
        for i in range(n_rows):
            ys[i] = select_greater(
                xs[i], start, vec_min(low + (xs[i] - start) * slope, high), ys[i]
            )
        segments += 4 * LANES
    for i in range(n_rows):
        store(get_address(out, i, 0), ys[i])


@cython.final
cdef class PiecewiseLinearStage(Stage):
    """Each score of `input`, mapped by the function of its column in `table`.

    There are few segments, so a vectorized scan is faster than a binary search.
    """

    cdef PiecewiseLinearTable table

    def __init__(self, Stage input, PiecewiseLinearTable table not None):
        self.set_input(input)
        check_input_columns(input, "table.n_columns", table.n_columns)
        self.table = table

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, j, n_segments
        cdef Py_ssize_t tail_start = self.n_rows - self.n_rows % INTERPOLATION_ROWS
        cdef const real* segments
        self.input.read_all_columns()
        cdef Tile scores = slice_tile(self.input.tile, 0, first), out = self.tile
        if self.table.round_to_float32:
            self.copy_rounded(scores)
            scores = out
        for j from 0 <= j < count by LANES:
            segments = &self.table.segments[(first + j) // LANES, 0, 0, 0]
            n_segments = self.table.segment_counts[(first + j) // LANES]
            for i from 0 <= i < tail_start by INTERPOLATION_ROWS:
                interpolate_segments(
                    segments, n_segments, slice_tile(scores, i, j),
                    slice_tile(out, i, j), INTERPOLATION_ROWS,
                )
            for i in range(tail_start, self.n_rows):
                interpolate_segments(
                    segments, n_segments, slice_tile(scores, i, j),
                    slice_tile(out, i, j), 1,
                )
        if self.table.round_to_float32:
            self.copy_rounded(out)
        return 0

    cdef void copy_rounded(self, Tile source) noexcept nogil:
        """Copy `source` to `tile`, rounded to float32."""
        cdef Py_ssize_t i, j
        for i in range(self.n_rows):
            for j in range(self.n_tile_columns):
                self.get_row(i)[j] = <float>get_address(source, i, j)[0]
