/* x86-64 with AVX2. Only the marked functions use it, so the module loads on any x86-64. */
#include "crc32c.h"
#include "skim.h"

/* On Windows, GCC spills vectors to a stack that it has not aligned for them. */
#if (defined(__x86_64__) || defined(_M_X64)) && !(defined(__MINGW32__) && !defined(__clang__))

#include <immintrin.h>

#if defined(__GNUC__)
#define AVX2 __attribute__((target("avx2,bmi,bmi2,pclmul,popcnt,sse4.2")))

static bool supported(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
           __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("popcnt") && __builtin_cpu_supports("sse4.2");
}
#else
#include <intrin.h>
#define AVX2

static bool supported(void) {
    const int pclmul_sse42_popcnt_osxsave = 1 << 1 | 1 << 20 | 1 << 23 | 1 << 27;
    const int bmi_avx2_bmi2 = 1 << 3 | 1 << 5 | 1 << 8;
    int registers[4];
    __cpuid(registers, 0);
    if (registers[0] < 7) return false;
    __cpuid(registers, 1);
    if (~registers[2] & pclmul_sse42_popcnt_osxsave || (_xgetbv(0) & 6) != 6) return false;
    __cpuidex(registers, 7, 0);
    return (registers[1] & bmi_avx2_bmi2) == bmi_avx2_bmi2;
}
#endif

enum { LANES = 4, MAX_WORDS = 1024 };
/* A state times [n] has the checksum that the state has after n more words of zeros. */
static uint32_t past_words[MAX_WORDS];

static void fill_table(void) {
    past_words[0] = crc_multiply(0x80000000u, -33); /* The multiplication and the last step add 33 bits. */
    for (int n = 1; n < MAX_WORDS; n++) past_words[n] = crc_multiply(past_words[n - 1], 64);
}

AVX2 HOT uint64_t carried_past(uint64_t crc, size_t words) {
    __m128i factor = _mm_cvtsi32_si128((int)past_words[words]);
    return (uint64_t)_mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)crc), factor, 0));
}

/* The instruction takes three cycles and pipelines, so the words run as lanes. The last lane takes the odd ones. */
AVX2 HOT uint64_t add_words(uint64_t crc, const uint8_t *data, size_t words) {
    uint64_t lanes[LANES] = {crc}, carried = 0;
    size_t length = words / LANES;
    for (size_t i = 0; i < length; i++) {
        for (size_t l = 0; l < LANES; l++) lanes[l] = _mm_crc32_u64(lanes[l], load64(data + 8 * (l * length + i)));
    }
    uint64_t last = lanes[LANES - 1];
    for (size_t i = LANES * length; i < words; i++) last = _mm_crc32_u64(last, load64(data + 8 * i));
    for (size_t l = 0; l < LANES - 1; l++) carried ^= carried_past(lanes[l], words - (l + 1) * length);
    return last ^ _mm_crc32_u64(0, carried);
}

/* The first word is padded in front with zeros, so there is no tail of odd bytes. */
AVX2 HOT uint64_t first_word(const uint8_t *data, size_t zeros) {
    return _mm_crc32_u64(crc_before_zeros[zeros], load64(data) << (8 * zeros));
}

AVX2 static uint32_t crc32c(const uint8_t *data, size_t size) {
    if (size < 8) return crc32c_portable(data, size);
    size_t zeros = (0 - size) & 7, words = (size - 1) / 8;
    uint64_t crc = first_word(data, zeros);
    for (data += 8 - zeros; words;) {
        size_t taken = words < MAX_WORDS ? words : MAX_WORDS;
        crc = add_words(crc, data, taken);
        data += 8 * taken;
        words -= taken;
    }
    return ~(uint32_t)crc;
}

/* For a skimmed payload. It runs on past the end in whole rounds, and then picks the state that it needs: the
   processor seldom guesses a number of words, but often a number of rounds. */
AVX2 static uint32_t short_crc32c(const uint8_t *data, size_t size) {
    enum { ROUND = 6 };
    uint64_t states[MAX_SKIMMED_BYTES / 8 + ROUND];
    size_t zeros = (0 - size) & 7, last = (size - 1) / 8;
    uint64_t crc = states[0] = first_word(data, zeros);
    for (size_t word = 1; word <= last; word += ROUND) {
        const uint8_t *at = data + 8 * word - zeros;
        for (size_t i = 0; i < ROUND; i++) states[word + i] = crc = _mm_crc32_u64(crc, load64(at + 8 * i));
    }
    return ~(uint32_t)states[last];
}

