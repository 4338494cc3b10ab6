# Lookup and counting of the n-grams of documents.
#
# A counter never reads a stale copy of a vocabulary. A small `transform` looks terms up
# in `vocabulary_` itself. A large `transform` uses an `InternTable` copy, after a
# `Fingerprint` has confirmed that the dict is unchanged. A Predictor has its own table.

cdef enum:
    WORD_ANALYZER
    CHAR_ANALYZER
    CHAR_WB_ANALYZER

cdef enum:
    LOOKUP_BATCH_SIZE = 32  # terms whose hash slots are prefetched together
    BATCHES_PER_INTERRUPT_CHECK = 1 << 14  # one check about every 10 ms
    MIN_NOGIL_SIZE = 1000  # for smaller inputs, reacquiring the GIL can dominate

cdef struct PendingLookup:
    ByteSpan key
    HashSlot query
    uint64_t hash_value

cdef struct TermFrequency:
    int64_t n_documents, n_occurrences


cdef int raise_invalid_column(Py_ssize_t column, Py_ssize_t n_columns) except -1:
    raise ValueError(
        f"The vocabulary has a column outside 0 to {n_columns - 1}: {column}."
    )


@cython.final
cdef class NgramCounter:
    """Counts the terms of one document at a time. It is not thread-safe.

    Call one of `use_table`, `use_dict` and `use_growing_table` to set the vocabulary.
    `check_interrupt` is called periodically, and can raise to stop counting.
    """

    cdef Tokenizer tokenizer
    cdef int analyzer
    cdef Py_ssize_t min_n, max_n
    cdef SparseAccumulator row
    cdef TfidfWeighting weighting
    cdef readonly InternTable table
    cdef object column_array
    cdef const int32_t* columns  # the column of each code in `table`
    cdef object vocabulary  # a dict or a dict subclass
    cdef dict aliases
    cdef list aliased_terms  # `list(aliases)`
    cdef bint is_growing
    cdef ByteBuffer frequencies  # a TermFrequency for each code, if `is_growing`
    cdef PendingLookup pending[LOOKUP_BATCH_SIZE]
    cdef int n_pending
    cdef object check_interrupt
    cdef size_t n_batches

    def __init__(
        self,
        Tokenizer tokenizer not None,
        str analyzer,
        Py_ssize_t min_n,
        Py_ssize_t max_n,
        check_interrupt not None,
    ):
        if not 0 < min_n <= max_n:
            raise ValueError(
                f"ngram_range=({min_n}, {max_n}) must satisfy 0 < min_n <= max_n."
            )
        self.analyzer = ("word", "char", "char_wb").index(analyzer)
        self.tokenizer, self.min_n, self.max_n = tokenizer, min_n, max_n
        self.row, self.frequencies = SparseAccumulator(), ByteBuffer()
        self.check_interrupt = check_interrupt

    def use_table(
        self,
        InternTable table not None,
        cnp.ndarray[int32_t, mode="c"] columns not None,
        TfidfWeighting weighting not None,
    ):
        """Use a fixed vocabulary, in which code i of `table` maps to `columns[i]`."""
        cdef const int32_t* data = <const int32_t*>columns.data
        cdef Py_ssize_t code, n_terms = table.n_keys
        if len(columns) != n_terms:
            raise ValueError(f"len(columns)={len(columns)} != len(table)={n_terms}.")
        for code in range(n_terms):
            if <size_t>data[code] >= <size_t>n_terms:
                raise_invalid_column(data[code], n_terms)
        self.table, self.column_array, self.columns = table, columns, data
        self.set_weighting(weighting, n_terms)

    def use_dict(
        self, vocabulary, dict aliases not None, TfidfWeighting weighting not None
    ):
        """Look terms up in `vocabulary` itself, which is faster for a small input."""
        if not isinstance(vocabulary, dict):
            raise TypeError(f"vocabulary must be a dict, got {type(vocabulary)}.")
        self.vocabulary, self.aliases, self.aliased_terms = vocabulary, aliases, []
        self.set_weighting(weighting, len(vocabulary))

    def use_growing_table(self, TfidfWeighting weighting not None):
        """Insert each term into a new `table`, and use its code as its column."""
        self.table, self.is_growing = InternTable(), True
        self.set_weighting(weighting, 0)

    def get_term_frequencies(self):
        """Return the document frequency and total count per code, shape (2, n_keys)."""
        frequencies = self.frequencies.as_array(np.int64).reshape(-1, 2)
        return frequencies[:self.table.n_keys].T.copy()

    cdef int set_weighting(
        self, TfidfWeighting weighting, Py_ssize_t n_terms
    ) except -1:
        weighting.check_term_count(n_terms)
        self.weighting = weighting
        return self.row.resize(n_terms)

    cdef int count_document(self, DocumentView document) except -1 nogil:
        cdef Py_ssize_t i
        if self.analyzer == WORD_ANALYZER:
            self.tokenizer.tokenize_words(document)
            self.count_ngrams(self.min_n)
        elif self.analyzer == CHAR_ANALYZER:
            self.tokenizer.tokenize_characters(document)
            self.count_ngrams(self.min_n)
        else:
            for i in range(self.tokenizer.find_segments(document)):
                self.tokenizer.tokenize_segment(i)
                # A segment that is shorter than `min_n` counts as one n-gram.
                self.count_ngrams(min(self.min_n, self.tokenizer.n_tokens))
        self.flush_lookups()
        return self.record_frequencies() if self.is_growing else 0

    cdef inline int count_ngrams(self, Py_ssize_t min_n) except -1 nogil:
        cdef Py_ssize_t n, first, slot_index, n_tokens = self.tokenizer.n_tokens
        cdef PendingLookup* lookup
        cdef ByteSpan key
        for n in range(min_n, min(self.max_n, n_tokens) + 1):
            for first in range(n_tokens - n + 1):
                lookup = &self.pending[self.n_pending]
                lookup.key = key = self.tokenizer.get_ngram(first, n)
                if self.table is not None:
                    lookup.query = self.table.make_slot(key.data, key.size, BYTES_KEY)
                    lookup.hash_value = self.table.hash_slot(lookup.query)
                    slot_index = self.table.get_first_index(lookup.hash_value)
                    prefetch(self.table.slots + slot_index)
                self.n_pending += 1
                if self.n_pending == LOOKUP_BATCH_SIZE:
                    self.flush_lookups()
        return 0

    cdef int flush_lookups(self) except -1 nogil:
        """Look up the pending terms, and add them to `row`."""
        cdef int i, n_pending = self.n_pending
        cdef int32_t code
        cdef const PendingLookup* lookup
        cdef const HashSlot* slot
        self.n_pending = 0
        self.n_batches += 1
        if self.n_batches % BATCHES_PER_INTERRUPT_CHECK == 0:
            with gil:
                self.check_interrupt()
        if self.table is None:
            return self.flush_dict_lookups(n_pending)
        if self.is_growing:
            self.row.resize(self.table.n_keys + n_pending)
        for i in range(n_pending):
            lookup = &self.pending[i]
            if self.is_growing:
                code = self.table.find_or_insert(
                    lookup.hash_value, lookup.query, lookup.key.data, lookup.key.size
                )
                self.row.add(code, 1)
                continue
            slot = self.table.find_slot(
                lookup.hash_value, lookup.query, lookup.key.data, lookup.key.size
            )
            if slot.tag:
                self.row.add(self.columns[slot.code], 1)
        return 0

    cdef int flush_dict_lookups(self, int n_pending) except -1 with gil:
        cdef Py_ssize_t i, column
        if len(self.aliased_terms) < len(self.aliases):
            self.aliased_terms = list(self.aliases)
        for i in range(n_pending):
            term = decode_term(self.pending[i].key, self.aliased_terms)
            if type(self.vocabulary) is dict:
                # `self` is the sentinel for a missing term.
                if (value := (<dict>self.vocabulary).get(term, self)) is self:
                    continue
            else:
                try:
                    value = self.vocabulary[term]  # a subclass may have `__missing__`
                except KeyError:
                    continue
            column = value
            if not 0 <= column < self.row.n_columns:
                raise_invalid_column(column, self.row.n_columns)
            self.row.add(<int32_t>column, 1)
        return 0

    cdef int record_frequencies(self) except -1 nogil:
        cdef Py_ssize_t i
        cdef TermFrequency* frequency
        pad_with_zeros(self.frequencies, self.row.n_columns * sizeof(TermFrequency))
        for i in range(self.row.n_nonzero):
            frequency = <TermFrequency*>self.frequencies.data + self.row.columns[i]
            frequency.n_documents += 1
            frequency.n_occurrences += self.row.counts[self.row.columns[i]]
        return 0


