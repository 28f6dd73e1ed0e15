/* Finds records that may be copies of others. ../../checks/fingerprints.py is the reference, and says more. */
#ifndef T2T_FINGERPRINTS_H
#define T2T_FINGERPRINTS_H

#include "example.h"

typedef struct {
    uint64_t key, first_feature, hash[2], record, content; /* The key's lowest bits are its kind. */
} fingerprint;

typedef struct search {
    const kernel *kernel;
    span names[MAX_SOUGHT];
    size_t count, with_content; /* The first so many features count as content. */
    uint64_t least_content;
    sieve sieve;
} search;

size_t sieve_bytes(size_t fingerprints);
/* `words` has the bytes for `all`, which start as zeros. It has got `done` fingerprints before these. */
void fill_sieve(uint8_t *words, size_t all, size_t done, span fingerprints);
/* False if it has no sieve's size. */
bool open_sieve(sieve *s, span words);

/* Its scans of records then add to s->found, and so do rows that it reads from a file. If several features are sought,
   rows that may hold a copy are left to Python. The search must outlive it. */
void scanner_search(scanner *s, const search *q);
/* For the record that was just checked. */
void search_closely(scanner *s, bool is_first);

HOT void search_record(scanner *s, bool is_first) {
    const feature *f = s->sought[0];
    const uint8_t *run = f->keys.words && f->serial == s->serial && !is_first ? only_run(f->value, INTEGERS) : NULL;
    if (run && !holds_key(f->keys, key_of(run, (size_t)(f->value.end - run), KEY_OF_VARINTS))) return;
    search_closely(s, is_first);
}

/* One feature of some rows. The offsets rise, and `values` are those from offsets[0] on. */
typedef struct {
    const uint8_t *values;
    const int64_t *offsets;
    int width;
    bool is_signed;
} id_rows;

/* Whether any row of the first feature passes the sieve. */
bool may_hold_copy(const search *q, const id_rows *first, size_t rows);
/* For one column for each name. Returns how many rows it found. */
size_t search_columns(const search *q, const id_rows *columns, size_t rows, uint64_t first, fingerprint *found);

#endif