AVX2 HOT __m256i load(const void *at) { return _mm256_loadu_si256((const __m256i *)at); }
AVX2 HOT __m256i repeat(uint32_t word) { return _mm256_set1_epi32((int)word); }
AVX2 HOT uint64_t top_bits(__m256i bytes) { return (uint32_t)_mm256_movemask_epi8(bytes); }
AVX2 HOT uint64_t top_bits64(__m256i first, __m256i second) { return top_bits(first) | top_bits(second) << 32; }
AVX2 HOT ptrdiff_t ones(uint64_t bits) { return (ptrdiff_t)_mm_popcnt_u64(bits); }

AVX2 static bool matches(const uint8_t *at, const pattern *p, uint8_t more) {
    __m256i added = _mm256_and_si256(_mm256_set1_epi8((char)more), load(p->lengths));
    return _mm256_testz_si256(_mm256_xor_si256(load(at), _mm256_add_epi8(load(p->bytes), added)), load(p->mask));
}

/* Reads a varint from each of 32 bytes, and marks those above the window or over three bytes long. One read from
   the middle of a real varint is smaller than it. Each comparison's result, -1 or 0, is the borrow into the next
   digit's. */
AVX2 HOT __m256i above(const uint8_t *at, const id_window *window, window_form form) {
    const __m256i zero = _mm256_setzero_si256(), digit = repeat(0x7f7f7f7f);
    __m256i first = load(at), second = load(at + 1), third = load(at + 2), is_above;
    if (form == THREE_DIGITS) { /* No shorter varint is above it, so the first two bytes keep their top bits. */
        is_above = _mm256_cmpgt_epi8(first, repeat(window->quick_limits[0]));
        is_above = _mm256_cmpgt_epi8(_mm256_sub_epi8(second, is_above), repeat(window->quick_limits[1]));
        is_above = _mm256_cmpgt_epi8(third, _mm256_add_epi8(repeat(window->high_digits[2]), is_above));
        return _mm256_and_si256(_mm256_or_si256(is_above, third), _mm256_and_si256(first, second));
    }
    second = _mm256_and_si256(second, _mm256_cmpgt_epi8(zero, first));
    third = _mm256_and_si256(third, _mm256_cmpgt_epi8(zero, second));
    is_above = _mm256_cmpgt_epi8(_mm256_and_si256(first, digit), repeat(window->high_digits[0]));
    is_above = _mm256_add_epi8(repeat(window->high_digits[1]), is_above);
    is_above = _mm256_cmpgt_epi8(_mm256_and_si256(second, digit), is_above);
    is_above = _mm256_cmpgt_epi8(third, _mm256_add_epi8(repeat(window->high_digits[2]), is_above));
    return _mm256_or_si256(is_above, third);
}

/* This test must know where varints start. Only one of a single byte is below 128, unless it ends in a zero. */
AVX2 HOT __m256i below(const uint8_t *at, const id_window *window, window_form form) {
    const __m256i zero = _mm256_setzero_si256(), digit = repeat(0x7f7f7f7f);
    __m256i first = load(at);
    if (form == THREE_DIGITS) {
        __m256i at_start = repeat(window->quick_limits[2]), further_on = repeat(window->quick_limits[3]);
        return _mm256_subs_epu8(_mm256_blendv_epi8(at_start, further_on, load(at - 1)), first);
    }
    __m256i second = _mm256_and_si256(load(at + 1), _mm256_cmpgt_epi8(zero, first));
    __m256i third = _mm256_and_si256(load(at + 2), _mm256_cmpgt_epi8(zero, second));
    __m256i is_below = _mm256_cmpgt_epi8(repeat(window->low_digits[0]), _mm256_and_si256(first, digit));
    is_below = _mm256_add_epi8(_mm256_and_si256(second, digit), is_below);
    is_below = _mm256_cmpgt_epi8(repeat(window->low_digits[1]), is_below);
    is_below = _mm256_cmpgt_epi8(repeat(window->low_digits[2]), _mm256_add_epi8(third, is_below));
    return _mm256_andnot_si256(load(at - 1), is_below);
}

