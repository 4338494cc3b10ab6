# Splitting of a delimited UTF-8 string into labels.

cdef extern from "Python.h":
    bint Py_UNICODE_ISSPACE(Py_UCS4 character) nogil


cdef inline bint is_whitespace(const char* start, Py_ssize_t size) noexcept nogil:
    """Return whether `size` (1 to 3) bytes are one character that `strip` removes."""
    cdef const uint8_t* data = <const uint8_t*>start
    if size == 1:
        return data[0] < 0x80 and Py_UNICODE_ISSPACE(data[0])
    if size == 2:
        return data[0] == 0xC2 and Py_UNICODE_ISSPACE(data[1])
    return data[0] >> 4 == 0xE and Py_UNICODE_ISSPACE(
        (data[0] & 0xF) << 12 | (data[1] & 0x3F) << 6 | data[2] & 0x3F
    )


cdef inline bint is_visible_ascii(uint8_t byte) noexcept nogil:
    return 0x20 < byte < 0x80


cdef inline ByteSpan trim_whitespace(ByteSpan text) noexcept nogil:
    cdef Py_ssize_t size = 1
    while size <= min(3, text.size) and not is_visible_ascii(text.data[0]):
        if is_whitespace(text.data, size):
            text, size = ByteSpan(text.data + size, text.size - size), 0
        size += 1
    size = 1
    while size <= min(3, text.size) and not is_visible_ascii(text.data[text.size - 1]):
        if is_whitespace(text.data + text.size - size, size):
            text.size, size = text.size - size, 0
        size += 1
    return text


cdef inline bint is_bracketed(ByteSpan text) noexcept nogil:
    return (
        text.size >= 2 and text.data[0] in b"[({" and text.data[text.size - 1] in b"])}"
    )


cdef inline const char* find_separator(
    const char* start, const char* end, ByteSpan sep
) noexcept nogil:
    """Return the first occurrence of `sep` between `start` and `end`, or `end`."""
    while end - start >= sep.size:
        start = <const char*>memchr(start, sep.data[0], end - start - sep.size + 1)
        if start == NULL:
            break
        if sep.size == 1 or not memcmp(start, sep.data, sep.size):
            return start
        start += 1
    return end


cdef int split_string(
    ByteSpan text, ByteSpan sep, InternTable table, ByteBuffer codes
) except -1 nogil:
    """Split `text` at `sep`. Append the code of each trimmed, non-empty label."""
    cdef const char* start = text.data
    cdef const char* end = start + text.size
    cdef const char* stop
    cdef ByteSpan label
    if is_bracketed(trim_whitespace(text)):
        with gil:
            reject_serialized_list(PyUnicode_DecodeUTF8(start, text.size, "replace"))
    while True:
        stop = find_separator(start, end, sep)
        label = trim_whitespace(ByteSpan(start, stop - start))
        if label.size:
            codes.append_int32(table.intern_bytes(label.data, label.size, BYTES_KEY))
        if stop == end:
            return 0
        start = stop + sep.size
