/* Plain loops, which the compiler turns into vector code for each instruction set. */
#if defined(__clang__)
#define VECTOR_LOOP _Pragma("clang loop vectorize(enable)")
#pragma clang diagnostic ignored "-Wpass-failed" /* Under a sanitizer the loops stay scalar. */
#elif defined(__GNUC__)
#define VECTOR_LOOP _Pragma("GCC unroll 2")
#pragma GCC optimize("tree-vectorize")
#else
#define VECTOR_LOOP
#endif

#include "extremes.h"

/* Each value is stored in `stored` bits, and compared by its lowest `bits`. */
#define DEFINE_LOOP(name, stored, bits)                                                 \
    HOT extremes name(const uint8_t *values, size_t count, bool *fits) {                \
        int##bits##_t low = INT##bits##_MAX, high = INT##bits##_MIN;                    \
        uint##bits##_t unsigned_low = UINT##bits##_MAX, unsigned_high = 0, lost = 0;    \
        VECTOR_LOOP for (size_t i = 0; i < count; i++) {                                \
            uint##bits##_t word, upper;                                                 \
            memcpy(&word, values + i * (stored / 8), sizeof word);                      \
            int##bits##_t value = (int##bits##_t)word;                                  \
            low = value < low ? value : low;                                            \
            high = value > high ? value : high;                                         \
            unsigned_low = word < unsigned_low ? word : unsigned_low;                   \
            unsigned_high = word > unsigned_high ? word : unsigned_high;                \
            if (stored == bits) continue;                                               \
            memcpy(&upper, values + i * (stored / 8) + sizeof word, sizeof upper);      \
            lost |= upper + (word >> (bits - 1));                                       \
        }                                                                               \
        *fits = !lost;                                                                  \
        return (extremes){low, high, unsigned_low, unsigned_high};                      \
    }

DEFINE_LOOP(of_8_bits, 8, 8)
DEFINE_LOOP(of_16_bits, 16, 16)
DEFINE_LOOP(of_32_bits, 32, 32)
DEFINE_LOOP(of_64_bits, 64, 64)
DEFINE_LOOP(of_32_bits_in_64, 64, 32)

HOT extremes of_width(const uint8_t *values, size_t count, int width) {
    bool fits;
    if (width == 1) return of_8_bits(values, count, &fits);
    if (width == 2) return of_16_bits(values, count, &fits);
    if (width == 4) return of_32_bits(values, count, &fits);
    /* Few processors compare 64 bits in one step, and ids fit in 32. */
    extremes found = of_32_bits_in_64(values, count, &fits);
    if (!fits) return of_64_bits(values, count, &fits);
    found.unsigned_low = (uint64_t)(int64_t)(int32_t)found.unsigned_low;
    found.unsigned_high = (uint64_t)(int64_t)(int32_t)found.unsigned_high;
    return found;
}

extremes extremes_portable(const uint8_t *values, size_t count, int width) { return of_width(values, count, width); }

#if defined(__x86_64__) && !defined(_WIN32)
__attribute__((target("avx2")))
#endif
extremes extremes_avx2(const uint8_t *values, size_t count, int width) { return of_width(values, count, width); }
