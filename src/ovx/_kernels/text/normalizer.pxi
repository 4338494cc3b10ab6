# Normalization: lowercasing, accent stripping and conversion to UTF-8, with the
# character class of each output byte.
#
# The kernel has no Unicode tables. On the first use of a non-ASCII character, it loads
# the page of 256 code points around it from the running interpreter (see
# `ovx._text.unicode_tables`), so it matches `str.lower` and `re` on any Python version.

cdef enum:
    N_UNICODE_PAGES = 0x1100
    CAPITAL_SIGMA = 0x3A3
    FINAL_SIGMA = 0x3C2

cdef struct UnicodePage:
    const uint32_t* offsets  # code point i normalizes to text[offsets[i]:offsets[i+1]]
    const uint8_t* casing  # for each code point: CASED, CASE_IGNORABLE or 0
    const char* text
    const uint8_t* classes  # the character class of each byte of `text`


class InvalidDocumentError(Exception):
    """A document cannot be processed. `args` is the reason and the document index."""


cdef inline uint8_t is_in_range(uint8_t byte, char first, char last) noexcept nogil:
    return <uint8_t>(byte - first) <= <uint8_t>(last - first)


cdef inline uint8_t get_ascii_class(uint8_t byte) noexcept nogil:
    """Use arithmetic instead of a lookup table, so that the caller vectorizes."""
    cdef uint8_t is_word = (
        is_in_range(byte | 32, b"a", b"z")
        | is_in_range(byte, b"0", b"9")
        | (byte == b"_")
    )
    # Python also treats the four separators 0x1C to 0x1F as whitespace.
    cdef uint8_t is_space = (
        is_in_range(byte, b"\t", b"\r") | is_in_range(byte, b"\x1c", b" ")
    )
    return is_word * WORD_CLASS + is_space * SPACE_CLASS


cdef inline uint8_t convert_ascii_case(uint8_t byte, uint8_t offset) noexcept nogil:
    return byte + (offset if is_in_range(byte, b"A", b"Z") else 0)


cdef inline uint32_t get_code_point(DocumentView document, Py_ssize_t i) noexcept nogil:
    if document.encoding == UCS1:
        return (<const uint8_t*>document.data)[i]
    if document.encoding == UCS2:
        return (<const uint16_t*>document.data)[i]
    return (<const uint32_t*>document.data)[i]


cdef inline Py_ssize_t get_utf8_size(uint8_t lead_byte) noexcept nogil:
    return 1 + (lead_byte >= 0xC0) + (lead_byte >= 0xE0) + (lead_byte >= 0xF0)


cdef Py_ssize_t decode_utf8(DocumentView document, uint32_t* out) noexcept nogil:
    """Write the code points to `out`. Return their count, or -1 for invalid UTF-8."""
    cdef const uint8_t* data = <const uint8_t*>document.data
    cdef uint32_t[5] min_code_point = [0, 0, 0x80, 0x800, 0x10000]
    cdef Py_ssize_t i, size, offset = 0, length = 0
    cdef uint32_t code_point
    while offset < document.size:
        code_point, size = data[offset], 1
        if code_point >= 0x80:
            size = get_utf8_size(data[offset])
            if size == 1 or code_point > 0xF4 or size > document.size - offset:
                return -1
            code_point &= 0x7F >> size
            for i in range(offset + 1, offset + size):
                if data[i] >> 6 != 2:
                    return -1
                code_point = code_point << 6 | data[i] & 0x3F
            if not min_code_point[size] <= code_point < N_UNICODE_PAGES * 256:
                return -1
        out[length] = code_point
        offset, length = offset + size, length + 1
    return length


