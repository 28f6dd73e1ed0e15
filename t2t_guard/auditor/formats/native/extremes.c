/* Plain loops, which the compiler turns into vector code for each instruction set. */
#include "vector_loop.h"

#include "avx512.h"

HOT extremes without_signs(uint64_t low, uint64_t high) { return (extremes){(int64_t)low, (int64_t)high, low, high}; }

/* Without `with_signs` it does half the work, and is right only if no value has its top bit set. */
#define DEFINE_LOOP(bits)                                                               \
    HOT extremes loop_##bits(const uint8_t *values, size_t count, bool with_signs) {    \
        int##bits##_t low = INT##bits##_MAX, high = INT##bits##_MIN;                    \
        uint##bits##_t unsigned_low = UINT##bits##_MAX, unsigned_high = 0;              \
        VECTOR_LOOP for (size_t i = 0; i < count; i++) {                                \
            uint##bits##_t word;                                                        \
            memcpy(&word, values + i * sizeof word, sizeof word);                       \
            int##bits##_t value = (int##bits##_t)word;                                  \
            low = value < low ? value : low;                                            \
            high = value > high ? value : high;                                         \
            unsigned_low = word < unsigned_low ? word : unsigned_low;                   \
            unsigned_high = word > unsigned_high ? word : unsigned_high;                \
        }                                                                               \
        if (with_signs) return (extremes){low, high, unsigned_low, unsigned_high};      \
        return without_signs(unsigned_low, unsigned_high);                              \
    }

DEFINE_LOOP(8)
DEFINE_LOOP(16)
DEFINE_LOOP(32)
DEFINE_LOOP(64)

HOT extremes loop(const uint8_t *values, size_t count, int width, bool with_signs) {
    if (width == 1) return loop_8(values, count, with_signs);
    if (width == 2) return loop_16(values, count, with_signs);
    return width == 4 ? loop_32(values, count, with_signs) : loop_64(values, count, with_signs);
}

HOT extremes of_any(const uint8_t *values, size_t count, int width, signs_are signs) {
    if (signs != LIKELY_SIGNS) {
        extremes found = loop(values, count, width, false);
        if (signs == NO_SIGNS || !(found.unsigned_high >> (8 * width - 1))) return found;
    }
    return loop(values, count, width, true);
}

extremes extremes_portable(const uint8_t *values, size_t count, int width, signs_are signs) {
    return of_any(values, count, width, signs);
}

HOT extremes of_lengths(const int64_t *offsets, size_t rows) {
    uint64_t low = UINT64_MAX, high = 0;
    VECTOR_LOOP for (size_t row = 0; row < rows; row++) {
        uint64_t length = (uint64_t)offsets[row + 1] - (uint64_t)offsets[row];
        low = length < low ? length : low;
        high = length > high ? length : high;
    }
    return without_signs(low, high);
}

extremes lengths_portable(const int64_t *offsets, size_t rows) { return of_lengths(offsets, rows); }

#if defined(__x86_64__) && !defined(_WIN32)

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

/* AVX2 has no minimum of 64 bits, and ids fit in 32. False if a value does not. `count` is at least 8. */
AVX2 static bool of_32_bits_in_64(const uint8_t *values, size_t count, extremes *found) {
    __m256i low = _mm256_set1_epi32(INT32_MAX), high = _mm256_set1_epi32(INT32_MIN);
    __m256i unsigned_low = _mm256_set1_epi32(-1), unsigned_high = _mm256_setzero_si256(), lost = unsigned_high;
    for (const uint8_t *at = values, *last = values + 8 * count - 64;; at = at + 64 < last ? at + 64 : last) {
        __m256 first = _mm256_loadu_ps((const void *)at), second = _mm256_loadu_ps((const void *)(at + 32));
        __m256i words = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0x88));
        __m256i uppers = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0xdd));
        lost = _mm256_or_si256(lost, _mm256_xor_si256(uppers, _mm256_srai_epi32(words, 31)));
        low = _mm256_min_epi32(low, words);
        high = _mm256_max_epi32(high, words);
        unsigned_low = _mm256_min_epu32(unsigned_low, words);
        unsigned_high = _mm256_max_epu32(unsigned_high, words);
        if (at == last) break;
    }
    const __m256i candidates[] = {low, high, unsigned_low, unsigned_high};
    *found = loop_32((const uint8_t *)candidates, sizeof candidates / 4, true);
    found->unsigned_low = (uint64_t)(int64_t)(int32_t)found->unsigned_low;
    found->unsigned_high = (uint64_t)(int64_t)(int32_t)found->unsigned_high;
    return _mm256_testz_si256(lost, lost);
}

AVX2 extremes extremes_avx2(const uint8_t *values, size_t count, int width, signs_are signs) {
    extremes found;
    if (width == 8 && count >= 8 && of_32_bits_in_64(values, count, &found)) return found;
    return of_any(values, count, width, signs);
}

#if HAS_AVX512
AVX512 extremes extremes_avx512(const uint8_t *values, size_t count, int width, signs_are signs) {
    return count < 256 ? extremes_avx2(values, count, width, signs) : of_any(values, count, width, signs);
}

AVX512 extremes lengths_avx512(const int64_t *offsets, size_t rows) { return of_lengths(offsets, rows); }
#endif

#else

extremes extremes_avx2(const uint8_t *values, size_t count, int width, signs_are signs) {
    return extremes_portable(values, count, width, signs);
}

#endif
