/* Hashing every record would cost more than the scan. So a key is made from a few glances at the bytes of one
   feature, and a record whose key is not in the sieve is no copy. fingerprints.h takes the others. */
#ifndef T2T_SIEVE_H
#define T2T_SIEVE_H

#include "hasher.h"

/* Only keys of one kind can be compared. That of plain integers is their width. */
enum { NO_KEY = 0, KEY_OF_VARINTS = 3, KIND_BITS = 15 };
enum { LONG_BYTES = 512, SIFTED_ROWS = 256 };

/* Words: the kind that all its keys have, a power of two of words for keys, and twice as many for hashes. */
typedef struct {
    const uint8_t *words; /* NULL lets every record through. */
    size_t key_words;
} sieve;

HOT uint64_t glance(uint64_t key, const uint8_t *at) { return (key + load64(at)) * GOLDEN; }

/* A row under this size gets two glances. */
HOT size_t short_bytes(int kind) { return kind == 8 ? 0 : kind == 4 ? 256 : 128; }

/* Padding may fill most of a row, and a shared prompt its start, so a long one gets a glance at every scale. */
HOT uint64_t key_of(const uint8_t *at, size_t size, int kind) {
    if (!LIKELY(size >= 8)) return 0;
    size_t last = size - 8, whole = kind == KEY_OF_VARINTS ? ~(size_t)0 : 0 - (size_t)kind;
    uint64_t key = glance(glance(size, at + (last / 4 & whole)), at + ((last - last / 4) & whole));
    if (size < short_bytes(kind)) return key;
    key = glance(glance(key, at + (last / 2 & whole)), at + (last / 8 & whole));
    if (size < LONG_BYTES) return key;
    key = glance(glance(key, at + (last / 8 * 3 & whole)), at + (last / 16 & whole));
    return glance(glance(key, at + (last / 32 & whole)), at + (last / 64 & whole));
}

HOT bool compares_keys(sieve s, int kind) { return s.words && load64(s.words) == (uint64_t)kind; }
HOT size_t key_place(size_t key_words, uint64_t key) { return 8 * (1 + (key >> 40 & (key_words - 1))); }

HOT bool holds_key(sieve s, uint64_t key) {
    uint64_t word = load64(s.words + key_place(s.key_words, key));
    return word >> (key >> 34 & 63) & word >> (key >> 28 & 63) & 1 && word >> (key >> 22 & 63) & 1;
}

/* Sets a bit for each of up to SIFTED_ROWS rows whose key the sieve holds. `values` are those from offsets[0] on. */
typedef void sift_function(sieve s, const uint8_t *values, const int64_t *offsets, size_t rows, int width,
                           uint64_t *held);
sift_function sift_portable;

#endif
