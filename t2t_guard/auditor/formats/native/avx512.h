/* What the files of the AVX-512 kernel share. */
#ifndef T2T_AVX512_H
#define T2T_AVX512_H

#include "kernel.h"

#if defined(__x86_64__) && (__GNUC__ >= 9 || __clang_major__ >= 9) && !defined(_WIN32)
#define HAS_AVX512 1

#include <immintrin.h>

#define AVX512 \
    __attribute__((target("avx512f,avx512bw,avx512dq,avx512vbmi,avx512vbmi2,vpclmulqdq,avx2,bmi,bmi2,popcnt,sse4.2")))

AVX512 HOT __m512i load(const void *at) { return _mm512_loadu_si512(at); }
AVX512 HOT __m512i repeat(uint32_t word) { return _mm512_set1_epi32((int)word); }
AVX512 HOT __m512i repeat64(uint64_t word) { return _mm512_set1_epi64((int64_t)word); }

extremes_function extremes_avx512;
lengths_function lengths_avx512;
follow_function follow_avx512;
hash_function hash_avx512;
hash_varints_function hash_varints_avx512;
sift_function sift_avx512;
decimals_function decimals_avx512;

#else
#define HAS_AVX512 0
#endif

#endif
