/* The vector types, and the operations on them that Cython cannot express.
 *
 * Requires the vector extensions of GCC or Clang. Operations that these compile poorly
 * have a section for each instruction set. `vector_math.pxi` documents each operation. */
#include <stdint.h>
#include <string.h>

#if OVX_BITS == 32
typedef float real;
typedef uint32_t word;
#define BY_TYPE(for_float, for_double) for_float
#else
typedef double real;
typedef uint64_t word;
#define BY_TYPE(for_float, for_double) for_double
#endif

#if defined(__AVX512F__)
#define LANES (512 / OVX_BITS)
#elif defined(__AVX2__)
#define LANES (256 / OVX_BITS)
#else
#define LANES (128 / OVX_BITS)
#endif
#if defined(__AVX512F__) || defined(__aarch64__)
#define N_REGISTERS 32
#else
#define N_REGISTERS 16
#endif

typedef real vec __attribute__((vector_size(LANES * sizeof(real))));
typedef word word_vec __attribute__((vector_size(sizeof(vec))));
typedef uint64_t bitset __attribute__((vector_size(sizeof(vec))));
typedef int32_t int_vec __attribute__((vector_size(sizeof(vec))));
#define INT_LANES (int)(sizeof(int_vec) / 4)

/* Register blocks are loops whose bounds are constant only after inlining, so setup.py
 * also applies ALWAYS_INLINE to each `cdef inline` function of the kernels. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define COLD __attribute__((cold)) /* setup.py applies this to constructors */
#define INTRINSIC static ALWAYS_INLINE
#define FOR_EACH_LANE for (int i = 0; i < LANES; i++)
#define get_lane(v, i) (v)[i]
#define select_bits(mask, a, b) (vec)(((word_vec)(mask) & (word_vec)(a)) | (~(word_vec)(mask) & (word_vec)(b)))

/* With memcpy in place of this type, GCC keeps an integer copy of each accumulator. */
typedef vec unaligned_vec __attribute__((aligned(1), may_alias));
INTRINSIC vec load(const real *address) { return *(const unaligned_vec *)address; }
INTRINSIC void store(real *address, vec v) { *(unaligned_vec *)address = v; }
INTRINSIC vec splat(real x) { return x - (vec){0}; }
INTRINSIC vec shift_bits(vec v, int shift) { return (vec)(shift < 0 ? (word_vec)v >> -shift : (word_vec)v << shift); }
INTRINSIC vec bitwise_or(vec a, vec b) { return (vec)((word_vec)a | (word_vec)b); }
INTRINSIC int_vec load_ints(const int32_t *address) { int_vec v; memcpy(&v, address, sizeof v); return v; }
INTRINSIC void store_ints(int32_t *address, int_vec v) { memcpy(address, &v, sizeof v); }
INTRINSIC int_vec splat_int(int32_t x) { return x - (int_vec){0}; }
INTRINSIC vec load_ints_as_reals(const int32_t *address) { vec v = {0}; FOR_EACH_LANE v[i] = address[i]; return v; }
#define load_floats(address) BY_TYPE(load((const real *)(address)), (vec)load_widened(address))

#if defined(__AVX512F__)
#include <immintrin.h>
#define X86(name) BY_TYPE(_mm512_##name##_ps, _mm512_##name##_pd)
#define compare BY_TYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)
#define blend(a, b, predicate, if_true, if_false) X86(mask_blend)(compare(a, b, predicate), if_false, if_true)
#define load_widened(address) _mm512_cvtps_pd(_mm256_loadu_ps(address))
/* VNNI is detected at run time. With the intrinsic, GCC 12 would copy each accumulator. */
INTRINSIC int_vec multiply_add_int16(int_vec sums, int_vec a, int_vec b, int has_vnni) {
    if (!has_vnni) return sums + (int_vec)_mm512_madd_epi16((__m512i)a, (__m512i)b);
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
#elif defined(__AVX2__)
#include <immintrin.h>
#define X86(name) BY_TYPE(_mm256_##name##_ps, _mm256_##name##_pd)
#define compare(a, b, predicate) X86(movemask)(X86(cmp)(a, b, predicate))
#define blend(a, b, predicate, if_true, if_false) X86(blendv)(if_false, if_true, X86(cmp)(a, b, predicate))
#define load_widened(address) _mm256_cvtps_pd(_mm_loadu_ps(address))
#define multiply_add_int16(sums, a, b, _) ((sums) + (int_vec)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#elif defined(__SSE2__)
#include <emmintrin.h>
#define X86(name) BY_TYPE(_mm_##name##_ps, _mm_##name##_pd)
#define to_bitmask(mask) X86(movemask)((vec)(mask))
#define load_widened(address) _mm_cvtps_pd((__m128)_mm_loadl_epi64((const __m128i *)(address)))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define to_bitmask(mask) BY_TYPE(vaddvq_u32((uint32x4_t)(mask) & (uint32x4_t){1, 2, 4, 8}), \
                                 vaddvq_u64((uint64x2_t)(mask) & (uint64x2_t){1, 2}))
