/* x86-64 with AVX-512 and its carry-less multiply: Ice Lake, Zen 4 and later. */
#include "avx512.h"
#include "crc32c.h"
#include "skim.h"

#if HAS_AVX512

static bool supported(void) {
    return kernel_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vbmi2") &&
           __builtin_cpu_supports("vpclmulqdq");
}

enum { BLOCK = 256, VECTORS = BLOCK / 64, WORDS = BLOCK / 8 };

/* A word times its factor has the checksum that the word has with so many bytes after it. */
static _Alignas(64) uint64_t to_block_end[WORDS], to_next_block[2];
static _Alignas(64) uint8_t bytes_after[BLOCK];
static uint32_t crc_of_zeros[BLOCK];

static void fill_tables(void) {
    /* The factor for n bytes is x^(8n - 33): a 64 by 32 bit product lies 33 bits short of 128. */
    uint32_t factor = crc_multiply(0x80000000u, -33), zeros = 0xffffffffu;
    for (int i = 0; i < WORDS + 2; i++, factor = crc_multiply(factor, 64)) {
        *(i < WORDS ? &to_block_end[WORDS - 1 - i] : &to_next_block[WORDS + 1 - i]) = factor;
    }
    for (int i = 0; i < BLOCK; i++, zeros = crc_multiply(zeros, 8)) {
        bytes_after[i] = (uint8_t)(BLOCK - 1 - i);
        crc_of_zeros[i] = zeros;
    }
}

AVX512 HOT __m512i multiply_add(__m512i words, __m512i factors, __m512i sum) {
    __m512i even = _mm512_clmulepi64_epi128(words, factors, 0x00), odd = _mm512_clmulepi64_epi128(words, factors, 0x11);
    return _mm512_ternarylogic_epi64(even, odd, sum, 0x96); /* Three-way exclusive or. */
}

/* The odd bytes come first, as one block padded in front with zeros. So a short record's checksum has no
   loop, whose end the processor could not predict. Masked bytes are not read. */
AVX512 static uint32_t crc32c(const uint8_t *data, size_t size) {
    if (size == 8) return ~(uint32_t)_mm_crc32_u64(0xffffffffu, load64(data));
    const uint8_t *end = data + size;
    size_t odd = size % BLOCK;
    __m512i block[VECTORS];
    for (int i = 0; i < VECTORS; i++) {
        __mmask64 is_data = _mm512_cmplt_epu8_mask(load(bytes_after + 64 * i), _mm512_set1_epi8((char)odd));
        block[i] = _mm512_maskz_loadu_epi8(is_data, (const void *)((uintptr_t)data + odd - BLOCK + 64 * i));
    }
    uint32_t pending = crc_of_zeros[odd]; /* What the initial state has become. It is added once. */
    for (data += odd; data < end; data += BLOCK, pending = 0) {
        __m512i factors = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)to_next_block));
        for (int i = 0; i < VECTORS; i++) block[i] = multiply_add(block[i], factors, load(data + 64 * i));
        block[0] = _mm512_xor_si512(block[0], _mm512_maskz_set1_epi32(1, (int)pending));
    }
    __m512i sum = _mm512_setzero_si512();
    for (int i = 0; i < VECTORS; i++) sum = multiply_add(block[i], load(to_block_end + 8 * i), sum);
    __m256i half = _mm256_xor_si256(_mm512_castsi512_si256(sum), _mm512_extracti64x4_epi64(sum, 1));
    __m128i last = _mm_xor_si128(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    uint64_t crc = _mm_crc32_u64(0, (uint64_t)_mm_cvtsi128_si64(last));
    return ~((uint32_t)_mm_crc32_u64(crc, (uint64_t)_mm_extract_epi64(last, 1)) ^ pending);
}

