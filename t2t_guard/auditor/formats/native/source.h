/* Bytes that lie in memory, or in an open file. */
#ifndef T2T_SOURCE_H
#define T2T_SOURCE_H

#include "scanner.h"

enum { IN_MEMORY = -1 };
/* No position or size is larger, so their sums and small multiples cannot overflow. */
#define MAX_POSITION (INT64_C(1) << 56)

typedef struct {
    int descriptor;
    span memory;
} source;

/* They stay valid until the next call. NULL if they cannot all be had, for whatever reason: Python then reads
   them itself, and says why. */
const uint8_t *bytes_at(scanner *s, const source *from, int64_t position, size_t size);
/* Likewise for all of a file, which must have just that size. */
const uint8_t *whole_file(scanner *s, const char *path, size_t size);

#endif
