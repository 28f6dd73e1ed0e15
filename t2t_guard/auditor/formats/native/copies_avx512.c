/* The hashes of hasher.h and the keys of sieve.h, eight at a time. */
#include "avx512.h"

#if HAS_AVX512

AVX512 HOT __m512i times(__m512i words, uint64_t factor) { return _mm512_mullo_epi64(words, repeat64(factor)); }

AVX512 HOT __m512i widened(const uint8_t *values, size_t count, int width, bool is_signed) {
    __m512i stored = _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, (unsigned)count * (unsigned)width), values);
    __m256i half = _mm512_castsi512_si256(stored);
    __m128i quarter = _mm512_castsi512_si128(stored);
    if (width == 1) return is_signed ? _mm512_cvtepi8_epi64(quarter) : _mm512_cvtepu8_epi64(quarter);
    if (width == 2) return is_signed ? _mm512_cvtepi16_epi64(quarter) : _mm512_cvtepu16_epi64(quarter);
    return width == 8 ? stored : is_signed ? _mm512_cvtepi32_epi64(half) : _mm512_cvtepu32_epi64(half);
}

AVX512 HOT uint64_t sum_of(__m512i words) {
    __m256i half = _mm256_add_epi64(_mm512_castsi512_si256(words), _mm512_extracti64x4_epi64(words, 1));
    __m128i last = _mm_add_epi64(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    return (uint64_t)_mm_cvtsi128_si64(last) + (uint64_t)_mm_extract_epi64(last, 1);
}

/* The second sum counts each id once for every id from it to the end. */
AVX512 HOT void add_ids(hasher *h, const uint8_t *values, size_t count, int width, bool is_signed) {
    const __m512i lanes = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
    __m512i places = _mm512_add_epi64(repeat64(h->place + HASH_STEP), times(lanes, HASH_STEP));
    __m512i to_end = _mm512_sub_epi64(repeat64(count), lanes), before = repeat64((uint64_t)h->last);
    __m512i sum = _mm512_setzero_si512(), weighted = sum;
    uint64_t changes = 0;
    for (size_t i = 0; i < count; i += 8) {
        size_t taken = count - i < 8 ? count - i : 8;
        __mmask8 is_id = (__mmask8)_bzhi_u32(0xff, (unsigned)taken);
        __m512i ids = widened(values + i * (size_t)width, taken, width, is_signed);
        __m512i x = _mm512_add_epi64(times(ids, GOLDEN), places);
        x = times(x ^ _mm512_srli_epi64(x, 32), MIXER_1);
        x = _mm512_maskz_xor_epi64(is_id, x, _mm512_srli_epi64(x, 29));
        sum = _mm512_add_epi64(sum, x);
        weighted = _mm512_add_epi64(weighted, _mm512_mullo_epi64(x, to_end));
        changes += _mm_popcnt_u64(_mm512_mask_cmpneq_epi64_mask(is_id, ids, _mm512_alignr_epi64(ids, before, 7)));
        places = _mm512_add_epi64(places, repeat64(8 * HASH_STEP));
        to_end = _mm512_sub_epi64(to_end, repeat64(8));
        before = ids;
    }
    h->sums[1] += count * h->sums[0] + sum_of(weighted);
    h->sums[0] += sum_of(sum);
    h->place += count * HASH_STEP;
    h->changes += changes;
    if (count) h->last = value_at(values, (int64_t)count - 1, width, is_signed);
}

AVX512 void hash_avx512(hasher *h, const uint8_t *values, size_t count, int width, bool is_signed) {
    FOR_TYPE(width, is_signed, add_ids, h, values, count);
}

AVX512 HOT __m512i shifted(__m512i words, unsigned bits) { return _mm512_srli_epi64(words, bits); }

enum { GROUP = 64 };
#define UNROLLED _Pragma("GCC unroll 8")

/* Replaces each place with the word that lies there. The instruction for this is slower. */
HOT void fetch(uint64_t *places, size_t count, const uint8_t *from) {
    UNROLLED for (size_t i = 0; i < count; i++) places[i] = load64(from + places[i]);
}

/* Of a group of rows. False unless each gets two glances, and no more. */
AVX512 HOT bool find_keys(uint64_t *keys, const uint8_t *values, const int64_t *offsets, int width) {
    const __m128i to_bytes = _mm_cvtsi32_si128((int)lowest_bit((uint64_t)width));
    const __m512i whole = repeat64(0 - (uint64_t)width), origin = repeat64((uint64_t)offsets[0]);
    _Alignas(64) uint64_t first[GROUP], second[GROUP];
    __m512i longest = _mm512_setzero_si512();
    for (size_t row = 0; row < GROUP; row += 8) {
        __m512i start = _mm512_sll_epi64(_mm512_sub_epi64(load(offsets + row), origin), to_bytes);
        __m512i size = _mm512_sll_epi64(_mm512_sub_epi64(load(offsets + row + 1), load(offsets + row)), to_bytes);
        __m512i last = _mm512_sub_epi64(size, repeat64(8)), quarter = shifted(last, 2);
        longest = _mm512_max_epu64(longest, last);
        _mm512_storeu_si512(keys + row, size);
        _mm512_storeu_si512(first + row, _mm512_add_epi64(start, quarter & whole));
        _mm512_storeu_si512(second + row, _mm512_add_epi64(start, _mm512_sub_epi64(last, quarter) & whole));
    }
    if (_mm512_cmpge_epu64_mask(longest, repeat64(short_bytes(width) - 8))) return false;
    fetch(first, GROUP, values);
    fetch(second, GROUP, values);
    for (size_t row = 0; row < GROUP; row += 8) {
        __m512i key = times(_mm512_add_epi64(load(keys + row), load(first + row)), GOLDEN);
        _mm512_storeu_si512(keys + row, times(_mm512_add_epi64(key, load(second + row)), GOLDEN));
    }
    return true;
}

/* Longer rows have more bytes to pay for each key, and go to the portable code. */
AVX512 void sift_avx512(sieve s, const uint8_t *values, const int64_t *offsets, size_t rows, int width,
                        uint64_t *held) {
    _Alignas(64) uint64_t keys[SIFTED_ROWS], words[SIFTED_ROWS];
    size_t done = 0;
    while (width < 8 && rows >= GROUP && done < rows) {
        const size_t start = done < rows - GROUP ? done : rows - GROUP; /* The last group may overlap. */
        if (!find_keys(keys + start, values + (offsets[start] - offsets[0]) * width, offsets + start, width)) break;
        for (size_t row = start; row < start + GROUP; row += 8) {
            __m512i place = shifted(load(keys + row), 40) & repeat64(s.key_words - 1);
            _mm512_storeu_si512(words + row, _mm512_slli_epi64(place, 3));
        }
        UNROLLED for (size_t row = 0; row < GROUP; row++) PREFETCH(s.words + 8 + words[start + row]);
        done = start + GROUP;
    }
    const uint8_t *rest = values + (offsets[done] - offsets[0]) * width;
    if (done < rows) sift_portable(s, rest, offsets + done, rows - done, width, held + done / GROUP);
    fetch(words, done, s.words + 8);
    for (size_t row = 0; row < done; row += 8) {
        __mmask8 own = done - row < 8 ? (__mmask8)((1 << (done - row)) - 1) : 0xff;
        __m512i key = _mm512_maskz_loadu_epi64(own, keys + row), word = _mm512_maskz_loadu_epi64(own, words + row);
        word = _mm512_rorv_epi64(word, shifted(key, 34)) & _mm512_rorv_epi64(word, shifted(key, 28)) &
               _mm512_rorv_epi64(word, shifted(key, 22));
        ((uint8_t *)held)[row / 8] = _mm512_test_epi64_mask(word, repeat64(1));
    }
}

#endif