AVX512 static bool matches(const uint8_t *at, const pattern *p, uint8_t more) {
    const __m256i *wanted = (const void *)p->bytes, *lengths = (const void *)p->lengths, *mask = (const void *)p->mask;
    __m256i added = _mm256_set1_epi8((char)more) & _mm256_loadu_si256(lengths);
    __m256i differs = _mm256_loadu_si256((const void *)at) ^ _mm256_add_epi8(_mm256_loadu_si256(wanted), added);
    return _mm256_testz_si256(differs, _mm256_loadu_si256(mask));
}

AVX512 HOT __m512i borrowed(__m512i digits, __mmask64 borrow) {
    return _mm512_mask_add_epi8(digits, borrow, digits, _mm512_set1_epi8(-1));
}

AVX512 HOT uint64_t top_bits(const uint8_t *at) { return _mm512_movepi8_mask(load(at)); }

/* The methods are explained in kernel_avx2.c. */
AVX512 HOT uint64_t outside(const uint8_t *at, const id_window *window, window_form form) {
    const __m512i digit = _mm512_set1_epi8(0x7f), bytes = load(at);
    if (form == ONE_DIGIT) {
        __m512i from_low = _mm512_sub_epi8(bytes, repeat(window->low_digits[0]));
        return _mm512_movepi8_mask(_mm512_adds_epu8(from_low, repeat(window->quick_limits[0])));
    }
    __mmask64 above, below = _mm512_cmplt_epu8_mask(bytes, repeat(window->low_digits[0]));
    if (form == THREE_DIGITS) { /* And the window starts at 0 or 1. */
        above = _mm512_cmpgt_epi8_mask(bytes, repeat(window->quick_limits[0]));
        __m512i second = _mm512_mask_add_epi8(load(at + 1), above, load(at + 1), _mm512_set1_epi8(1));
        above = _mm512_cmpgt_epi8_mask(second, repeat(window->quick_limits[1]));
        __m512i limit = borrowed(repeat(window->high_digits[2]), above);
        above = _mm512_mask_cmpgt_epu8_mask(_mm512_movepi8_mask(bytes & load(at + 1)), load(at + 2), limit);
    } else {
        __m512i second = _mm512_maskz_mov_epi8(top_bits(at), load(at + 1));
        __m512i third = _mm512_maskz_mov_epi8(_mm512_movepi8_mask(second), load(at + 2)), first = bytes & digit;
        second &= digit;
        above = _mm512_cmpgt_epi8_mask(first, repeat(window->high_digits[0]));
        above = _mm512_cmpgt_epi8_mask(second, borrowed(repeat(window->high_digits[1]), above));
        above = _mm512_cmpgt_epi8_mask(third, borrowed(repeat(window->high_digits[2]), above));
        above |= _mm512_movepi8_mask(third);
        if (!LIKELY(window->low <= 1)) {
            below = _mm512_cmpgt_epi8_mask(repeat(window->low_digits[0]), first);
            below = _mm512_cmpgt_epi8_mask(repeat(window->low_digits[1]), borrowed(second, below));
            below = _mm512_cmpgt_epi8_mask(repeat(window->low_digits[2]), borrowed(third, below));
            below &= ~top_bits(at - 1);
        }
    }
    return above | below;
}

AVX512 HOT ptrdiff_t count_in_form(const uint8_t *run, size_t size, const id_window *window, window_form form) {
    ptrdiff_t count = (ptrdiff_t)size;
    for (; size > 64; run += 64, size -= 64) {
        if (outside(run, window, form)) return -1;
        count -= (ptrdiff_t)_mm_popcnt_u64(top_bits(run));
    }
    if (_bzhi_u64(outside(run, window, form), (unsigned)size)) return -1;
    return count - (ptrdiff_t)_mm_popcnt_u64(_bzhi_u64(top_bits(run), (unsigned)size));
}

AVX512 static ptrdiff_t count_within(const uint8_t *run, size_t size, const id_window *window) {
    if (LIKELY(window->form == THREE_DIGITS && window->low <= 1)) return count_in_form(run, size, window, THREE_DIGITS);
    if (window->form == ONE_DIGIT) return count_in_form(run, size, window, ONE_DIGIT);
    return count_in_form(run, size, window, ANY_WINDOW);
}

