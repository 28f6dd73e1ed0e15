/* The least and the greatest of many integers of one width. */
#ifndef T2T_EXTREMES_H
#define T2T_EXTREMES_H

#include "wire.h"

/* Each value is read both ways: with its sign, and as the unsigned number of its own width. */
typedef struct {
    int64_t low, high;
    uint64_t unsigned_low, unsigned_high;
} extremes;

/* Whether to expect negative values. With NO_SIGNS, only the unsigned pair is of use. */
typedef enum { NO_SIGNS, UNLIKELY_SIGNS, LIKELY_SIGNS } signs_are;

/* `count` is at least 1, and `width` is 1, 2, 4 or 8 bytes. The values need not be aligned. */
typedef extremes extremes_function(const uint8_t *values, size_t count, int width, signs_are signs);
extremes_function extremes_portable, extremes_avx2;
/* Of the differences between `rows` + 1 offsets, with NO_SIGNS. */
typedef extremes lengths_function(const int64_t *offsets, size_t rows);
lengths_function lengths_portable;

#endif
