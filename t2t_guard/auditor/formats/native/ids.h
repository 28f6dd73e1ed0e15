/* The id check: range, padding runs and the kind of each bad id. */
#ifndef T2T_IDS_H
#define T2T_IDS_H

#include "lists.h"

HOT bool is_bad_id(const rule *r, int64_t id) {
    if (LIKELY((uint64_t)id < (uint64_t)r->bound)) return false;
    for (size_t i = 0; i < r->allowed_count; i++) {
        if (r->allowed[i] == id) return false;
    }
    return true;
}

HOT bool has_bad_ids(const scanner *s, const feature *f) { return f->bad_serial == s->serial; }

HOT void count_sequence(feature *f, int64_t length) {
    f->length = length;
    f->records++;
    f->ids += length;
    f->min_length = length < f->min_length ? length : f->min_length;
    f->max_length = length > f->max_length ? length : f->max_length;
}

static inline void add_to_histogram(histogram *h, int64_t value, int64_t count) {
    for (; value >> h->shift >= HISTOGRAM_BINS; h->shift++) {
        for (int i = 0; i < HISTOGRAM_BINS; i++) {
            h->bins[i] = i < HISTOGRAM_BINS / 2 ? h->bins[2 * i] + h->bins[2 * i + 1] : 0;
        }
    }
    h->bins[value >> h->shift] += count;
}

/* Widens the feature's range, unless a value may be bad. Of negative values, one allowed one is passed. */
bool widen(const scanner *s, feature *f, const uint8_t *values, size_t count, int width, bool is_signed);

/* Each of these counts a list of integers, and reports its bad ids. */
/* Quick, for familiar ids with or without padding. False if it did nothing. */
bool check_padded_run(scanner *s, feature *f, span run);
/* Likewise, for one value of bytes without a bad id. */
bool check_packed_run(scanner *s, feature *f, list packed);
/* For any list. Returns a fault in the values themselves, in which case nothing is counted. */
fault check_ids(scanner *s, feature *f, list values);

#endif