AVX2 HOT __m256i outside(const uint8_t *at, const id_window *window, window_form form) {
    if (form != ONE_DIGIT) return _mm256_or_si256(above(at, window, form), below(at, window, form));
    __m256i room = repeat(window->quick_limits[0]);
    return _mm256_adds_epu8(_mm256_sub_epi8(load(at), repeat(window->low_digits[0])), room);
}

AVX2 HOT ptrdiff_t count_in_form(const uint8_t *run, size_t size, const id_window *window, window_form form) {
    ptrdiff_t count = (ptrdiff_t)size;
    for (; size > 64; run += 64, size -= 64) {
        if (top_bits(_mm256_or_si256(outside(run, window, form), outside(run + 32, window, form)))) return -1;
        if (form != ONE_DIGIT) count -= ones(top_bits(load(run))) + ones(top_bits(load(run + 32)));
    }
    if (_bzhi_u64(top_bits64(outside(run, window, form), outside(run + 32, window, form)), (unsigned)size)) return -1;
    return form == ONE_DIGIT ? count : count - ones(_bzhi_u64(top_bits64(load(run), load(run + 32)), (unsigned)size));
}

AVX2 static ptrdiff_t count_within(const uint8_t *run, size_t size, const id_window *window) {
    if (LIKELY(window->form == THREE_DIGITS)) return count_in_form(run, size, window, THREE_DIGITS);
    if (window->form == ONE_DIGIT) return count_in_form(run, size, window, ONE_DIGIT);
    return count_in_form(run, size, window, ANY_WINDOW);
}

AVX2 HOT __m256i is_byte(const uint8_t *at, __m256i byte) { return _mm256_cmpeq_epi8(load(at), byte); }

AVX2 HOT __m256i starts_outside(const uint8_t *at, const id_window *window, window_form form) {
    return _mm256_or_si256(_mm256_andnot_si256(load(at - 1), above(at, window, form)), below(at, window, form));
}

/* Each varint that is outside the window must spell the ignored value. A step leaves room to look eight bytes on. */
AVX2 HOT label_count labels_in_form(const uint8_t *run, size_t size, const id_window *window, uint8_t ignored,
                                    window_form form) {
    enum { STEP = 56 };
    const __m256i first = _mm256_set1_epi8((char)ignored), middle = _mm256_set1_epi8(-1), last = _mm256_set1_epi8(1);
    label_count count = {(ptrdiff_t)size, 0};
    for (;; run += STEP, size -= STEP) {
        unsigned step = size < STEP ? (unsigned)size : STEP;
        uint64_t odd = top_bits64(starts_outside(run, window, form), starts_outside(run + 32, window, form));
        odd = _bzhi_u64(odd, step);
        uint64_t spelled = top_bits64(is_byte(run + 1, middle), is_byte(run + 33, middle));
        for (int length = 1; length < 8; length *= 2) spelled &= spelled >> length;
        spelled &= top_bits64(_mm256_and_si256(is_byte(run, first), is_byte(run + 9, last)),
                              _mm256_and_si256(is_byte(run + 32, first), is_byte(run + 41, last)));
        if (odd & ~spelled) return (label_count){-1, 0};
        count.values -= ones(_bzhi_u64(top_bits64(load(run), load(run + 32)), step));
        count.ignored += ones(odd);
        if (size <= STEP) return count;
    }
}

AVX2 static label_count count_labels(const uint8_t *run, size_t size, const id_window *window, uint8_t ignored) {
    if (window->form == THREE_DIGITS) return labels_in_form(run, size, window, ignored, THREE_DIGITS);
    return labels_in_form(run, size, window, ignored, ANY_WINDOW);
}

AVX2 FLATTEN static size_t scan_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return scan_records_with(crc32c, matches, count_within, s, data, size, stop);
}

AVX2 FLATTEN static size_t skim_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return skim_records_with(short_crc32c, matches, count_within, s, data, size, stop);
}

const kernel *kernel_avx2(void) {
    static const kernel avx2 = {"avx2", crc32c, count_within, count_labels, extremes_avx2,
                                lengths_portable, follow_portable, hash_portable, sift_portable, scan_records,
                                skim_records, NULL, NULL};
    if (!supported()) return NULL;
    if (!past_words[0]) fill_table();
    return &avx2;
}

#else

const kernel *kernel_avx2(void) { return NULL; }

#endif
