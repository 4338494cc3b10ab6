# The fast path: prediction on a small batch without a Python frame.
#
# For a few rows, validating the input and building an execution context take far longer
# than running the kernels. So the first call stores its context in a `FastPathCache`,
# and later calls with the same request and input signature run that context directly.

cdef extern from "Python.h":
    object PyMethod_New(object function, object instance)

cdef object CSR_ARRAY = csr_array, CSR_MATRIX = csr_matrix

cdef enum:
    # An input signature is a dtype, a format (dense or CSR) and a batch size range.
    N_DTYPES = 14  # NumPy's type numbers from bool to float64, then float16
    N_BATCH_SIZE_RANGES = 3
    N_SIGNATURES = N_DTYPES * 2 * N_BATCH_SIZE_RANGES
    # Each context holds scratch memory, and each k of top-k is a separate request.
    MAX_CACHED_REQUESTS = 8

cdef struct InputShape:
    int signature
    Py_ssize_t n_rows, n_features, n_values


cdef inline int get_dtype_index(cnp.ndarray array) noexcept:
    """Return the index of the dtype of `array`, or N_DTYPES if it is unsupported."""
    cdef int type_number = cnp.PyArray_TYPE(array)
    if type_number <= cnp.NPY_DOUBLE:
        return type_number
    return N_DTYPES - (type_number == cnp.NPY_FLOAT16)


cdef inline bint is_supported_array(array, int ndim) noexcept:
    return (
        cnp.PyArray_CheckExact(array)
        and (<cnp.ndarray>array).ndim == ndim
        and get_dtype_index(<cnp.ndarray>array) < N_DTYPES
        and cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>array)
    )


cdef inspect_input(X, InputShape* shape):
    """Fill `shape`, and return `X` as the argument of an execution context.

    The argument is dense `X`, or `(data, indices, indptr)` for CSR. Return None if the
    fast path does not support `X`.
    """
    cls = type(X)
    cdef bint is_sparse = cls is CSR_MATRIX or cls is CSR_ARRAY or cls is RawCsr
    cdef cnp.ndarray values
    if is_sparse:
        dimensions = X.shape
        X = data, indices, indptr = X.data, X.indices, X.indptr
        if not (
            len(dimensions) == 2
            and is_supported_array(data, 1)
            and is_supported_array(indptr, 1)
        ):
            return None
        values, (shape.n_rows, shape.n_features) = data, dimensions
        if len(indptr) != shape.n_rows + 1 or indptr[0]:
            return None
    elif is_supported_array(X, 2):
        values = <cnp.ndarray>X
        shape.n_rows, shape.n_features = values.shape[0], values.shape[1]
    else:
        return None
    shape.n_values = cnp.PyArray_SIZE(values)
    shape.signature = (
        (2 * get_dtype_index(values) + is_sparse) * N_BATCH_SIZE_RANGES
        + (shape.n_rows >= MIN_MEDIUM_BATCH_ROWS)
        + (shape.n_rows >= MIN_LARGE_BATCH_ROWS)
    )
    return X


@cython.final
cdef class ContextPool:
    """The idle execution contexts for one request and input signature."""

    cdef list contexts  # a context is not thread-safe, so it is removed while it runs
    cdef Py_ssize_t n_features, max_rows, max_values


