# Conversion between Python terms and the keys of an `InternTable`.
#
# Terms use the same table as labels. Its hash is randomly seeded, so documents cannot
# be crafted to collide. During fitting, each thread fills a separate table. The tables
# are then merged, and only the terms that pass the frequency limits are decoded.


def encode_terms(terms, dict aliases not None):
    """Return the concatenated keys of `terms`, and the end offset of each key."""
    cdef ByteBuffer keys = ByteBuffer(), key_ends = ByteBuffer()
    for term in terms:
        append_term_key(keys, term, aliases)
        key_ends.append_int64(keys.size)
    return keys.as_array(np.uint8), key_ends.as_array(np.int64)


def build_intern_table(
    cnp.ndarray[uint8_t, mode="c"] keys not None,
    cnp.ndarray[int64_t] key_ends not None,
):
    """Return a table in which key i of an `encode_terms` result has the code i."""
    cdef InternTable table = InternTable()
    cdef const char* data = keys.data
    cdef Py_ssize_t i, start = 0, end, size = keys.shape[0], n_keys = key_ends.shape[0]
    with nogil:
        table.reserve(n_keys)
        for i in range(n_keys):
            end = key_ends[i]
            if not (
                start <= end <= size
                and table.intern_bytes(data + start, end - start, BYTES_KEY) == i
            ):
                raise ValueError(
                    f"Invalid vocabulary: term {i}, at keys[{start}:{end}], is a "
                    f"duplicate or is out of range for len(keys)={size}."
                )
            start = end
    return table


cdef decode_term(ByteSpan key, list aliased_terms):
    if key.size and <uint8_t>key.data[0] == ALIAS_PREFIX:
        return PySequence_GetItem(aliased_terms, <int64_t>load_uint64(key.data + 1))
    return PyUnicode_DecodeUTF8(key.data, key.size, "surrogatepass")


def decode_terms(
    InternTable table not None, cnp.ndarray[int64_t] codes not None, list aliased_terms
):
    """Return the term of each of `codes`. `aliased_terms` is `list(aliases)`."""
    cdef list terms = []
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        table.check_code(codes[i])
        terms.append(decode_term(table.get_key(codes[i]), aliased_terms))
    return terms
