# Detection of in-place changes to Python objects, for cache invalidation.

cdef extern from "Python.h":
    object PyObject_GenericGetDict(object instance, void* context)

cdef tuple SCALAR_TYPES = (str, bytes, int, float, type(None), np.generic)
cdef tuple CODE_TYPES = (
    type, FunctionType, BuiltinFunctionType, MethodType, ModuleType
)

cdef enum EntryType:  # the condition that an entry checks
    INSTANCE  # `type(target) is expected and vars(target) is key`
    ATTRIBUTE  # `target.get(key) is expected`, where `target` is an instance dict
    CONTENT  # `hash_content(target) == content_hash`
    FUNCTION_RESULT  # `target() == expected`

cdef struct FingerprintEntry:
    EntryType entry_type
    PyObject* target
    PyObject* key
    PyObject* expected
    uint64_t content_hash


cdef inline uint64_t hash_combine(uint64_t state, uint64_t word) noexcept nogil:
    """Bijective in each argument, so changing a single word changes the hash."""
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 29)


cdef uint64_t hash_bytes(const char* data, Py_ssize_t size) noexcept nogil:
    cdef uint64_t[8] states = [1, 2, 3, 4, 5, 6, 7, 8]
    cdef uint64_t word, result = size
    cdef Py_ssize_t i, j, blocks_end = size & -64
    if blocks_end:
        for i in range(0, blocks_end, 64):
            prefetch(data + i + 2048)
            for j in range(8):
                memcpy(&word, data + i + 8 * j, 8)
                states[j] = hash_combine(states[j], word)
        for j in range(8):
            result = hash_combine(result, states[j])
    for i in range(blocks_end, size - 7, 8):
        memcpy(&word, data + i, 8)
        result = hash_combine(result, word)
    for i in range(size & -8, size):
        result = hash_combine(result, data[i])
    return result


cdef uint64_t hash_content(target) except? 0:
    """Hash an array's shape, dtype and bytes, or a list's or dict's item addresses."""
    cdef uint64_t result = 0
    cdef Py_ssize_t i = 0
    cdef PyObject* key
    cdef PyObject* value
    cdef cnp.ndarray array
    if cnp.PyArray_Check(target):
        array = <cnp.ndarray>target
        for i in range(array.ndim):
            result = hash_combine(result, array.shape[i])
        result = hash_combine(result, cnp.PyArray_TYPE(array))
        if not cnp.PyArray_ISONESEGMENT(array):
            array = cnp.PyArray_GETCONTIGUOUS(array)
        return result ^ hash_bytes(array.data, cnp.PyArray_NBYTES(array))
    with cython.critical_section(target):
        if isinstance(target, dict):
            while PyDict_Next(target, &i, &key, &value):
                result = hash_combine(result, <size_t>key * 3 + <size_t>value)
            return result
        return hash_bytes(
            <const char*>PySequence_Fast_ITEMS(<PyObject*>target),
            len(target) * sizeof(PyObject*),
        )


@cython.final
cdef class Fingerprint:
    """A snapshot of the state of some objects, which `is_unchanged` checks."""

    cdef ByteBuffer entries
    cdef list references  # prevent the reuse of the addresses that are compared

    def __cinit__(self):
        self.entries, self.references = ByteBuffer(), []

    cdef int add_entry(
        self, EntryType entry_type, target, key, expected, uint64_t content_hash
    ) except -1:
        self.references += target, key, expected
        cdef void* entry = self.entries.extend(sizeof(FingerprintEntry))
        (<FingerprintEntry*>entry)[0] = FingerprintEntry(
            entry_type,
            <PyObject*>target,
            <PyObject*>key,
            <PyObject*>expected,
            content_hash,
        )
        return 0

    def add_attribute(self, instance, name):
        """Record the identity of `vars(instance).get(name)`, and return that value."""
        state = PyObject_GenericGetDict(instance, NULL)
        value = state.get(name)
        self.add_entry(ATTRIBUTE, state, name, value, 0)
        return value

    cpdef add_content(self, target):
        """Record the content of `target` if it is an array, list or dict; return it."""
        # The shallow copy keeps the items alive, because their addresses are hashed.
        if isinstance(target, cnp.ndarray):
            items = target.copy() if target.dtype.hasobject else None
        elif isinstance(target, (list, dict)):
            items = target.copy()
        else:
            return target
        self.add_entry(CONTENT, target, items, None, hash_content(target))
        return target

    def add_function_result(self, function):
        """Record `function()`, for state that is not an attribute or a container."""
        self.add_entry(FUNCTION_RESULT, function, None, function(), 0)

    def add_object_graph(self, root):
        """Record every object reachable from `root` via attributes and containers."""
        self.traverse(root, True)

    def add_estimator_structure(self, root):
        """Record the estimators reachable from `root` and their attribute identities.

        The content of arrays and dicts is not recorded.
        """
        self.traverse(root, False)

    cdef int traverse(self, root, bint includes_values) except -1:
        cdef list stack = [root]
        cdef set visited_ids = set()
        while stack:
            target = stack.pop()
            if isinstance(target, SCALAR_TYPES) or id(target) in visited_ids:
                continue
            visited_ids.add(id(target))
            if isinstance(target, (list, tuple)):
                stack += self.add_content(target)
            elif isinstance(target, (cnp.ndarray, dict)):
                if includes_values:
                    self.add_content(target)
                    if isinstance(target, dict):
                        stack += target.values()
                    elif target.dtype == object:
                        stack += list(target.flat)
            elif (
                hasattr(target, "__dict__")
                and not isinstance(target, CODE_TYPES)
                and (includes_values or hasattr(target, "fit"))
            ):
                state = PyObject_GenericGetDict(target, NULL)
                self.add_entry(INSTANCE, target, state, type(target), 0)
                stack += self.add_content(state).values()
        return 0

    cpdef bint is_unchanged(self) except -1:
        """Return whether all recorded state is the same as when it was added."""
        cdef FingerprintEntry entry
        cdef PyObject* value
        cdef Py_ssize_t i
        for i in range(self.entries.size // <Py_ssize_t>sizeof(FingerprintEntry)):
            entry = (<const FingerprintEntry*>self.entries.data)[i]
            if entry.entry_type == ATTRIBUTE:
                value = PyDict_GetItem(<object>entry.target, <object>entry.key)
                if (<PyObject*>None if value == NULL else value) != entry.expected:
                    return False
            elif entry.entry_type == INSTANCE:
                if (
                    <PyObject*>entry.target.ob_type != entry.expected
                    or PyObject_GenericGetDict(<object>entry.target, NULL)
                    is not <object>entry.key
                ):
                    return False
            elif entry.entry_type == FUNCTION_RESULT:
                if (<object>entry.target)() != <object>entry.expected:
                    return False
            elif hash_content(<object>entry.target) != entry.content_hash:
                return False
        return True