@cython.final
cdef class TextNormalizer:
    """Normalizes one document at a time. `get_page(index)` returns a UnicodePage.

    After `normalize_document`, `text` and `classes` have `size` valid bytes, and
    capacity for two more bytes.
    """

    cdef ByteBuffer text, classes, code_points, pages
    cdef Py_ssize_t size
    cdef uint8_t case_offset  # 32 to lowercase ASCII letters, otherwise 0
    cdef object get_page
    cdef list page_owners

    def __cinit__(self, bint lowercase, get_page):
        self.text, self.classes = ByteBuffer(), ByteBuffer()
        self.code_points, self.pages = ByteBuffer(), ByteBuffer()
        self.case_offset, self.get_page, self.page_owners = 32 * lowercase, get_page, []

    cdef inline int reserve(self, Py_ssize_t size) except -1 nogil:
        if size > MAX_DOCUMENT_BYTES:
            raise InvalidDocumentError(
                f"its size of {size:,} bytes exceeds {MAX_DOCUMENT_BYTES:,}"
            )
        if size + 2 > self.classes.capacity:
            self.text.reserve(size + size // 4 + 256)
            self.classes.reserve(size + size // 4 + 256)
        return 0

    cdef int normalize_document(self, DocumentView document) except -1 nogil:
        cdef uint32_t* code_points
        self.reserve(document.size)
        if document.encoding <= UCS1 and self.try_normalize_ascii(document):
            return 0
        if document.encoding == UTF8:
            code_points = <uint32_t*>self.code_points.get_scratch(4 * document.size)
            document.size = decode_utf8(document, code_points)
            document.data, document.encoding = <char*>code_points, UCS4
            if document.size < 0:
                raise InvalidDocumentError("its bytes are not UTF-8")
        return self.normalize_unicode(document)

    cdef inline bint try_normalize_ascii(self, DocumentView document) noexcept nogil:
        """Return False if `document` has a non-ASCII byte."""
        cdef const uint8_t* data = <const uint8_t*>document.data
        cdef uint8_t* text = <uint8_t*>self.text.data
        cdef uint8_t* classes = <uint8_t*>self.classes.data
        cdef uint8_t byte, combined_bits = 0, case_offset = self.case_offset
        cdef Py_ssize_t i
        for i in range(document.size):
            byte = data[i]
            text[i] = convert_ascii_case(byte, case_offset)
            classes[i] = get_ascii_class(byte)
            combined_bits |= byte
        self.size = document.size
        return combined_bits < 0x80

    cdef int normalize_unicode(self, DocumentView document) except -1 nogil:
        cdef Py_ssize_t i, start, size, end = 0
        cdef uint32_t code_point
        cdef const UnicodePage* page
        for i in range(document.size):
            code_point = get_code_point(document, i)
            if code_point < 0x80:
                self.text.data[end] = convert_ascii_case(code_point, self.case_offset)
                self.classes.data[end] = get_ascii_class(code_point)
                end += 1
                continue
            # Unicode's rule for a final sigma: a cased letter before, and none after.
            if (
                code_point == CAPITAL_SIGMA
                and self.case_offset
                and self.has_cased_neighbor(document, i, -1)
                and not self.has_cased_neighbor(document, i, 1)
            ):
                code_point = FINAL_SIGMA
            page = self.find_page(code_point)
            start = page.offsets[code_point & 255]
            size = page.offsets[(code_point & 255) + 1] - start
            self.reserve(end + size + document.size - i - 1)
            memcpy(self.text.data + end, page.text + start, size)
            memcpy(self.classes.data + end, page.classes + start, size)
            end += size
        self.size = end
        return 0

    cdef int has_cased_neighbor(
        self, DocumentView document, Py_ssize_t index, int step
    ) except -1 nogil:
        """Scan from `index` in direction `step`, skipping case-ignorable characters."""
        cdef uint32_t code_point
        cdef uint8_t casing = CASE_IGNORABLE
        while casing == CASE_IGNORABLE:
            index += step
            if not 0 <= index < document.size:
                return False
            code_point = get_code_point(document, index)
            casing = self.find_page(code_point).casing[code_point & 255]
        return casing == CASED

    cdef inline UnicodePage* find_page(self, uint32_t code_point) except NULL nogil:
        cdef size_t table_size = N_UNICODE_PAGES * sizeof(UnicodePage)
        cdef int index = min(code_point >> 8, N_UNICODE_PAGES - 1)
        if not self.pages.size:
            memset(self.pages.extend(table_size), 0, table_size)
        cdef UnicodePage* page = <UnicodePage*>self.pages.data + index
        if page.offsets == NULL:
            self.load_page(page, index)
        return page

    cdef int load_page(self, UnicodePage* page, int index) except -1 with gil:
        cdef bytes offsets, casing, text, classes
        offsets, casing, text, classes = owner = self.get_page(index)
        self.page_owners.append(owner)
        page[0] = UnicodePage(<uint32_t*><char*>offsets, casing, text, classes)
        return 0
