# Views of documents that can be read without the GIL.

cdef extern from "Python.h":
    Py_ssize_t PyUnicode_GetLength(object text) except -1

# The encodings of a document. 1, 2 and 4 are the values of `PyUnicode_KIND`.
cdef enum:
    UTF8 = 0
    UCS1 = 1
    UCS2 = 2
    TOKENIZED = 3  # for each token, a 32-bit size and then its key
    UCS4 = 4

cdef enum:
    ALIAS_PREFIX = 0xFF  # a byte that never occurs in UTF-8

cdef struct DocumentView:
    const char* data
    Py_ssize_t size  # in characters for a Python string, otherwise in bytes
    int encoding


cdef int append_term_key(ByteBuffer keys, term, dict aliases) except -1:
    """Append the key of `term` to `keys`.

    The key of a string is its UTF-8. Any other term is numbered in `aliases`, and its
    key is ALIAS_PREFIX followed by that 64-bit index.
    """
    cdef int64_t alias_index
    cdef bytes utf8_bytes
    cdef Py_ssize_t size
    if not isinstance(term, str):
        alias_index = aliases.setdefault(term, len(aliases))
        keys.extend(1)[0] = <char>ALIAS_PREFIX
        memcpy(keys.extend(8), &alias_index, 8)
        return 0
    size = PyUnicode_GetLength(term)
    if PyUnicode_IS_ASCII(<PyObject*>term):
        memcpy(keys.extend(size), PyUnicode_DATA(<PyObject*>term), size)
    else:
        utf8_bytes = encode_utf8(term)
        memcpy(keys.extend(len(utf8_bytes)), <const char*>utf8_bytes, len(utf8_bytes))
    return 0


@cython.final
cdef class DocumentViews:
    """Zero-copy views of documents, with references to the objects that own them."""

    cdef ByteBuffer views
    cdef list owners
    cdef Py_ssize_t n_documents
    cdef readonly Py_ssize_t size  # the sum of all document sizes

    def __cinit__(self):
        self.views, self.owners = ByteBuffer(), []

    cdef inline int add_view(
        self, const char* data, Py_ssize_t size, int encoding
    ) except -1:
        cdef DocumentView* view = <DocumentView*>self.views.extend(sizeof(DocumentView))
        view[0] = DocumentView(data, size, encoding)
        self.n_documents, self.size = self.n_documents + 1, self.size + size
        return 0

    def add_texts(self, list texts not None):
        """Add `texts` if all are strings, and return whether they were added.

        The list is not copied, so it must not be mutated afterward.
        """
        cdef PyObject** items = PySequence_Fast_ITEMS(<PyObject*>texts)
        cdef PyObject* text
        cdef Py_ssize_t i, length, n_texts = len(texts)
        for i in range(n_texts):
            if not isinstance(<object>items[i], str):
                return False
        self.owners.append(texts)
        for i in range(n_texts):
            text = items[i]
            length = PyUnicode_GetLength(<object>text)
            self.add_view(<char*>PyUnicode_DATA(text), length, PyUnicode_KIND(text))
        return True

    def add_strings(self, ArrowStringView strings not None):
        """Add each of the Arrow `strings` as a document."""
        cdef Py_ssize_t i
        cdef ByteSpan text
        self.owners.append(strings)
        for i in range(strings.n_strings):
            strings.read(i, &text)
            self.add_view(text.data, text.size, UTF8)

    def add_tokens(self, list documents not None, dict aliases):
        """Add tokenized `documents`. With `aliases=None`, tokens must be strings."""
        cdef ByteBuffer keys = ByteBuffer()
        cdef Py_ssize_t start, stop
        cdef uint32_t size
        cdef list document_ends = []
        for tokens in documents:
            for token in tokens:
                if aliases is None and not isinstance(token, str):
                    raise TypeError(f"An n-gram requires str tokens, got {token!r}.")
                keys.extend(4)
                start = keys.size
                append_term_key(keys, token, aliases)
                size = <uint32_t>min(keys.size - start, MAX_DOCUMENT_BYTES + 1)
                memcpy(keys.data + start - 4, &size, 4)
            document_ends.append(keys.size)
        self.owners.append(keys)
        start = 0
        for stop in document_ends:
            self.add_view(keys.data + start, stop - start, TOKENIZED)
            start = stop