#define load_widened(address) vcvt_f64_f32(vld1_f32(address))
#else
INTRINSIC unsigned pack_low_bits(word_vec mask) { unsigned bits = 0; FOR_EACH_LANE bits |= (mask[i] & 1) << i; return bits; }
#define to_bitmask(mask) pack_low_bits((word_vec)(mask))
INTRINSIC vec load_widened(const float *address) { vec v; FOR_EACH_LANE v[i] = address[i]; return v; }
#endif

#ifdef __AVX2__
#define SUPPORTS_QUANTIZATION 1
#define select_greater(a, b, if_true, if_false) blend(a, b, _CMP_GT_OQ, if_true, if_false)
#define select_equal(a, b, if_true, if_false) blend(a, b, _CMP_EQ_OQ, if_true, if_false)
#define mask_greater(a, b) compare(a, b, _CMP_GT_OQ)
#define mask_equal(a, b) compare(a, b, _CMP_EQ_OQ)
#else
#define SUPPORTS_QUANTIZATION 0 /* with 128-bit vectors, integer products are no faster */
#define multiply_add_int16(sums, a, b, _) (sums)
INTRINSIC vec select_greater(vec a, vec b, vec if_true, vec if_false) { return select_bits(a > b, if_true, if_false); }
INTRINSIC vec select_equal(vec a, vec b, vec if_true, vec if_false) { return select_bits(a == b, if_true, if_false); }
INTRINSIC unsigned mask_greater(vec a, vec b) { return to_bitmask(a > b); }
INTRINSIC unsigned mask_equal(vec a, vec b) { return to_bitmask(a == b); }
#endif

#ifdef X86
#define vec_max X86(max)
#define vec_min X86(min)
#else
INTRINSIC vec vec_max(vec a, vec b) { return select_greater(a, b, a, b); }
INTRINSIC vec vec_min(vec a, vec b) { return select_greater(b, a, a, b); }
#endif

#if defined(__F16C__)
#define SUPPORTS_FLOAT16 1
#define convert_float16x8(address, out) _mm256_storeu_ps(out, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(address))))
#elif defined(__aarch64__)
#define SUPPORTS_FLOAT16 1
INTRINSIC void convert_float16x8(const uint16_t *address, float *out) {
    for (int i = 0; i < 8; i += 4) vst1q_f32(out + i, vcvt_f32_f16((float16x4_t)vld1_u16(address + i)));
}
#else
#define SUPPORTS_FLOAT16 0
#define convert_float16x8(address, out) (void)0
#endif

/* Lane i of the result is a[i ^ flip], or b[i ^ flip ^ bit] if `bit` is set in i. */
INTRINSIC vec interleave(vec a, vec b, int bit, int flip) {
#ifdef __clang__ /* Clang compiles this loop to one shuffle */
    vec v; FOR_EACH_LANE v[i] = i & bit ? b[i ^ flip ^ bit] : a[i ^ flip]; return v;
#else
    static const word lane_indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    word_vec i; memcpy(&i, lane_indices, sizeof i);
    return __builtin_shuffle(a, b, (i ^ (word)flip) ^ ((word_vec)((i & (word)bit) != 0) & (word)(LANES | bit)));
#endif
}

/* Lane i of the result is table[codes[i]]. A table of up to four vectors stays in registers. */
INTRINSIC vec lookup_table(const real *table, const uint8_t *codes, int n_vectors) {
#if defined(__AVX512F__)
    __m512i i = BY_TYPE(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)codes)),
                        _mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)codes)));
#define PERMUTE_2(address) (vec)X86(permutex2var)(load(address), i, load(address + LANES))
    if (n_vectors <= 2) return PERMUTE_2(table);
    if (n_vectors <= 4) return select_bits(((word_vec)i & 2 * LANES) != 0, PERMUTE_2(table + 2 * LANES), PERMUTE_2(table));
#elif defined(__AVX2__) && OVX_BITS == 32
    __m256i i = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)codes));
#define PERMUTE_1(address) _mm256_permutevar8x32_ps(load(address), i)
#define BLEND_BY_BIT(bit, if_clear, if_set) _mm256_blendv_ps(if_clear, if_set, (vec)_mm256_slli_epi32(i, 31 - bit))
#define PERMUTE_2(address) BLEND_BY_BIT(3, PERMUTE_1(address), PERMUTE_1(address + LANES))
    if (n_vectors <= 2) return PERMUTE_2(table);
    if (n_vectors <= 4) return BLEND_BY_BIT(4, PERMUTE_2(table), PERMUTE_2(table + 2 * LANES));
#elif defined(__aarch64__) /* NEON indexes bytes, so each code expands to sizeof(real) indices */
    const uint8x16_t byte = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const uint8_t size = sizeof(real), *bytes = (const uint8_t *)table;
    uint32_t packed_codes = 0; memcpy(&packed_codes, codes, LANES);
    uint8x16_t i = vqtbl1q_u8((uint8x16_t)vdupq_n_u32(packed_codes), byte / size) * size + byte % size;
    if (n_vectors <= 2) return (vec)vqtbl2q_u8(vld1q_u8_x2(bytes), i);
    if (n_vectors <= 4) return (vec)vqtbl4q_u8(vld1q_u8_x4(bytes), i);
#endif
    vec v; FOR_EACH_LANE v[i] = table[codes[i]]; return v;
}
