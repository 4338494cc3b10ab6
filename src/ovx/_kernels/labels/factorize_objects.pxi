# Factorization of labels that are Python objects.
#
# Exact strings and integers are looked up by value, which runs no Python code. Other
# labels can run Python code that mutates the list being read, so its size and item
# pointer are reloaded for each label. On free-threaded Python, critical sections
# prevent concurrent mutation by other threads.

cdef extern from "Python.h":
    const bint HAS_GIL "!CYTHON_COMPILING_IN_CPYTHON_FREETHREADING"
    PyTypeObject PyLong_Type, PyUnicode_Type
    long long convert_to_int64 "PyLong_AsLongLongAndOverflow"(PyObject*, int* overflow)
    Py_ssize_t get_size "Py_SIZE"(PyObject* sequence)
    bint is_list "PyList_CheckExact"(PyObject*)
    bint is_tuple "PyTuple_CheckExact"(PyObject*)

cdef enum:
    ROWS_PER_INTERRUPT_CHECK = 1 << 16

cdef type NUMPY_STR = np.str_, NUMPY_INT64 = np.int64
cdef object NUMPY_NAN = np.nan


cdef inline PyObject* prefetch_rows(PyObject** rows) noexcept:
    """Prefetch `rows[24]` and the items of `rows[16]`; return a label of `rows[8]`.

    The caller prefetches the result: GCC removes a call whose result is unused.
    """
    prefetch(rows[24])
    if is_list(rows[16]):
        prefetch(PySequence_Fast_ITEMS(rows[16]))
    # Without the GIL, another thread could free the items of a row that is not locked.
    if HAS_GIL and (is_list(rows[8]) or is_tuple(rows[8])) and get_size(rows[8]):
        return PySequence_Fast_ITEMS(rows[8])[0]
    return rows[8]


cdef int raise_size_changed(sequence, Py_ssize_t expected_size) except -1:
    raise RuntimeError(
        f"A list of labels changed size from {expected_size} to {Py_SIZE(sequence)} "
        "during iteration."
    )


cdef inline int check_size(sequence, Py_ssize_t expected_size) except -1:
    if Py_SIZE(sequence) != expected_size:
        raise_size_changed(sequence, expected_size)
    return 0


cdef bint is_indicator_value(value) except -1:
    """Return whether `value` is a boolean, or an integer >= -1 of any numeric type."""
    if isinstance(value, (float, np.floating)):
        return value.is_integer() and value >= -1
    return isinstance(value, (int, np.integer, np.bool_)) and value >= -1