cdef int count_documents(
    PyObject** counters,
    Py_ssize_t n_counters,
    DocumentViews documents,
    CsrBuilder builder,
) except -1 nogil:
    cdef const DocumentView* views = <const DocumentView*>documents.views.data
    cdef Py_ssize_t i, j, column_offset
    for i in range(documents.n_documents):
        if i + 1 < documents.n_documents:
            prefetch(views[i + 1].data)
        column_offset = 0
        for j in range(n_counters):
            (<NgramCounter>counters[j]).count_document(views[i])
            builder.write_row(
                (<NgramCounter>counters[j]).row,
                (<NgramCounter>counters[j]).weighting,
                <int32_t>column_offset,
            )
            column_offset += (<NgramCounter>counters[j]).row.n_columns
        builder.finalize_row()
    return 0


def count_terms(
    tuple counters not None, DocumentViews documents not None, dtype, bint sort_indices
):
    """Return a CSR row for each document, concatenating the columns of `counters`.

    After an exception, `counters` must not be reused.
    """
    cdef CsrBuilder builder = CsrBuilder(dtype, sort_indices)
    cdef PyObject** items = PySequence_Fast_ITEMS(<PyObject*>counters)
    cdef Py_ssize_t n_columns = 0, n_counters = len(counters)
    cdef bint holds_gil = max(documents.size, documents.n_documents) < MIN_NOGIL_SIZE
    cdef NgramCounter counter
    for counter in counters:
        if counter is None or counter.weighting is None:
            raise ValueError(f"counters has an item without a vocabulary: {counter}.")
        n_columns += counter.row.n_columns
        holds_gil |= counter.table is None
    if n_columns > INT32_MAX:
        raise OverflowError(f"n_columns={n_columns} exceeds the limit of 2**31 - 1.")
    try:
        if holds_gil:
            count_documents(items, n_counters, documents, builder)
        else:
            with nogil:
                count_documents(items, n_counters, documents, builder)
    except InvalidDocumentError as error:
        raise InvalidDocumentError(error.args[0], builder.get_row_count()) from None
    return builder.build_matrix(n_columns)
