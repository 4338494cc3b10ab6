# Tokenization of a normalized document into words or characters.


cdef inline Py_ssize_t find_runs(
    const char* classes, Py_ssize_t size, uint8_t mask, uint8_t value, uint32_t* out
) noexcept nogil:
    """Find the runs where `classes & mask == value`, and return their count.

    `out` receives the start and stop offset of each run.
    """
    cdef Py_ssize_t i, n_boundaries = 0
    cdef bint is_inside, was_inside = False
    for i in range(size):  # branchless: a branch would be mispredicted twice per word
        is_inside = <uint8_t>classes[i] & mask == value
        out[n_boundaries] = <uint32_t>i
        n_boundaries, was_inside = n_boundaries + (is_inside != was_inside), is_inside
    out[n_boundaries] = <uint32_t>size
    return (n_boundaries + 1) // 2


@cython.final
cdef class Tokenizer:
    """Splits one document at a time into tokens.

    Token i is `text[offsets[stride * i]:offsets[stride * i + 1]]`. Characters are
    adjacent, and with `joins_words` words are separated by exactly one space, so every
    n-gram is a contiguous span.
    """

    cdef TextNormalizer normalizer
    cdef InternTable stop_words
    cdef bint joins_words, allows_single_character_words
    cdef char* text
    cdef uint32_t* offsets
    cdef Py_ssize_t n_tokens, stride
    cdef ByteBuffer offset_buffer, segment_buffer, padded_text_buffer

    def __cinit__(
        self,
        TextNormalizer normalizer not None,
        InternTable stop_words,
        bint joins_words,
        bint allows_single_character_words,
    ):
        self.normalizer, self.stop_words = normalizer, stop_words
        self.joins_words = joins_words
        self.allows_single_character_words = allows_single_character_words
        self.offset_buffer, self.segment_buffer = ByteBuffer(), ByteBuffer()
        self.padded_text_buffer = ByteBuffer()

    cdef inline ByteSpan get_ngram(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        cdef uint32_t start = self.offsets[self.stride * first]
        cdef uint32_t stop = self.offsets[self.stride * (first + n - 1) + 1]
        return ByteSpan(self.text + start, stop - start)

    cdef inline int reserve_offsets(self, Py_ssize_t size) except -1 nogil:
        self.offsets = <uint32_t*>self.offset_buffer.get_scratch(4 * (size + 2))
        return 0

    cdef int tokenize_words(self, DocumentView document) except -1 nogil:
        cdef Py_ssize_t i, n_runs, start, size, end = 0
        cdef const char* word
        self.n_tokens, self.stride = 0, 2
        if document.encoding == TOKENIZED:
            return self.copy_tokens(document)
        self.normalizer.normalize_document(document)
        size, self.text = self.normalizer.size, self.normalizer.text.data
        self.reserve_offsets(size)
        n_runs = find_runs(
            self.normalizer.classes.data, size, WORD_CLASS, WORD_CLASS, self.offsets
        )
        for i in range(n_runs):  # safe in place, because words only move left
            start = self.offsets[2 * i]
            word, size = self.text + start, self.offsets[2 * i + 1] - start
            if self.allows_single_character_words or size > get_utf8_size(word[0]):
                end = self.add_word(word, size, end if self.joins_words else start)
        return 0

    cdef int copy_tokens(self, DocumentView document) except -1 nogil:
        cdef Py_ssize_t size, offset = 0, end = 0
        self.normalizer.reserve(document.size)
        self.reserve_offsets(document.size // 2)
        self.text = self.normalizer.text.data
        while offset < document.size:
            size = load_uint32(document.data + offset)
            end = self.add_word(document.data + offset + 4, size, end)
            offset += 4 + size
        return 0

    cdef inline Py_ssize_t add_word(
        self, const char* word, Py_ssize_t size, Py_ssize_t offset
    ) noexcept nogil:
        """Write `word` at `offset` unless it is a stop word. Return the next offset."""
        if self.stop_words is not None and self.stop_words.contains(word, size):
            return offset
        if word != self.text + offset:
            memmove(self.text + offset, word, size)
        self.text[offset + size] = b" "
        self.offsets[2 * self.n_tokens] = <uint32_t>offset
        self.offsets[2 * self.n_tokens + 1] = <uint32_t>(offset + size)
        self.n_tokens += 1
        return offset + size + 1

    cdef int tokenize_characters(self, DocumentView document) except -1 nogil:
        """Tokenize, with two or more consecutive whitespace characters as one space."""
        self.normalizer.normalize_document(document)
        cdef char* text = self.normalizer.text.data
        cdef const char* classes = self.normalizer.classes.data
        cdef Py_ssize_t stop, i = 0, end = 0, size = self.normalizer.size
        while i < size:
            stop = i + get_utf8_size(text[i])
            if classes[i] & classes[min(stop, size - 1)] & SPACE_CLASS and stop < size:
                while stop < size and classes[stop] & SPACE_CLASS:
                    stop += 1
                i = stop - 1
                text[i] = b" "
            while i < stop:
                text[end] = text[i]
                i, end = i + 1, end + 1
        return self.split_characters(text, end)

    cdef Py_ssize_t find_segments(self, DocumentView document) except -1 nogil:
        """Find the whitespace-separated segments, and return their count."""
        self.normalizer.normalize_document(document)
        cdef Py_ssize_t size = self.normalizer.size
        cdef uint32_t* runs = <uint32_t*>self.segment_buffer.get_scratch(4 * (size + 2))
        # Each segment is padded with spaces, and must stay valid for pending lookups.
        self.padded_text_buffer.get_scratch(2 * size + 4)
        return find_runs(self.normalizer.classes.data, size, SPACE_CLASS, 0, runs)

    cdef inline int tokenize_segment(self, Py_ssize_t index) except -1 nogil:
        """Split segment `index` into characters, with a space before and after it."""
        cdef uint32_t* run = <uint32_t*>self.segment_buffer.get_scratch(0) + 2 * index
        cdef Py_ssize_t size = run[1] - run[0]
        cdef char* text = <char*>self.padded_text_buffer.get_scratch(0) + run[0] + index
        text[0] = text[size + 1] = b" "
        memcpy(text + 1, self.normalizer.text.data + run[0], size)
        return self.split_characters(text, size + 2)

    cdef inline int split_characters(self, char* text, Py_ssize_t size) except -1 nogil:
        cdef Py_ssize_t i, n_tokens = 0
        self.reserve_offsets(size)
        cdef uint32_t* offsets = self.offsets
        for i in range(size):
            offsets[n_tokens] = <uint32_t>i
            n_tokens += <uint8_t>text[i] >> 6 != 2  # not a continuation byte
        offsets[n_tokens] = <uint32_t>size
        self.text, self.n_tokens, self.stride = text, n_tokens, 1
        return 0
