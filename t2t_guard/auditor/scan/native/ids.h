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

HOT bool is_padding(const layout *l, int64_t position) {
    return position < l->lead || (position >= l->trail_start && position < l->trail_end);
}

HOT void count_sequence(feature *f, int64_t length) {
    f->records++;
    f->ids += length;
    f->min_length = length < f->min_length ? length : f->min_length;
    f->max_length = length > f->max_length ? length : f->max_length;
}

/* The ids in a packed run if none is new to the feature's window; else -1. The byte before the run
   ends a varint: the run's length, or an id. */
HOT ptrdiff_t count_familiar(const scanner *s, const feature *f, span run) {
    if (span_empty(run)) return 0;
    if (f->window.low > f->window.high || run.end[-1] >= 0x80 || s->readable_end - run.end < KERNEL_OVERREAD) {
        return -1;
    }
    return s->options.kernel->count_within(run.at, span_size(run), &f->window);
}

/* Each of these counts a list of integers, and reports its bad ids. */
/* Quick, for familiar ids with or without padding. False if it did nothing. */
bool check_padded_run(scanner *s, feature *f, span run);
/* For any list. Returns a fault in the values themselves, in which case nothing is counted. */
fault check_ids(scanner *s, feature *f, list values);

HOT bool check_run_quickly(scanner *s, feature *f, span run) {
    if (f->min < 0) return check_padded_run(s, f, run);
    ptrdiff_t length = count_familiar(s, f, run);
    if (length < 0 || f->histograms) return false;
    count_sequence(f, length);
    return true;
}

#endif
