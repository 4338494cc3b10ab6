# A bounded min-heap that selects the highest keys. Ties go to the lower index.

cdef enum:
    MAX_RANK_SORT_SIZE = 32

cdef struct HeapEntry:
    real key
    int32_t index


cdef inline bint is_lower(HeapEntry a, HeapEntry b) noexcept nogil:
    return (a.key < b.key) | (a.key == b.key) & (a.index > b.index)


cdef inline void sift_down(
    HeapEntry* heap, Py_ssize_t size, Py_ssize_t position, HeapEntry entry
) noexcept nogil:
    """Store `entry` at or below `position`."""
    cdef Py_ssize_t child = 2 * position + 1
    while child < size:
        child += child + 1 < size and is_lower(heap[child + 1], heap[child])
        if not is_lower(heap[child], entry):
            break
        heap[position] = heap[child]
        position, child = child, 2 * child + 1
    heap[position] = entry


cdef void make_heap(HeapEntry* heap, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t position
    for position in range(size // 2 - 1, -1, -1):
        sift_down(heap, size, position, heap[position])


cdef void sort_heap(HeapEntry* heap, Py_ssize_t size) noexcept nogil:
    """Sort a heap in descending order."""
    cdef HeapEntry last_entry
    for size in range(size - 1, 0, -1):
        last_entry = heap[size]
        heap[size] = heap[0]
        sift_down(heap, size, 0, last_entry)


cdef void sort_descending(HeapEntry* entries, Py_ssize_t size) noexcept nogil:
    """Sort by heapsort, or a short array by a branchless rank sort."""
    cdef HeapEntry input_copy[MAX_RANK_SORT_SIZE]
    cdef Py_ssize_t i, j, rank
    if size > MAX_RANK_SORT_SIZE:
        make_heap(entries, size)
        sort_heap(entries, size)
        return
    for i in range(size):
        input_copy[i] = entries[i]
    for i in range(size):
        rank = 0
        for j in range(size):
            rank += is_lower(input_copy[i], input_copy[j])
        entries[rank] = input_copy[i]
