/* Finds records that may be copies of others. ../../checks/fingerprints.py is the reference, and explains the hashes.

   Hashing every record would cost more than the scan. So a key is first made from a few glances at one feature,
   and a record whose key is not in the sieve is passed at once. */
#ifndef T2T_FINGERPRINTS_H
#define T2T_FINGERPRINTS_H

#include "columns.h"

enum { MAX_COMPARED = 64 };
/* A key's lowest two bits. Varints and plain integers give different keys, and unpacked lists none. */
typedef enum { NO_KEY, KEY_OF_INTEGERS, KEY_OF_VARINTS } key_kind;

typedef struct {
    uint64_t key, first_feature, hash[2], record, content;
} fingerprint;

/* Words: the kind that all its keys have, a power of two of words for keys, and twice as many for hashes. */
typedef struct {
    const uint8_t *words; /* NULL lets every record through. */
    size_t key_words;
} sieve;

typedef struct search {
    span names[MAX_COMPARED];
    packing packings[MAX_COMPARED];
    size_t count, with_content; /* The first so many features count as content. */
    uint64_t least_content;
    sieve sieve;
} search;

size_t sieve_bytes(size_t fingerprints);
/* `words` has that many bytes, all zero. */
void fill_sieve(uint8_t *words, span fingerprints);
/* False if it has no sieve's size. */
bool open_sieve(sieve *s, span words);

/* Each writes at most one fingerprint a record to `found`, numbered from `first`, and returns how many. */
/* For framed records whose checksums were verified. It stops after `most`. */
size_t search_records(const search *q, span records, uint64_t first, fingerprint *found, size_t most);
/* For one column in memory for each name. Their offsets must rise, and lie within it. */
size_t search_columns(const search *q, const column *columns, size_t rows, uint64_t first, fingerprint *found);

/* Whether any row's first feature passes the sieve. `values` are those from offsets[0] on. */
bool may_hold_copy(const search *q, const column *c, const uint8_t *values, const int64_t *offsets, size_t rows);

#endif
