# Detection of the instruction sets that both the CPU and the operating system support.
#
# `__builtin_cpu_supports` is not used: with Zig's Clang for Windows it is always false.

cdef extern from *:
    """
    #ifdef __x86_64__
    #include <cpuid.h>
    static unsigned read_cpuid(unsigned leaf, int register_index) {
        unsigned values[4] = {0};
        __get_cpuid_count(leaf, 0, values, values + 1, values + 2, values + 3);
        return values[register_index];
    }
    /* XCR0 has a bit for each register set that the operating system saves. */
    static unsigned read_xcr0(void) {
        unsigned low, high;
        /* volatile, or it could be hoisted above the OSXSAVE test, and fault. */
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        return low;
    }
    #else
    #define read_cpuid(leaf, register_index) 0
    #define read_xcr0() 0
    #endif
    """
    unsigned read_cpuid(unsigned leaf, int register_index)
    unsigned read_xcr0()


cdef enum:  # values of `register_index`
    EBX = 1
    ECX = 2


cdef bint has_bits(unsigned flags, tuple bit_indices) except -1:
    cdef int bit_index
    for bit_index in bit_indices:
        if not flags >> bit_index & 1:
            return False
    return True


def detect_instruction_sets():
    """Return the supported instruction sets, in order of increasing vector width."""
    if not (
        # FMA, POPCNT, OSXSAVE, AVX and F16C
        has_bits(read_cpuid(1, ECX), (12, 23, 27, 28, 29))
        and has_bits(read_cpuid(7, EBX), (3, 5))  # BMI1 and AVX2
        and has_bits(read_xcr0(), (1, 2))  # the SSE and AVX registers
    ):
        return ["baseline"]
    if (
        has_bits(read_cpuid(7, EBX), (16, 17, 30, 31))  # AVX-512 F, DQ, BW and VL
        # macOS sets these XCR0 bits only on the first use of the AVX-512 registers.
        and (sys.platform == "darwin" or has_bits(read_xcr0(), (5, 6, 7)))
    ):
        return ["baseline", "avx2", "avx512"]
    return ["baseline", "avx2"]


def has_vnni():
    """Return whether the CPU has AVX-512 VNNI, the fused integer multiply-add."""
    return has_bits(read_cpuid(7, ECX), (11,))