cdef class FastPathCache:
    """The execution contexts of a Predictor, by request and input signature.

    An estimator has a separate instance, which shares the contexts of its Predictor
    while a fingerprint is unchanged. The critical sections are for free-threaded
    Python, and cost nothing under the GIL.
    """

    cdef dict pools  # for each request, a list of ContextPool indexed by signature
    cdef tuple methods
    cdef bint accepts_raw_input
    cdef Fingerprint fingerprint
    cdef object predictor

    def __cinit__(self):
        self.pools, self.methods = {}, ()

    def configure(self, tuple methods not None, bint accepts_raw_input):
        """Set the names of the Predictor's prediction `methods`.

        `accepts_raw_input` means that arrays need no preprocessing step and no feature
        name check, which enables `run_on_raw_input`.
        """
        self.methods, self.accepts_raw_input = methods, accepts_raw_input

    @cython.critical_section
    def attach_predictor(
        self, predictor, FastPathCache cache not None, Fingerprint fingerprint not None
    ):
        """Share the `cache` of `predictor` while `fingerprint` is unchanged."""
        self.accepts_raw_input = cache.accepts_raw_input
        self.pools, self.methods, self.fingerprint, self.predictor = (
            cache.pools, cache.methods, fingerprint, predictor
        )

    @cython.critical_section
    def detach_predictor(self):
        """Undo `attach_predictor`. The Predictor's contexts are not affected."""
        self.pools, self.methods, self.fingerprint, self.predictor = {}, (), None, None

    def get_attached_predictor(self):
        """Return the attached Predictor, or None if its fingerprint has changed."""
        with cython.critical_section(self):
            predictor, fingerprint = self.predictor, self.fingerprint
        return predictor if is_up_to_date(fingerprint) else None

    cdef inline bint has_method(self, name) except -1:
        with cython.critical_section(self):
            methods, fingerprint = self.methods, self.fingerprint
        return name in methods and is_up_to_date(fingerprint)

    def store_context(
        self, request, X, context, Py_ssize_t max_rows, Py_ssize_t max_values
    ):
        """Store `context` for `request` on inputs with the signature of `X`.

        `context` handles at most `max_rows` rows and `max_values` stored values.
        """
        cdef InputShape shape
        cdef ContextPool pool
        if inspect_input(X, &shape) is None:
            return
        requests = list(self.pools)
        if len(requests) >= MAX_CACHED_REQUESTS and request not in requests:
            self.pools.pop(requests[0], None)
        pools = self.pools.setdefault(request, [None] * N_SIGNATURES)
        if (pool := pools[shape.signature]) is None:
            pool = ContextPool()
            pool.contexts, pool.n_features = [], shape.n_features
            pool.max_rows, pool.max_values = max_rows, max_values
            pools[shape.signature] = pool
        pool.contexts.append(context)

    def clear(self):
        """Remove all stored contexts."""
        self.pools.clear()

    cpdef run_on_raw_input(self, request, X):
        """Return the output for an unvalidated `X`, or None on a cache miss."""
        with cython.critical_section(self):
            pools, fingerprint = self.pools, self.fingerprint
            accepts_raw_input = self.accepts_raw_input
        if accepts_raw_input and is_up_to_date(fingerprint):
            return run_idle_context(pools.get(request), X)

    def run_on_prepared_input(self, request, X):
        """Return the output for a validated, preprocessed `X`, or None on a miss."""
        return run_idle_context(self.pools.get(request), X)


cdef inline bint is_up_to_date(Fingerprint fingerprint) except -1:
    return fingerprint is None or fingerprint.is_unchanged()


cdef run_idle_context(list pools, X):
    """Run an idle context of `pools` on `X`. Return None if none matches `X`."""
    cdef InputShape shape
    if pools is None:
        return None
    argument = inspect_input(X, &shape)
    if argument is None:
        return None
    cdef ContextPool pool = pools[shape.signature]
    if (
        pool is None
        or shape.n_features != pool.n_features
        or not 0 < shape.n_rows <= pool.max_rows
        or shape.n_values > pool.max_values
    ):
        return None
    try:
        context = pool.contexts.pop()
    except IndexError:  # all contexts are in use by other threads
        return None
    result = context(argument)
    pool.contexts.append(context)
    return result


@cython.final
cdef class FastPathMethod:
    """A method descriptor that tries the instance's FastPathCache before `function`.

    `check_available(instance, name)` raises AttributeError if the method is absent.
    """

    cdef object function, name, check_available
    cdef dict __dict__
    cdef object __weakref__

    def __init__(self, function, check_available=None):
        self.function, self.name = function, function.__name__
        self.check_available = check_available
        update_wrapper(self, function)

    def __get__(self, instance, owner):
        if instance is None:
            return self.function  # scikit-learn inspects only plain functions
        cdef FastPathCache cache
        if self.check_available is not None:
            cache = instance._fast_path_cache
            if not cache.has_method(self.name):
                self.check_available(instance, self.name)
        return PyMethod_New(self, instance)

    def __call__(self, instance, X):
        cdef FastPathCache cache = instance._fast_path_cache
        result = cache.run_on_raw_input(self.name, X)
        return self.function(instance, X) if result is None else result

    def __reduce__(self):
        return FastPathMethod, (self.function, self.check_available)
