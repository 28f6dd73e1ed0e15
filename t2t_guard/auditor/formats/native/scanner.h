/* The scanner counts and locates. Words and policy are Python's; ../tfrecord/engine.py mirrors these numbers. */
#ifndef T2T_SCANNER_H
#define T2T_SCANNER_H

#include "kernel.h"

enum { HEADER_BYTES = 12, FOOTER_BYTES = 4 };
enum { IGNORE_INDEX = -100 };
/* Features without a rule are tracked up to these limits, so that memory stays bounded. */
enum { MAX_OTHER_FEATURES = 4096, MAX_NAME_BYTES = 1024 };
enum { CONTEXT_RADIUS = 6, HISTOGRAM_BINS = 128, NAME_BUCKETS = 512 };
enum { MAX_KEY_NAME = PATTERN_BYTES - 3, MAX_SHORT_NAME = PATTERN_BYTES - 10 }; /* That fit their patterns. */
enum { MAX_SOUGHT = 16, USUAL_FEATURES = 64, GUESS_BITS = 8 };

typedef enum {
    NO_FAULT = -1,
    /* Bad ids, in groups as fine as the diagnosis needs. */
    END_MINUS_1, END_MINUS_100, INNER_MINUS_1, INNER_MINUS_100, OTHER_NEGATIVE, PAST_BOUND, PAST_INT32,
    NOT_EXAMPLE, BAD_ENTRY, HIDDEN_FEATURES, BAD_LIST, BAD_VARINT, BAD_LENGTH, LOST_VALUES, AMBIGUOUS_DUPLICATE,
    FLOAT_IDS, BYTES_AMONG_IDS, MIXED_STEPS, NOT_PACKED,
    EMPTY_RECORD, VALUE_FIRST, LONG_LENGTH, STRAY_BYTES, DUPLICATE, BAD_NAME, BAD_OTHER_VARINT,
    FIRST_SIGN, FAULTS = FIRST_SIGN + 3 /* Only the first three signs can be errors. */
} fault;
typedef enum { LENGTH_DIFFERS, TOO_LONG, POINTS_OUTSIDE, UNUSUAL_LENGTH, ONLY_FILLERS, SIGNS } sign;
enum { GROUPS = PAST_INT32 + 1, MAX_KINDS = 63, SIGN_EXAMPLES = 3, MAX_FILLERS = 4 };

typedef struct {
    int64_t records, examples[SIGN_EXAMPLES];
} sign_count;

typedef struct {
    int64_t records, ids, low, high;
    int64_t last_serial;
} evidence;

/* Bin i counts the values whose `value >> shift` is i. The shift grows to fit them. */
typedef struct {
    int shift;
    int64_t bins[HISTOGRAM_BINS];
} histogram;

typedef struct {
    histogram lengths, good, past_bound;
    int64_t negative, far_past_bound;
} histograms;

enum { MEND_NEVER, MEND_IN_PLACE, MEND_FREELY };

typedef struct {
    int64_t bound;
    int64_t *allowed;
    size_t allowed_count;
    bool bytes_are_wrong;
    int may_mend; /* One of the three above. */
    int64_t pad, eos, max_length, usual_length; /* Each is -1 if there is none. */
    int64_t partner;                            /* Its rule's index, likewise. */
    bool holds_ids, keeps_ignore_index, points_into_partner, empty_is_sign;
    unsigned error_signs;
    int64_t fillers[MAX_FILLERS];
    size_t filler_count;
    int64_t kept_still; /* MEND_FREELY holds only where so many ids come before any padding. */
} rule;

/* How integers are stored, where not as an Int64List. ../tfrecord/packing.py is the reference. */
typedef enum { UNPACKED, AS_BYTES, AS_TENSOR, AS_FLOATS } packing_form;
typedef struct {
    packing_form form;
    int width, is_signed, tensor_type;
} packing;

/* One sequence's padding runs: [0, lead) and [trail_start, trail_end). Allowed values are not padding. */
typedef struct {
    int64_t length, lead, trail_start, trail_end;
} layout;

typedef struct feature {
    /* Counted over all records. */
    id_window window; /* Ids in here are good, and change neither min nor max. */
    bool is_plain;    /* It has a window, and its last sequence had no padding. */
    uint8_t ignored;  /* With a window: the low byte of `min`, if that is good and from -128 to -1. Else 0. */
    int64_t records, ids, min_length, max_length, min, max, min_non_negative;
    /* In the current record. */
    int64_t serial, length; /* The length is -1 unless it holds integers. */
    span value;
    fault duplicate;
    int64_t bad_serial; /* Of the last record in which it had bad ids, */
    uint64_t bad_id_kinds; /* and their kinds. */
    layout layout;
    span between_runs; /* The good ids between its padding runs, if that is all there is; else NULL. */
    bool has_final_eos; /* After those, and any run. */
    bool has_ignore_index; /* In those runs. */
    /* Fixed. */
    uint8_t *name;
    size_t name_size;
    pattern key, short_entry; /* See set_patterns. */
    uint64_t usual_bit;       /* For its place in the scanner's `usual`; 0 if it has none. */
    bool in_lists; /* Of a SequenceExample. */
    bool name_is_utf8, has_rule, is_id;
    rule rule;
    packing packing;
    const struct feature *partner;
    int64_t quiet_length; /* A length from this, up to quiet_span more, is no sign. */
    uint64_t quiet_span;
    int64_t skim_length; /* Likewise for a skim; see set_skim_lengths. */
    uint64_t skim_span;
    int64_t highest_filler;
    sieve keys; /* It has words if this feature's varints can be tested against it. */
    bool starts_filler[128]; /* By an id's lowest seven bits. */
    size_t index;
    struct feature *next_in_bucket;
    /* Seldom touched. */
    int64_t bytes_records, float_records;
    evidence evidence[GROUPS];
    sign_count signs[SIGNS];
    histograms *histograms;
} feature;

