# Zero-copy access to any Arrow producer through the C data interface, so that polars
# input does not require pyarrow. The Arrow specification fixes the struct layouts.

cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept
    const char* (*get_last_error)(ArrowArrayStream*) noexcept
    void (*release)(ArrowArrayStream*) noexcept
    void* private_data


@cython.final
cdef class OwnedArrowArray:
    """One chunk of an Arrow stream, which is released with its last view."""

    cdef ArrowSchema schema
    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)
        if self.schema.release != NULL:
            self.schema.release(&self.schema)


@cython.final
cdef class ArrowArrayView:
    """The format, length and buffers of one nesting level of an Arrow array."""

    cdef readonly str format
    cdef readonly int64_t length, offset, null_count, n_buffers
    cdef readonly ArrowArrayView child, dictionary
    cdef const void** buffers
    cdef object owner

    def has_buffer(self, Py_ssize_t index):
        return 0 <= index < self.n_buffers and self.buffers[index] != NULL

    def get_buffer(self, Py_ssize_t index, Py_ssize_t size):
        """Return the first `size` bytes of buffer `index`. Arrow stores no sizes."""
        if size == 0:
            return view_bytes(NULL, 0, None)
        if size < 0 or not self.has_buffer(index):
            raise ValueError(
                "The Arrow array has inconsistent offsets or buffers: cannot read "
                f"size={size} bytes from the buffer at index={index}."
            )
        return view_bytes(self.buffers[index], size, self.owner)


cdef ArrowArrayView create_array_view(ArrowSchema* schema, ArrowArray* array, owner):
    cdef ArrowArrayView view = ArrowArrayView()
    if array.length < 0 or array.offset < 0 or array.n_children != schema.n_children:
        raise ValueError(
            f"The Arrow array is inconsistent: length={array.length}, "
            f"offset={array.offset} and n_children={array.n_children}, for a schema "
            f"with n_children={schema.n_children}."
        )
    view.format, view.null_count = schema.format.decode(), array.null_count
    view.length, view.offset = array.length, array.offset
    view.buffers, view.n_buffers, view.owner = array.buffers, array.n_buffers, owner
    if array.n_children == 1:
        view.child = create_array_view(schema.children[0], array.children[0], owner)
    if array.dictionary != NULL and schema.dictionary != NULL:
        view.dictionary = create_array_view(schema.dictionary, array.dictionary, owner)
    return view


def import_arrow_chunks(source):
    """Return a view of each chunk of `source`, an Arrow array or stream exporter."""
    cdef ArrowArrayStream* stream
    cdef OwnedArrowArray chunk
    cdef const char* error
    if hasattr(source, "__arrow_c_array__"):
        schema, array = owner = source.__arrow_c_array__()
        return [
            create_array_view(
                <ArrowSchema*>PyCapsule_GetPointer(schema, "arrow_schema"),
                <ArrowArray*>PyCapsule_GetPointer(array, "arrow_array"),
                owner,
            )
        ]
    if not hasattr(source, "__arrow_c_stream__"):  # a ChunkedArray before pyarrow 16
        return [import_arrow_chunks(array)[0] for array in source.chunks]
    capsule = source.__arrow_c_stream__()
    stream = <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    views = []
    while True:
        chunk = OwnedArrowArray()
        if stream.get_schema(stream, &chunk.schema) or stream.get_next(
            stream, &chunk.array
        ):
            error = stream.get_last_error(stream)
            message = "" if error == NULL else error.decode("utf-8", "replace")
            raise ValueError(f"The Arrow stream could not be read. {message}")
        if chunk.array.release == NULL:
            return views
        views.append(create_array_view(&chunk.schema, &chunk.array, chunk))
