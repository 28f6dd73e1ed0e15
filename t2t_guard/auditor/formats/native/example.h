/* The quick walk through a usual Example. example.c has the walk through any other. */
#ifndef T2T_EXAMPLE_H
#define T2T_EXAMPLE_H

#include "ids.h"
#include "signs.h"

/* What the quick walk made of a record. In a familiar one, nothing was new or wrong. */
typedef enum { NOT_USUAL, USUAL, FAMILIAR } usualness;

void check_example(scanner *s, span payload);
void check_feature(scanner *s, feature *f);

/* Where the body starts of a field that fills [at, end); else NULL. Its length has one or two bytes, and
   is read without a branch on which. At least three bytes are readable. */
HOT const uint8_t *only_field(const uint8_t *at, uint8_t tag, const uint8_t *end) {
    size_t second = at[1] >> 7, length = (at[1] & 0x7fu) | (((size_t)at[2] << 7) & (0 - second));
    const uint8_t *body = at + 2 + second;
    return at[0] == tag && length < 1 << 14 && (size_t)(end - body) == length ? body : NULL;
}

/* Where the one packed run starts that fills a value of this kind; else NULL. It is not empty. */
HOT const uint8_t *only_run(span value, uint8_t kind) {
    size_t size = span_size(value);
    if (size - 5 < 0x80 - 5) {
        size_t expected = kind | (size - 2) << 8 | TAG_1 << 16 | (size - 4) << 24;
        return load32(value.at) == expected ? value.at + 4 : NULL;
    }
    const uint8_t *run = only_field(value.at, kind, value.end);
    if (run) run = only_field(run, TAG_1, value.end);
    return run == value.end ? NULL : run;
}

/* Protobuf's C++ library writes each record's entries in another order, so their place tells nothing. */
HOT feature **guess_for(scanner *s, const uint8_t *name, size_t size) {
    uint32_t mixed = load32(name + size - 4) + (uint32_t)size + ((uint32_t)name[0] << 5);
    return &s->guesses[mixed * 0x9e3779b1u >> (32 - GUESS_BITS)];
}

/* Takes an entry under 16 KiB whose name was guessed right, without a branch on its name or size. Else NULL. */
HOT feature *take_known_entry(scanner *s, span *map, span *value, match_function *matches) {
    const uint8_t *at = map->at;
    size_t second = at[1] >> 7, size = (at[1] & 0x7fu) | (((size_t)at[2] << 7) & (0 - second));
    const uint8_t *key = at + 2 + second;
    size_t name_size = key[1] % PATTERN_BYTES;
    feature *f = *guess_for(s, key + 2, name_size);
    if (!f || at[0] != TAG_1 || size >= 1 << 14 || (ptrdiff_t)size > map->end - key || !matches(key, &f->key, 0)) {
        return NULL;
    }
    *value = (span){only_field(key + 2 + name_size, TAG_2, key + size), key + size};
    if (!value->at) return NULL;
    map->at = value->end;
    return f;
}

/* Takes any entry that has nothing to remark on, and returns its feature; else NULL. */
feature *take_usual_entry(scanner *s, span *map, span *value);

typedef enum { UNCOUNTED, COUNTED, QUIET } outcome; /* A quiet value shows no sign by itself. */

/* Counts a value in which there is no new or bad id. */
HOT outcome count_if_familiar(scanner *s, feature *f, count_function *count_within) {
    span run = {only_run(f->value, INTEGERS), f->value.end};
    if (!LIKELY(run.at)) {
        run.at = only_run(f->value, FLOATS);
        if (!run.at || f->is_id || f->packing.form || span_size(run) % 4) return UNCOUNTED;
        f->float_records++;
        f->length = -1;
        return QUIET;
    }
    if (run.end[-1] >= 0x80) return UNCOUNTED;
    bool has_word;
    if (f->ignored) {
        label_count count = s->options.kernel->count_labels(run.at, span_size(run), &f->window, f->ignored);
        if (count.values < 0) return UNCOUNTED;
        count_sequence(f, count.values);
        has_word = count.ignored < count.values && f->highest_filler < 0;
    } else {
        ptrdiff_t count = LIKELY(f->is_plain) ? count_within(run.at, span_size(run), &f->window) : -1;
        if (count < 0) return UNCOUNTED;
        count_sequence(f, count);
        has_word = opens_with_word(f, run);
    }
    return has_word && has_quiet_length(f) ? QUIET : COUNTED;
}

/* The rest of check_usual_example, in the record's order. The arguments are sets of `usual_bit`. */
void check_unfamiliar(scanner *s, uint64_t uncounted, uint64_t suspect);

/* Nearly every record is one map of distinct names, spelled as protobuf spells it. Nothing is counted
   of any other. This reads a little past the payload, so the last of a chunk is among those. */
HOT usualness check_usual_example(scanner *s, span payload, match_function *matches, count_function *count_within) {
    if (s->readable_end - payload.end < KERNEL_OVERREAD) return NOT_USUAL;
    span map = {only_field(payload.at, TAG_1, payload.end), payload.end};
    if (!LIKELY(map.at)) {
        bool long_length = false;
        span field = payload, body;
        if (!take_field(&field, TAG_1, &body, &long_length) || long_length || !span_empty(field)) return NOT_USUAL;
        map = body;
    }
    feature **present = s->present;
    uint64_t met = 0;
    do {
        span value;
        feature *f = take_known_entry(s, &map, &value, matches);
        if (!LIKELY(f)) {
            span rest = map, taken;
            if (!(f = take_usual_entry(s, &rest, &taken))) return NOT_USUAL;
            map.at = rest.at;
            value = taken;
        }
        if (met & f->usual_bit) return NOT_USUAL;
        met |= f->usual_bit;
        f->value = value;
        *present++ = f;
    } while (!span_empty(map));

    s->serial++;
    s->present_count = (size_t)(present - s->present);
    uint64_t uncounted = 0, suspect = 0;
    /* In one order for all records, so that the processor learns each feature's branches. */
    for (uint64_t left = met; left; left &= left - 1) {
        feature *f = s->usual[lowest_bit(left)];
        f->serial = s->serial;
        outcome found = count_if_familiar(s, f, count_within);
        if (LIKELY(found == QUIET)) continue;
        suspect |= f->usual_bit;
        if (found == UNCOUNTED) uncounted |= f->usual_bit;
    }
    for (uint64_t left = met & s->partnered; left; left &= left - 1) {
        feature *f = s->usual[lowest_bit(left)];
        if (uncounted || !suits_partner(s, f)) suspect |= f->usual_bit;
    }
    if (LIKELY(!suspect)) return FAMILIAR;
    check_unfamiliar(s, uncounted, suspect);
    return USUAL;
}

#endif