/* For each byte, the four after it, joined by "and". */
AVX512 HOT __m512i next_four(const uint8_t *at) { return load(at + 1) & load(at + 2) & load(at + 3) & load(at + 4); }

/* A bit for each byte of the ignored values that start in these 64, given each byte's next eight and its ninth. */
AVX512 HOT unsigned __int128 ignored_bytes(const uint8_t *at, uint8_t ignored, __m512i next_eight, __m512i ninth) {
    __m512i differs = (load(at) ^ _mm512_set1_epi8((char)ignored)) | ~next_eight | (ninth ^ _mm512_set1_epi8(1)) |
                      (load(at - 1) & _mm512_set1_epi8(-128));
    return (unsigned __int128)_mm512_testn_epi8_mask(differs, differs) * ((1 << MAX_VARINT_BYTES) - 1);
}

AVX512 HOT uint8_t *keep(const uint8_t *at, uint64_t kept, uint8_t *out) {
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(kept, load(at)));
    return out + _mm_popcnt_u64(kept);
}

/* Copies all of a run but its ignored values, and returns the end of the copy. It may write 64 bytes more.
   Loads set the pace, so what lies four or eight bytes on is shifted in from the next step's. */
AVX512 HOT uint8_t *without_ignored(const uint8_t *run, size_t size, uint8_t ignored, uint8_t *out) {
    unsigned __int128 spelled = 0;
    __m512i four = next_four(run), first = load(run + 1);
    for (; size > 64; run += 64, size -= 64) {
        __m512i later_four = next_four(run + 64), later_first = load(run + 65);
        __m512i eight = four & _mm512_alignr_epi32(later_four, four, 1);
        spelled = spelled >> 64 | ignored_bytes(run, ignored, eight, _mm512_alignr_epi32(later_first, first, 2));
        out = keep(run, ~(uint64_t)spelled, out);
        four = later_four, first = later_first;
    }
    spelled = spelled >> 64 | ignored_bytes(run, ignored, four & next_four(run + 4), load(run + 9));
    return keep(run, _bzhi_u64(~(uint64_t)spelled, (unsigned)size), out);
}

/* Ignored values are most of the bytes, so the others are gathered before they are compared. */
AVX512 static label_count count_labels(const uint8_t *run, size_t size, const id_window *window, uint8_t ignored) {
    enum { PIECE = 8192 };
    uint8_t room[1 + PIECE + KERNEL_OVERREAD], *words = room + 1;
    label_count count = {0, 0};
    room[0] = 0;
    for (size_t piece; size; run += piece, size -= piece) {
        piece = size < PIECE ? size : PIECE;
        while (piece && run[piece - 1] >= 0x80) piece--;
        size_t kept = (size_t)(without_ignored(run, piece, ignored, words) - words);
        ptrdiff_t within = kept ? count_within(words, kept, window) : 0;
        if (!piece || within < 0) return (label_count){-1, 0};
        count.values += within;
        count.ignored += (ptrdiff_t)(piece - kept) / MAX_VARINT_BYTES;
    }
    count.values += count.ignored;
    return count;
}

AVX512 FLATTEN static size_t scan_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return scan_records_with(crc32c, matches, count_within, s, data, size, stop);
}

AVX512 FLATTEN static size_t skim_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return skim_records_with(crc32c, matches, count_within, s, data, size, stop);
}

const kernel *kernel_avx512(void) {
    static const kernel avx512 = {"avx512", crc32c, count_within, count_labels, extremes_avx512, lengths_avx512,
                                  follow_avx512, hash_avx512, sift_avx512, scan_records, skim_records,
                                  hash_varints_avx512, decimals_avx512};
    if (!supported()) return NULL;
    fill_tables();
    return &avx512;
}

#else

const kernel *kernel_avx512(void) { return NULL; }

#endif
