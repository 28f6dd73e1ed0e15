/* Hashes one feature's ids. ../../checks/fingerprints.py is the reference. */
#ifndef T2T_HASHER_H
#define T2T_HASHER_H

#include "wire.h"

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)
#define MIXER_1 UINT64_C(0xbf58476d1ce4e5b9)
#define MIXER_2 UINT64_C(0x94d049bb133111eb)
#define HASH_STEP UINT64_C(0xd6e8feb86659fd93)

typedef struct {
    uint64_t place, sums[2], changes;
    int64_t last;
} hasher;

/* Adds so many integers of this width. */
typedef void hash_function(hasher *h, const uint8_t *values, size_t count, int width, bool is_signed);
hash_function hash_portable;

/* Calls an inlined function, whose last arguments are then constants for the usual types. */
#define FOR_TYPE(width, is_signed, function, ...)                 \
    ((width) == 2 && !(is_signed)  ? function(__VA_ARGS__, 2, false) \
     : (width) == 4 && (is_signed) ? function(__VA_ARGS__, 4, true)  \
     : (width) == 8                ? function(__VA_ARGS__, 8, true)  \
                                   : function(__VA_ARGS__, width, is_signed))

HOT uint64_t mixed(uint64_t x, uint64_t mixer) {
    x = (x ^ x >> 32) * mixer;
    return x ^ x >> 29;
}

HOT hasher hasher_of(size_t feature) { return (hasher){((uint64_t)feature << 40) * HASH_STEP, {0, 0}, 0, 0}; }

HOT void add_id(hasher *h, int64_t id) {
    h->sums[0] += mixed((uint64_t)id * GOLDEN + (h->place += HASH_STEP), MIXER_1);
    h->sums[1] += h->sums[0];
    h->changes += id != h->last;
    h->last = id;
}

#endif