typedef struct {
    int64_t record, offset, position, value, limit, context_start;
    const feature *feature; /* NULL for a fault of the whole record. */
    fault fault;
    int context_size;
    int64_t context[2 * CONTEXT_RADIUS + 1];
} event;

typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
} buffer;

/* The last read. With `ahead`, it takes so many bytes more, and the next ones may be served from it. */
typedef struct {
    span bytes;
    int64_t position;
    size_t ahead;
} held_bytes;

typedef enum { MEND_OFF, MEND_DROP, MEND_PAD, MEND_STRIP } mend_mode;

typedef struct {
    const kernel *kernel;
    int64_t max_events; /* For errors, and again for warnings. */
    int64_t sample_step; /* Histograms draw one record in so many, a power of two. With 0 there are none. */
    mend_mode mend;
    uint64_t kind_of[FAULTS], error_kinds; /* Each kind is one bit. */
} options;

typedef struct scanner {
    options options;
    bool out_of_memory, features_overflowed;

    const struct search *search; /* See fingerprints.h. */
    feature *sought[2 * MAX_SOUGHT]; /* Each of its names, in the context and in the lists. */
    bool pads_varints;

    feature **features, **present; /* All that were met; those of the current record. */
    size_t feature_count, ruled_count, present_count;
    feature *buckets[NAME_BUCKETS];
    feature *usual[USUAL_FEATURES], *guesses[1 << GUESS_BITS]; /* Those that the quick walk knows. */
    size_t usual_count;
    uint64_t partnered; /* The bits of those that have a partner. */

    int64_t serial, record, offset; /* Of the current record. */
    uint64_t record_kinds;
    bool long_length, is_drawn;
    const uint8_t *readable_end;

    int64_t counts[MAX_KINDS], bad_records, errors_kept, warnings_kept;
    buffer events, found;
    buffer kept, changes, left; /* A repair's output. */
    buffer read, saved, header, offsets; /* Room for source.c, columns.c, arrow.c and index.c. */
    held_bytes held;
} scanner;

/* What is left of a scanner that has finished. */
typedef struct {
    int64_t counts[MAX_KINDS], bad_records;
    bool features_overflowed;
    feature **features;
    size_t feature_count;
    buffer events;
} results;

/* scanner.c */
scanner *scanner_new(options options, size_t rule_count);
void scanner_free(scanner *s);
/* At most rule_count times, with distinct names, before any scan. `rule.allowed` is copied. */
void scanner_add_rule(scanner *s, span name, rule rule);
/* After the last rule. */
void scanner_link_partners(scanner *s);
/* They still belong to the scanner. */
results results_of(const scanner *s);
/* Frees all the rest, which is far larger. */
results scanner_finish(scanner *s);
void results_free(results *r);
/* A new one with the same options and rules; NULL when memory runs out. */
scanner *scanner_like(const scanner *s);
/* NULL when past the limits on features. */
feature *scanner_feature(scanner *s, span name, bool in_lists);
uint8_t *buffer_grow(scanner *s, buffer *b, size_t size);
event *keep_event(scanner *s, const feature *f, fault fault);

/* Room for `size` more bytes, which the caller then counts; NULL when memory runs out. */
HOT uint8_t *buffer_reserve(scanner *s, buffer *b, size_t size) {
    return LIKELY(b->capacity - b->size > size) ? b->bytes + b->size : buffer_grow(s, b, size);
}

HOT void buffer_append(scanner *s, buffer *b, const void *bytes, size_t size) {
    uint8_t *room = buffer_reserve(s, b, size);
    if (!room) return;
    memcpy(room, bytes, size);
    b->size += size;
}

/* Such a feature never has a window, so that no quick path takes an Int64List in its place. */
HOT bool is_in_bytes(const feature *f) { return f->packing.form == AS_BYTES || f->packing.form == AS_TENSOR; }

HOT bool is_error(const scanner *s, fault fault) { return s->options.kind_of[fault] & s->options.error_kinds; }

/* Counts a fault. Returns its event, to be filled in, if it is among those kept. */
HOT event *report(scanner *s, const feature *f, fault fault) {
    s->record_kinds |= s->options.kind_of[fault];
    int64_t kept = is_error(s, fault) ? s->errors_kept : s->warnings_kept;
    return kept < s->options.max_events ? keep_event(s, f, fault) : NULL;
}

/* mend.c */
void copy_or_mend(scanner *s, span record);

#endif