@cython.final
cdef class ObjectFactorizer:
    """Collects the distinct `labels` of some rows, and their `codes` and `indptr`."""

    cdef InternTable table
    cdef dict fallback_codes  # for labels that are not exact strings or int64 values
    cdef list labels
    cdef ByteBuffer codes, indptr
    cdef bytes sep

    def __cinit__(self):
        self.table, self.fallback_codes, self.labels = InternTable(), {}, []
        self.codes, self.indptr = ByteBuffer(), ByteBuffer()
        self.indptr.append_int64(0)

    cdef int32_t intern_object(self, label) except -1:
        try:
            code = self.fallback_codes.get(label)
        except TypeError as error:
            raise TypeError(
                f"The label {reprlib.repr(label)} cannot be hashed ({error})."
            ) from error
        if code is not None:
            return code
        # NaN objects compare unequal, so each would otherwise get a separate code.
        if (
            label is not NUMPY_NAN
            and isinstance(label, TYPES_WITH_NAN)
            and label != label
        ):
            return self.intern_object(NUMPY_NAN)
        self.fallback_codes[label] = code = self.table.append_key("", 0)
        # Unlike `float`, `np.float64` rounds a large integer when compared with it.
        self.labels.append(float(label) if type(label) is np.float64 else label)
        return code

    cdef inline int add_label(self, PyObject* label) except -1:
        cdef PyTypeObject* label_type = label.ob_type
        cdef int32_t code
        cdef int64_t value
        cdef int character_size, needs_fallback = False
        if label_type == &PyUnicode_Type or label_type == <PyTypeObject*>NUMPY_STR:
            character_size = PyUnicode_KIND(label)
            code = self.table.intern_bytes(
                <char*>PyUnicode_DATA(label),
                PyUnicode_GET_LENGTH(label) * character_size,
                character_size,
            )
        else:
            if label_type == &PyLong_Type:
                value = convert_to_int64(label, &needs_fallback)
            elif label_type == <PyTypeObject*>NUMPY_INT64:
                cnp.PyArray_ScalarAsCtype(<object>label, &value)
            else:
                needs_fallback = True
            if needs_fallback:
                # Own a reference: the label's methods could remove it from its list.
                reference = <object>label
                return self.codes.append_int32(self.intern_object(reference))
            code = self.table.intern_integer(value, "", 0)
        if code == Py_SIZE(self.labels):
            self.labels.append(<object>label)
        return self.codes.append_int32(code)

    cdef inline int add_sequence(self, row) except -1:
        cdef Py_ssize_t i, size
        with cython.critical_section(row):
            size = Py_SIZE(row)
            for i in range(size):
                self.add_label(PySequence_Fast_ITEMS(<PyObject*>row)[i])
                check_size(row, size)
        return 0

    cdef int add_string(self, row) except -1:
        cdef ByteSpan text
        cdef bytes utf8_bytes
        cdef Py_ssize_t code, length = len(row)
        if self.sep is None:
            if length > 1:
                reject_serialized_list(str(row))
                example = "><" if row.startswith("<") and row.endswith(">") else "|"
                raise ValueError(
                    f"{self.describe_row(row)} is a string, whose characters would "
                    f'become labels. Pass `sep` (such as sep="{example}") to split '
                    "strings, or wrap each in a list. For one label per row, use "
                    "LabelBinarizer."
                )
            return self.add_label(<PyObject*>row) if length else 0
        if PyUnicode_IS_ASCII(<PyObject*>row):
            length = PyUnicode_GET_LENGTH(<PyObject*>row)
            text = ByteSpan(<char*>PyUnicode_DATA(<PyObject*>row), length)
        else:
            utf8_bytes = encode_utf8(row)
            text = ByteSpan(utf8_bytes, len(utf8_bytes))
        split_string(text, ByteSpan(self.sep, len(self.sep)), self.table, self.codes)
        for code in range(len(self.labels), self.table.n_keys):
            self.labels.append(self.table.decode_key(code))
        return 0

    cdef int add_number(self, value, str text) except -1:
        if isinstance(value, (float, np.floating)) and abs(np.spacing(value)) > 1:
            raise ValueError(
                f"The value {value} is a float too large to represent all digits of "
                "the label. Read the column as strings, for example with `dtype=str`."
            )
        return self.add_string(text)

    cdef int add_mapping(self, row) except -1:
        """Add the keys of `row` as classes, and those with a value > 0 to the row."""
        for label, value in row.items():
            if not is_indicator_value(value):
                raise ValueError(
                    f"{self.describe_row(row)} maps the label {reprlib.repr(label)} to "
                    f"{reprlib.repr(value)}. A value must be 0 or False for an absent "
                    "label, or 1, True or a count for a present one. To use every "
                    "key as a label, pass list(row)."
                )
            self.add_label(<PyObject*>label)
            if value <= 0:
                self.codes.size -= sizeof(int32_t)
        return 0

    cdef int add_collection(self, row) except -1:
        if isinstance(row, cnp.ndarray):
            # `tolist` converts datetimes finer than a microsecond to integers.
            if row.dtype.kind not in "mM":
                return self.add_row(row.tolist())
        elif not isinstance(row, (set, frozenset)):
            if is_missing(row):
                return 0
            if isinstance(row, (bytes, bytearray)):
                raise TypeError(f"{self.describe_row(row)} is bytes. Decode it to str.")
            if hasattr(type(row), "columns"):
                raise TypeError(
                    f"Row {self.get_row_index()} is a {type(row).__name__}, whose "
                    "column names would become labels. Select the column of labels."
                )
            if hasattr(row, "as_py"):  # an Arrow scalar; a map gives a list of pairs
                is_map = hasattr(row.type, "keys_sorted") and row.is_valid
                return self.add_row(dict(row.as_py()) if is_map else row.as_py())
            if isinstance(row, Mapping):
                return self.add_mapping(row)
            if hasattr(row, "to_pylist"):  # an Arrow array
                return self.add_row(row.to_pylist())
            if self.sep is not None and (text := format_number_label(row)) is not None:
                return self.add_number(row, text)
        try:
            labels = iter(row)
        except TypeError as error:
            raise TypeError(
                f"{self.describe_row(row)} is not iterable. A row must be a collection "
                "of labels, or a string if `sep` is set. For one label per row, use "
                "LabelBinarizer."
            ) from error
        for label in labels:
            self.add_label(<PyObject*>label)
        return 0

    cdef inline int add_row(self, row) except -1:
        if type(row) is list or type(row) is tuple:
            return self.add_sequence(row)
        if isinstance(row, str):
            return self.add_string(row)
        return self.add_collection(row)

    cdef inline int add_and_end_row(self, row) except -1:
        self.add_row(row)
        self.indptr.append_int64(self.codes.size // 4)
        if self.indptr.size % (8 * ROWS_PER_INTERRUPT_CHECK) == 0:
            PyErr_CheckSignals()
        return 0

    cdef inline Py_ssize_t get_row_index(self) noexcept:
        return self.indptr.size // 8 - 1

    cdef str describe_row(self, row):
        return f"Row {self.get_row_index()}, {reprlib.repr(row)},"


def factorize_object_rows(rows, sep):
    """Return the distinct labels in `rows`, the code of each item, and the indptr.

    If `sep` is not None, a row that is a string is split at `sep`.
    """
    cdef ObjectFactorizer factorizer = ObjectFactorizer()
    cdef Py_ssize_t i, n_rows
    if sep is not None:
        factorizer.sep = encode_utf8(str(sep))
    if type(rows) is list:
        with cython.critical_section(rows):
            n_rows = len(rows)
            factorizer.indptr.reserve(8 * n_rows + 16)
            for i in range(n_rows):
                if i + 24 < n_rows:
                    prefetch(prefetch_rows(PySequence_Fast_ITEMS(<PyObject*>rows) + i))
                factorizer.add_and_end_row((<list>rows)[i])
                check_size(rows, n_rows)
    else:
        for row in rows:
            factorizer.add_and_end_row(row)
    codes = factorizer.codes.as_array(np.int32)
    return factorizer.labels, codes, factorizer.indptr.as_array(np.int64)


def factorize_objects(list labels not None):
    """Return the distinct items of `labels`, and the code of each item."""
    cdef ObjectFactorizer factorizer = ObjectFactorizer()
    factorizer.codes.reserve(4 * len(labels) + 4)
    factorizer.add_sequence(labels)
    return factorizer.labels, factorizer.codes.as_array(np.int32)
