/* Reads varints and decimal numbers, from 64 bytes at a time. Each number is moved into a lane of eight bytes. */
#include "avx512.h"

#if HAS_AVX512

enum { BLOCK = 64, LANES = 8 };
#define EACH_BYTE(byte) repeat(0x01010101u * (byte))
#define IN_LANE repeat64(UINT64_C(0x0706050403020100))

/* 0 in each byte of the first lane, 1 in the second, and so on. */
AVX512 HOT __m512i lane_numbers(void) {
    return _mm512_mullo_epi64(_mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7), EACH_BYTE(1));
}

/* A byte for each bit that is set: its number. */
AVX512 HOT __m512i places_of(uint64_t bits) {
    return _mm512_maskz_compress_epi8(bits, _mm512_add_epi8(_mm512_slli_epi64(lane_numbers(), 3), IN_LANE));
}

/* Fills each lane with one of the bytes, from `first` on. */
AVX512 HOT __m512i spread(__m512i bytes, size_t first) {
    return _mm512_permutexvar_epi8(_mm512_add_epi8(lane_numbers(), _mm512_set1_epi8((char)first)), bytes);
}

/* Joins neighbouring digits, then pairs, then fours. */
AVX512 HOT __m512i joined(__m512i digits, uint32_t bytes, uint32_t pairs, uint32_t first, uint32_t second) {
    __m512i fours = _mm512_madd_epi16(_mm512_maddubs_epi16(repeat(bytes * 0x10001u), digits), repeat(pairs));
    return _mm512_add_epi64(_mm512_mul_epu32(fours, repeat64(first)),
                            _mm512_mul_epu32(_mm512_srli_epi64(fours, 32), repeat64(second)));
}

HOT bool has_run(uint64_t bits, int length) {
    for (int i = 1; i < 8; i *= 2) bits &= bits >> i;
    return bits & bits >> (length - 8);
}

/* Bits past the 64th are dropped, as in take_varint. */
AVX512 HOT __m512i varints_at(__m512i places, __m512i block) {
    __m512i low = _mm512_permutexvar_epi8(places, block), ends = _mm512_andnot_si512(low, EACH_BYTE(0x80));
    low &= (ends ^ _mm512_sub_epi64(ends, repeat64(1))) & EACH_BYTE(0x7f);
    __m512i high = _mm512_permutexvar_epi8(_mm512_add_epi8(places, EACH_BYTE(8)), block);
    high = _mm512_maskz_slli_epi64(_mm512_testn_epi64_mask(ends, ends), high, 56) &
           (_mm512_slli_epi64(high, 55) | repeat64(INT64_MAX));
    return joined(low, 1 | 128 << 8, 1 | 1 << 30, 1, 1 << 28) | high;
}

AVX512 void hash_varints_avx512(hasher *h, span *run) {
    enum { MOST = 8 * BLOCK };
    uint64_t ids[MOST + BLOCK];
    for (size_t count = 0;;) {
        uint64_t own = _bzhi_u64(UINT64_MAX, span_size(*run) < BLOCK ? (unsigned)span_size(*run) : BLOCK);
        __m512i block = _mm512_maskz_loadu_epi8(own, run->at);
        uint64_t goes_on = _mm512_movepi8_mask(block), ends = has_run(goes_on, MAX_VARINT_BYTES) ? 0 : own & ~goes_on;
        __m512i starts = places_of(ends << 1 | 1);
        size_t found = (size_t)_mm_popcnt_u64(ends);
        for (size_t i = 0; i < found; i += LANES) {
            _mm512_storeu_si512(ids + count + i, varints_at(_mm512_add_epi8(spread(starts, i), IN_LANE), block));
        }
        count += found;
        if (ends) run->at += BLOCK - __builtin_clzll(ends);
        bool is_last = !ends || span_empty(*run);
        if (is_last || count > MOST) hash_avx512(h, (const uint8_t *)ids, count, sizeof *ids, true), count = 0;
        if (is_last) return;
    }
}

AVX512 HOT uint64_t is_byte(__m512i block, char byte) { return _mm512_cmpeq_epi8_mask(block, _mm512_set1_epi8(byte)); }

AVX512 const uint8_t *decimals_avx512(span text, int64_t *values, size_t *count, size_t room) {
    const uint8_t *past = text.at;
    while (span_size(text) > BLOCK + 1 && room - *count >= BLOCK) {
        const __m512i block = load(text.at), figures = _mm512_sub_epi8(block, EACH_BYTE('0'));
        const uint64_t digits = _mm512_cmplt_epu8_mask(figures, EACH_BYTE(10)), starts = digits & ~(digits << 1);
        const uint64_t commas = is_byte(block, ','), spaces = is_byte(block, ' '), minuses = is_byte(block, '-');
        const uint64_t in_list = _blsmsk_u64(~(digits | commas | spaces | minuses)); /* With the first other byte. */
        const uint64_t ends = (commas | is_byte(block, ']')) & digits << 1 & in_list;
        if (!ends) break;
        const unsigned last = BLOCK - 1 - (unsigned)__builtin_clzll(ends);
        const uint64_t may_open = (commas | spaces) << 1 | 1;
        const uint64_t wrong = (commas & ~ends) | (spaces & ~(commas << 1)) | (minuses & ~(may_open & digits >> 1)) |
                               (is_byte(block, '0') & starts & digits >> 1);
        if (_bzhi_u64(wrong, last) || has_run(_bzhi_u64(digits, last), LANES + 1)) break;
        const __m512i firsts = places_of(starts), stops = places_of(ends);
        const uint64_t is_negative = _pext_u64(minuses << 1, starts);
        const size_t found = (size_t)_mm_popcnt_u64(ends);
        for (size_t i = 0; i < found; i += LANES) {
            __m512i places = _mm512_add_epi8(spread(stops, i), _mm512_sub_epi8(IN_LANE, EACH_BYTE(LANES)));
            __mmask64 is_own = _mm512_cmpge_epi8_mask(places, spread(firsts, i));
            __m512i own = _mm512_maskz_permutexvar_epi8(is_own, places, figures);
            own = joined(own, 10 | 1 << 8, 100 | 1 << 16, 10000, 1);
            own = _mm512_mask_sub_epi64(own, (__mmask8)(is_negative >> i), _mm512_setzero_si512(), own);
            _mm512_storeu_si512(values + *count + i, own);
        }
        *count += found;
        past = text.at + last;
        if (*past != ',') break;
        text.at = past + 1 + (past[1] == ' ');
    }
    return past;
}

#endif
