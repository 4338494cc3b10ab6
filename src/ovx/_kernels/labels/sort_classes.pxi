# Operations on the distinct labels: sorting them, and mapping them to columns.

cdef enum:
    NO_COLUMN = -1

cdef tuple TYPES_WITH_NAN = (float, np.floating, np.datetime64, np.timedelta64, Decimal)


cpdef bint is_missing(value) except -1:
    """Return whether `value` is None, NaN, NaT or `pandas.NA`."""
    if type(value) is str or type(value) is int:
        return False
    if isinstance(value, TYPES_WITH_NAN):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


cpdef str format_number_label(value):
    """Return the text that `value` was parsed from, or None if it is not a number."""
    if isinstance(value, (float, np.floating)):
        return str(int(value)) if value.is_integer() else str(value)
    is_integer = isinstance(value, (int, np.integer, np.bool_))
    return str(value) if is_integer and not isinstance(value, np.timedelta64) else None


def find_non_ascii(list labels not None):
    """Return the indices of the strings in `labels` that have non-ASCII characters."""
    cdef Py_ssize_t i
    return [
        i
        for i, label in enumerate(labels)
        if isinstance(label, str) and not PyUnicode_IS_ASCII(<PyObject*>label)
    ]


cdef Py_ssize_t measure_common_prefix(list labels, list codes) except -1:
    """Return the length of the common prefix of the strings `labels[code]`."""
    cdef str first = labels[codes[0]], text
    cdef Py_ssize_t i, length = len(first)
    for code in codes:
        text = labels[code]
        length = min(length, len(text))
        for i in range(length):
            if text[i] != first[i]:
                length = i
                break
    return length


cdef int64_t pack_sort_key(str text, Py_ssize_t start) except -1:
    """Pack nine ASCII characters from `start` into an order-preserving integer."""
    cdef uint64_t key = 0, character = 0
    cdef Py_ssize_t i
    for i in range(start, start + 9):
        if character != 0x7F:  # a clipped character ties, regardless of what follows
            character = min(<int>text[i], 0x7F) if i < len(text) else 0
        key = key << 7 | character
    return key


cdef list presort_codes(list labels, list codes):
    """Sort `codes` by a 64-bit key if the labels are all `str` or all `int`.

    NumPy sorts the keys far faster than Python compares objects, and Python's sort
    then needs only one pass over the nearly sorted list.
    """
    cdef Py_ssize_t i, prefix_length
    cdef int overflow
    if len(codes) < 64:
        return codes
    label_type = type(labels[codes[0]])
    if label_type is not str and label_type is not int:
        return codes
    for code in codes:
        if type(labels[code]) is not label_type:
            return codes
    cdef cnp.ndarray[int64_t] keys = np.empty(len(codes), np.int64)
    prefix_length = measure_common_prefix(labels, codes) if label_type is str else 0
    for i, code in enumerate(codes):
        if label_type is str:
            keys[i] = pack_sort_key(labels[code], prefix_length)
        else:
            keys[i] = PyLong_AsLongLongAndOverflow(labels[code], &overflow)
    cdef cnp.ndarray[Py_ssize_t] order = keys.argsort()
    return [codes[order[i]] for i in range(len(codes))]


cdef bint is_sorted_unique_strings(list labels) except -1:
    cdef Py_ssize_t i
    for i in range(len(labels)):
        if type(labels[i]) is not str or i and not labels[i - 1] < labels[i]:
            return False
    return True


def sort_labels(list labels not None):
    """Return the sorted classes in `labels`, and the column index of each label.

    Equal labels have the same column, and a missing label has -1.
    """
    cdef Py_ssize_t i
    if is_sorted_unique_strings(labels):
        return labels.copy(), np.arange(len(labels), dtype=np.int32)
    cdef list classes = []
    cdef list codes = [i for i in range(len(labels)) if not is_missing(labels[i])]
    cdef cnp.ndarray[int32_t] columns = np.full(len(labels), NO_COLUMN, np.int32)
    codes = presort_codes(labels, codes)
    codes.sort(key=labels.__getitem__)
    for i in codes:
        if not classes or labels[i] != classes[len(classes) - 1]:
            classes.append(labels[i])
        columns[i] = len(classes) - 1
    return classes, columns


def lookup_columns(list labels not None, dict class_index not None):
    """Return `class_index.get(label, -1)` for each of `labels`."""
    cdef cnp.ndarray[int32_t] columns = np.empty(len(labels), np.int32)
    cdef PyObject* column
    cdef Py_ssize_t i
    for i in range(columns.shape[0]):
        column = PyDict_GetItemWithError(class_index, labels[i])
        columns[i] = NO_COLUMN if column == NULL else <int32_t><object>column
    return columns
