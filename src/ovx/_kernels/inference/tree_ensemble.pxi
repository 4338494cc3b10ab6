# The stage whose scores are sums of trees. It scores a block of up to TREE_TILE_ROWS
# rows, and outputs the block one tile at a time. A large block is bitsliced:
#
#     values --rank--> masks --splits--> boundaries --XOR--> planes --transpose--> codes
#            tree_binning.pxi            tree_bitsliced.pxi
#
# and each code indexes a leaf value. Small blocks, and trees that are too large for
# bitslicing, use `tree_traversal.pxi`. Both methods add the leaves in the same order,
# so their results are bit-identical.

cdef enum:
    MAX_TRAVERSED_VALUES = 1 << 17  # feature values per traversed block of rows
    FEATURE_BLOCK_SIZE = 64  # columns of a dense block that stay in cache


@cython.final
cdef class TreeEnsembleStage(Stage):
    """`(intercept + sum of leaf values) / divisor` for each model.

    A magnitude above `max_abs_value` raises ValueError, as does NaN unless `allow_nan`.
    `missing_value` is treated as NaN. With `absent_is_missing`, so is each value that a
    CSR matrix does not store.
    """

    cdef TraversalEnsemble trees
    cdef BitslicedEnsemble bitsliced
    cdef InputStage root
    cdef Stage features  # `input` or `RebatchStage(input)`
    cdef real max_abs_value, missing_value
    cdef bint allow_nan, absent_is_missing
    cdef bint has_missing  # whether the current block has missing values
    cdef Py_ssize_t block_start, block_rows
    cdef Tile sums  # [model][row of the block]
    cdef real* slot_values  # [slot], from -1; zero except while a CSR row is read
    cdef ByteBuffer slot_buffer, sum_buffer, mask_buffer, row_buffer, column_buffer

    def __init__(
        self, InputStage input, TraversalEnsemble trees not None,
        BitslicedEnsemble bitsliced, *, real max_abs_value, bint allow_nan,
        real missing_value, bint absent_is_missing,
    ):
        self.set_input(input, True)
        check_input_columns(input, "trees.n_features", trees.feature_slots.shape[0])
        if bitsliced is not None and not (
            bitsliced.is_supported and bitsliced.trees is trees
        ):
            raise_invalid("bitsliced", bitsliced, "a supported encoding of `trees`")
        self.trees, self.bitsliced, self.features = trees, bitsliced, input
        self.root, self.n_columns = self.get_root(), trees.intercepts.shape[0]
        self.max_abs_value, self.missing_value = max_abs_value, missing_value
        self.allow_nan, self.absent_is_missing = allow_nan, absent_is_missing
        self.sum_buffer, self.mask_buffer = ByteBuffer(), ByteBuffer()
        self.row_buffer, self.column_buffer = ByteBuffer(), ByteBuffer()
        self.slot_buffer = ByteBuffer()
        self.slot_values = allocate_zeros(self.slot_buffer, trees.n_slots + 1) + 1

    cdef bint requires_rebatching(self) noexcept:
        """Return whether a dense `input` cannot be read and modified in blocks."""
        return not self.input.is_sparse and (
            self.input is not self.root
            or self.input.n_readers > 1
            or self.root.has_transform
            or self.root.require_finite
        )

    cdef Py_ssize_t get_scratch_per_row(self, Py_ssize_t max_columns) noexcept:
        if self.requires_rebatching():
            return Stage.get_scratch_per_row(self, max_columns)
        return round_up_to_lanes(max_columns)

    cdef int allocate(self, Py_ssize_t max_rows, Py_ssize_t max_columns) except -1:
        cdef Py_ssize_t n_features = self.input.n_columns
        self.allocate_tile(max_rows, max_columns)
        if self.requires_rebatching():
            if self.features is self.input:
                self.features = RebatchStage(self.input)
            (<RebatchStage>self.features).max_source_rows = max_rows
        elif self.input.n_readers > 1:  # the readers of a CSR input share a tile size
            return self.input.allocate(max_rows, n_features)
        return self.features.allocate(
            TREE_TILE_ROWS, min(FEATURE_BLOCK_SIZE, n_features)
        )

    cdef void reset_tile(self) noexcept:
        self.n_rows = self.block_start = self.block_rows = 0
        self.features.reset_tile()

    cdef int load_tile(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        if not self.block_start <= start < self.block_start + self.block_rows:
            self.score_block(start)
        stop = min(stop, self.block_start + self.block_rows)
        self.n_rows = min(stop - start, self.max_rows)
        return 0

    cdef int compute_columns(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t j, row = self.start_row - self.block_start
        cdef const real* sums = get_address(self.sums, first, row)
        if self.n_rows == 1:
            for j in range(count):
                self.tile.data[j] = sums[j * self.sums.stride]
        else:
            transpose(
                sums, self.sums.stride, count, self.n_rows, self.tile.data,
                self.tile.stride,
            )
        return 0

    cdef int score_block(self, Py_ssize_t start) except -1 nogil:
        cdef Py_ssize_t model, i
        cdef Py_ssize_t n_rows = min(self.root.n_bound_rows - start, TREE_TILE_ROWS)
        cdef bint use_bitslicing = (
            self.bitsliced is not None
            and self.bitsliced.steps_per_block < n_rows * self.trees.steps_per_row
        )
        if not use_bitslicing:
            n_rows = min(
                n_rows, max(1, MAX_TRAVERSED_VALUES // 2 // self.trees.n_slots)
            )
        cdef Py_ssize_t stride = n_rows if n_rows == 1 else (n_rows + 15 & -16) + LANES
        cdef real* sums = allocate_scratch(self.sum_buffer, self.n_columns * stride)
        self.sums = Tile(sums, stride)
        self.block_start, self.block_rows, self.has_missing = start, 0, False
        for model in range(self.n_columns):
            for i in range(n_rows):
                sums[model * stride + i] = self.trees.intercepts[model]
        if use_bitslicing:
            self.add_leaves_bitsliced(start, n_rows)
        else:
            self.add_leaves_by_traversal(start, n_rows)
        for model in range(self.n_columns):
            sums = get_address(self.sums, model, 0)
            if self.trees.divisors[model] != 1:
                for i in range(n_rows):
                    sums[i] /= self.trees.divisors[model]
        self.block_rows = n_rows
        return 0

    cdef int add_leaves_bitsliced(
        self, Py_ssize_t start, Py_ssize_t n_rows
    ) except -1 nogil:
        cdef Py_ssize_t n_masks = self.bitsliced.binner.n_masks
        cdef RowMask* masks = <RowMask*>self.mask_buffer.get_scratch(
            (n_masks + self.bitsliced.count_scratch_masks()) * sizeof(RowMask)
        )
        if self.input.is_sparse:
            memset(masks, 0, n_masks * sizeof(RowMask))
            self.read_sparse_block(start, n_rows, masks, Tile(NULL, 0))
            self.bitsliced.binner.finalize_sparse_masks(masks, self.absent_is_missing)
        else:
            memset(masks, 0, sizeof(RowMask))
            self.read_dense_block(start, n_rows, masks, Tile(NULL, 0))
        self.bitsliced.accumulate_leaves(
            masks, self.has_missing, n_rows, masks + n_masks, self.sums
        )
        return 0

    cdef int add_leaves_by_traversal(
        self, Py_ssize_t start, Py_ssize_t n_rows
    ) except -1 nogil:
        cdef Py_ssize_t i, stride = 2 * self.trees.n_slots
        cdef Tile rows = Tile(
            allocate_scratch(self.row_buffer, n_rows * stride), stride
        )
        cdef real absent_value = NAN if self.absent_is_missing else 0
        if self.input.is_sparse:
            for i in range(n_rows * self.trees.n_slots):
                store_column_pair(rows.data + 2 * i, absent_value)
            self.read_sparse_block(start, n_rows, NULL, rows)
        else:
            self.read_dense_block(start, n_rows, NULL, rows)
        self.trees.accumulate_leaves(rows, n_rows, self.sums)
        return 0

    cdef int read_dense_block(
        self, Py_ssize_t start, Py_ssize_t n_rows, RowMask* masks, Tile rows
    ) except -1 nogil:
        """Fill the `masks` of a block, or the `rows` to traverse if `masks` is NULL."""
        cdef Py_ssize_t first, count, i, slot, first_slot = 0, stop_slot = 0
        cdef Py_ssize_t n_features = self.features.n_columns
        cdef const int32_t* columns = &self.trees.used_features[0]
        cdef const real* row
        self.features.n_rows = 0  # an earlier read of these rows may have been shorter
        self.features.seek_tile(start, start + n_rows)
        for first from 0 <= first < n_features by FEATURE_BLOCK_SIZE:
            count = min(FEATURE_BLOCK_SIZE, n_features - first)
            self.features.read_columns(first, count)
            while stop_slot < self.trees.n_slots and columns[stop_slot] < first + count:
                stop_slot += 1
            for i in range(n_rows):
                self.prepare_dense_row(self.features.get_row(i), count)
            if masks != NULL:
                self.encode_columns(first_slot, stop_slot, n_rows, masks)
            else:
                for i in range(n_rows):
                    row = self.features.get_row(i) - first
                    for slot in range(first_slot, stop_slot):
                        store_column_pair(
                            get_address(rows, i, 2 * slot), row[columns[slot]]
                        )
            first_slot = stop_slot
        return 0

    cdef int encode_columns(
        self, Py_ssize_t first_slot, Py_ssize_t stop_slot, Py_ssize_t n_rows,
        RowMask* masks,
    ) except -1 nogil:
        """Compute the masks of slots `first_slot:stop_slot` from `features.tile`."""
        cdef Py_ssize_t i, slot, column, first = -LANES, stride = TREE_TILE_ROWS + LANES
        cdef real* columns = allocate_scratch(self.column_buffer, LANES * stride)
        cdef Tile tile = self.features.tile
        cdef const real* values
        cdef RowMask* missing_mask
        for slot in range(first_slot, stop_slot):
            column = self.trees.used_features[slot] - self.features.first_column
            if column >= first + LANES:
                first = column // LANES * LANES
                transpose(
                    tile.data + first, tile.stride, n_rows, LANES, columns, stride
                )
            values = columns + (column - first) * stride
            self.bitsliced.binner.encode_dense_column(slot, values, n_rows, masks)
            missing_mask = masks + self.bitsliced.binner.bins[slot].high - 1
            memset(missing_mask, 0, sizeof(RowMask))
            for i in range(n_rows if self.has_missing else 0):
                missing_mask.bytes[i >> 3] |= (values[i] != values[i]) << (i & 7)
        return 0

    cdef int read_sparse_block(
        self, Py_ssize_t start, Py_ssize_t n_rows, RowMask* masks, Tile rows
    ) except -1 nogil:
        """As `read_dense_block`, for the stored values of a CSR input."""
        cdef Py_ssize_t i, k, slot, n_tile_rows, row = 0
        cdef const int32_t* slots = &self.trees.feature_slots[0]
        cdef real* values = self.slot_values  # all unused features share slot -1
        cdef CsrView x
        self.has_missing = self.absent_is_missing
        while row < n_rows:
            n_tile_rows = self.input.seek_tile(start + row, start + n_rows)
            n_tile_rows = min(n_tile_rows, n_rows - row)
            x = (<CsrInputStage>self.input).csr
            self.check_values(x.data, x.indptr[n_tile_rows])
            for i in range(n_tile_rows):
                for k in range(x.indptr[i], x.indptr[i + 1]):  # sums duplicate indices
                    values[slots[x.indices[k]]] += x.data[k]
                for k in range(x.indptr[i], x.indptr[i + 1]):
                    if (slot := slots[x.indices[k]]) < 0:
                        continue
                    if self.is_missing(values[slot]):
                        values[slot], self.has_missing = NAN, True
                    if masks != NULL:
                        self.bitsliced.binner.encode_stored_value(
                            slot, values[slot], row, masks
                        )
                    else:
                        store_column_pair(
                            get_address(rows, row, 2 * slot), values[slot]
                        )
                for k in range(x.indptr[i], x.indptr[i + 1]):
                    values[slots[x.indices[k]]] = 0
                row += 1
        if self.input.n_readers > 1:  # the other readers expect the tile at `start`
            self.input.seek_tile(start, self.root.n_bound_rows)
        return 0

    cdef inline bint is_missing(self, real value) noexcept nogil:
        return value != value or <float>value == <float>self.missing_value

    cdef inline int prepare_dense_row(
        self, real* values, Py_ssize_t size
    ) except -1 nogil:
        """Validate `values`, and replace `missing_value` with NaN in place."""
        cdef Py_ssize_t j
        self.check_values(values, size)
        if self.missing_value == self.missing_value:
            self.has_missing = True
            for j in range(size):
                values[j] = NAN if self.is_missing(values[j]) else values[j]
        return 0

    cdef inline int check_values(
        self, const real* values, Py_ssize_t size
    ) except -1 nogil:
        """Raise for invalid `values`, and record any NaN in `has_missing`."""
        cdef Py_ssize_t j
        cdef bint found_nan = False, is_too_large = False
        for j in range(size):
            found_nan |= values[j] != values[j]
            is_too_large |= abs(values[j]) > self.max_abs_value
        self.has_missing |= found_nan
        if is_too_large or found_nan and not self.allow_nan:
            raise ValueError(
                "Input X contains infinity or a value too large for float32."
                if is_too_large
                else "Input X contains NaN."
            )
        return 0
