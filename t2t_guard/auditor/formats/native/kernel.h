/* The inner loops, once per instruction set. */
#ifndef T2T_KERNEL_H
#define T2T_KERNEL_H

#include "extremes.h"
#include "sieve.h"

/* Ids of up to three varint bytes are compared as they lie, without being decoded. */
#define WINDOW_MAX ((1 << 21) - 1)
/* A count may read the byte before its run, and this many after it. */
#define KERNEL_OVERREAD 74

/* Two forms of window are quicker to test: one below 128, and one from below 128 to 16,384 or more. */
typedef enum { ANY_WINDOW, ONE_DIGIT, THREE_DIGITS } window_form;

typedef struct {
    int32_t low, high; /* Inclusive. Empty when low > high. */
    /* Their 7-bit digits, least significant first, each repeated in four bytes. */
    uint32_t low_digits[3], high_digits[3];
    window_form form;
    uint32_t quick_limits[4]; /* What those two forms compare with, likewise repeated. */
} id_window;

/* Up to 32 expected bytes. Those marked in `lengths` are larger by a number that comes with each match. */
enum { PATTERN_BYTES = 32 };
typedef struct {
    uint8_t bytes[PATTERN_BYTES], mask[PATTERN_BYTES], lengths[PATTERN_BYTES];
} pattern;

typedef struct {
    ptrdiff_t values, ignored;
} label_count;

typedef uint32_t crc_function(const uint8_t *data, size_t size);
typedef bool match_function(const uint8_t *at, const pattern *p, uint8_t more);
/* How many varints a packed run holds if all lie in the window; else -1, also when unsure.
   The window is not empty. The bytes at run[-1] and run[size - 1] each end a varint. */
typedef ptrdiff_t count_function(const uint8_t *run, size_t size, const id_window *window);
/* The same for labels, which may also be one value from -128 to -1, given by its low byte.
   That takes ten bytes: the low byte, eight times ff, and 01. */
typedef label_count label_function(const uint8_t *run, size_t size, const id_window *window, uint8_t ignored);

/* Takes what it can from the front of a packed run. */
typedef void hash_varints_function(hasher *h, span *run);
/* Appends what it can of a JSON list's integers, and returns the comma or bracket after the last; else `text.at`. */
typedef const uint8_t *decimals_function(span text, int64_t *values, size_t *count, size_t room);

/* Whether each sequence of an index starts where the one before ends. Fills in `count` + 1 offsets, in ids, of which
   each has 1 << shift bytes. */
typedef bool follow_function(const uint32_t *lengths, const uint8_t *starts, size_t count, unsigned shift,
                             uint64_t *offsets);
follow_function follow_portable;

struct scanner;
typedef size_t scan_function(struct scanner *s, const uint8_t *data, size_t size, size_t stop);

typedef struct {
    const char *name;
    crc_function *crc32c;
    count_function *count_within;
    label_function *count_labels;
    extremes_function *extremes;
    lengths_function *lengths;
    follow_function *follow;
    hash_function *hash;
    sift_function *sift;
    /* framing.h's loops, with the checksum and the count compiled into them. */
    scan_function *scan_records, *skim_records;
    /* Either may be NULL. */
    hash_varints_function *hash_varints;
    decimals_function *decimals;
} kernel;

HOT bool matches_by_words(const uint8_t *at, const pattern *p, uint8_t more) {
    uint64_t differs = 0, added = more * 0x0101010101010101ull;
    for (int i = 0; i < PATTERN_BYTES; i += 8) {
        differs |= (load64(at + i) ^ (load64(p->bytes + i) + (added & load64(p->lengths + i)))) & load64(p->mask + i);
    }
    return !differs;
}

/* 0 <= low <= high <= WINDOW_MAX. */
id_window window_between(int32_t low, int32_t high);

/* Fills the checksum tables. Call it once, before anything else. */
void kernels_init(void);
/* What this processor runs, best first; NULL past the last. */
const kernel *kernel_at(size_t index);

/* NULL where the build or the processor lacks the instructions. */
const kernel *kernel_avx512(void);
const kernel *kernel_avx2(void);
const kernel *kernel_neon(void);

#endif
