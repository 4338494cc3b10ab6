# GCC and Clang builtins.

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)
    # The result is undefined for `bits == 0`.
    int count_trailing_zeros "__builtin_ctzll"(unsigned long long bits)
