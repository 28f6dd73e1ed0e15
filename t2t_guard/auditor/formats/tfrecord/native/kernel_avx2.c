/* x86-64 with AVX2. Only the marked functions use it, so the module loads on any x86-64. */
#include "crc32c.h"
#include "framing.h"

/* On Windows, GCC spills vectors to a stack that it has not aligned for them. */
#if (defined(__x86_64__) || defined(_M_X64)) && !(defined(__MINGW32__) && !defined(__clang__))

#include <immintrin.h>

#if defined(__GNUC__)
#define AVX2 __attribute__((target("avx2,bmi2,popcnt,sse4.2")))

static bool supported(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           __builtin_cpu_supports("popcnt") && __builtin_cpu_supports("sse4.2");
}
#else
#include <intrin.h>
#define AVX2

static bool supported(void) {
    const int sse42_popcnt_osxsave = 1 << 20 | 1 << 23 | 1 << 27, avx2_bmi2 = 1 << 5 | 1 << 8;
    int registers[4];
    __cpuid(registers, 0);
    if (registers[0] < 7) return false;
    __cpuid(registers, 1);
    if ((registers[2] & sse42_popcnt_osxsave) != sse42_popcnt_osxsave || (_xgetbv(0) & 6) != 6) return false;
    __cpuidex(registers, 7, 0);
    return (registers[1] & avx2_bmi2) == avx2_bmi2;
}
#endif

AVX2 static uint32_t crc32c(const uint8_t *data, size_t size) { CRC32C_BODY(_mm_crc32_u64); }

AVX2 HOT __m256i load(const uint8_t *at) { return _mm256_loadu_si256((const __m256i *)at); }
AVX2 HOT __m256i repeat(uint32_t word) { return _mm256_set1_epi32((int)word); }
AVX2 HOT uint64_t top_bits(__m256i bytes) { return (uint32_t)_mm256_movemask_epi8(bytes); }

/* Reads a varint from each of 32 bytes, and marks those outside the window or over three bytes long.
   One read from the middle of a real varint is smaller than it, so only the low test must know the
   starts. Each comparison's result, -1 or 0, is the borrow into the next digit's. */
AVX2 HOT uint64_t outside(const uint8_t *at, const id_window *window) {
    const __m256i zero = _mm256_setzero_si256(), digit = _mm256_set1_epi8(0x7f);
    __m256i bytes = load(at), first = _mm256_and_si256(bytes, digit);
    __m256i second = _mm256_and_si256(load(at + 1), _mm256_cmpgt_epi8(zero, bytes));
    __m256i third = _mm256_and_si256(load(at + 2), _mm256_cmpgt_epi8(zero, second));
    second = _mm256_and_si256(second, digit);

    __m256i above = _mm256_cmpgt_epi8(first, repeat(window->high_digits[0]));
    above = _mm256_cmpgt_epi8(second, _mm256_add_epi8(repeat(window->high_digits[1]), above));
    above = _mm256_cmpgt_epi8(third, _mm256_add_epi8(repeat(window->high_digits[2]), above));

    /* Usually padding or EOS was seen, and then only a zero byte can be part of a smaller id. */
    __m256i below = _mm256_subs_epu8(_mm256_add_epi8(repeat(window->low_digits[0]), digit), bytes);
    if (!LIKELY(window->low <= 1)) {
        below = _mm256_cmpgt_epi8(repeat(window->low_digits[0]), first);
        below = _mm256_cmpgt_epi8(repeat(window->low_digits[1]), _mm256_add_epi8(second, below));
        below = _mm256_cmpgt_epi8(repeat(window->low_digits[2]), _mm256_add_epi8(third, below));
        below = _mm256_andnot_si256(load(at - 1), below);
    }
    return top_bits(_mm256_or_si256(_mm256_or_si256(above, third), below));
}

AVX2 HOT uint64_t outside64(const uint8_t *at, const id_window *window) {
    return outside(at, window) | outside(at + 32, window) << 32;
}

AVX2 HOT uint64_t continued64(const uint8_t *at) { return top_bits(load(at)) | top_bits(load(at + 32)) << 32; }

AVX2 static ptrdiff_t count_within(const uint8_t *run, size_t size, const id_window *window) {
    ptrdiff_t count = (ptrdiff_t)size;
    for (; size > 64; run += 64, size -= 64) {
        if (outside64(run, window)) return -1;
        count -= (ptrdiff_t)_mm_popcnt_u64(continued64(run));
    }
    if (_bzhi_u64(outside64(run, window), (unsigned)size)) return -1;
    return count - (ptrdiff_t)_mm_popcnt_u64(_bzhi_u64(continued64(run), (unsigned)size));
}

AVX2 FLATTEN static size_t scan_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return scan_records_with(crc32c, count_within, s, data, size, stop);
}

const kernel *kernel_avx2(void) {
    static const kernel avx2 = {"avx2", crc32c, count_within, scan_records};
    return supported() ? &avx2 : NULL;
}

#else

const kernel *kernel_avx2(void) { return NULL; }

#endif
