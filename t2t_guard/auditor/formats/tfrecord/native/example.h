/* The quick walk through a usual Example. example.c has the walk through any other. */
#ifndef T2T_EXAMPLE_H
#define T2T_EXAMPLE_H

#include "ids.h"
#include "signs.h"

void check_example(scanner *s, span payload);
void check_feature(scanner *s, feature *f);

/* Where the body starts of a field that fills [at, end); else NULL. Its length has one or two bytes, and
   is read without a branch on which. At least three bytes are readable. */
HOT const uint8_t *only_field(const uint8_t *at, uint8_t tag, const uint8_t *end) {
    size_t second = at[1] >> 7, length = (at[1] & 0x7fu) | (((size_t)at[2] << 7) & (0 - second));
    const uint8_t *body = at + 2 + second;
    return at[0] == tag && length < 1 << 14 && (size_t)(end - body) == length ? body : NULL;
}

/* Takes a short entry of ids with f's name. All its lengths follow from the first, so that three
   comparisons cover all that comes before the ids. */
HOT bool take_expected_entry(span *map, const feature *f, span *value) {
    const uint8_t *at = map->at;
    size_t size = at[1];
    const entry_pattern *p = &f->pattern;
    uint64_t differs = ((load64(at) & p->masks[0]) ^ p->words[0]) | ((load64(at + 8) & p->masks[1]) ^ p->words[1]) |
                       (load64(at + 2 + p->name_size) >> 16 ^ (p->lengths + size * ENTRY_LENGTH_STEP));
    if (differs || size <= p->name_size + 8 || size + 2 > span_size(*map)) return false;
    *value = (span){at + 6 + p->name_size, at + 2 + size};
    map->at = value->end;
    return true;
}

/* Takes any entry that has nothing to remark on, and returns its feature; else NULL. */
feature *take_usual_entry(scanner *s, span *map, span *value, size_t place);

/* Nearly every record is one map of distinct names, spelled as protobuf spells it. False, with nothing
   counted, for any other. This reads a little past the payload, so the last of a chunk is among those. */
HOT bool check_usual_example(scanner *s, span payload, count_function *count_within) {
    if (s->readable_end - payload.end < KERNEL_OVERREAD) return false;
    span map = {only_field(payload.at, TAG_1, payload.end), payload.end};
    if (!LIKELY(map.at)) {
        bool long_length = false;
        span field = payload, body;
        if (!take_field(&field, TAG_1, &body, &long_length) || long_length || !span_empty(field)) return false;
        map = body;
    }
    int64_t serial = ++s->serial;
    size_t count = 0;
    do {
        feature *f = s->expected[count % EXPECTED_FEATURES];
        span value;
        const uint8_t *run;
        if (LIKELY(f && take_expected_entry(&map, f, &value))) {
            run = value.at + 4;
        } else {
            span rest = map, taken;
            if (!(f = take_usual_entry(s, &rest, &taken, count))) return false;
            map.at = rest.at;
            value = taken;
            run = only_field(value.at, INTEGERS, value.end);
            if (run) run = only_field(run, TAG_1, value.end);
            if (run == value.end) run = NULL;
        }
        if (f->serial == serial) return false;
        f->serial = serial;
        f->value = value;
        f->run = run;
        bool is_plain = run && f->is_plain && value.end[-1] < 0x80;
        f->familiar_ids = LIKELY(is_plain) ? count_within(run, (size_t)(value.end - run), &f->window) : -1;
        s->present[count++] = f;
    } while (!span_empty(map));

    s->present_count = count;
    s->long_length = false;
    for (size_t i = 0; i < count; i++) {
        feature *f = s->present[i];
        if (LIKELY(f->familiar_ids >= 0)) count_sequence(f, f->familiar_ids);
        else if (!f->run || f->min >= 0 || !check_padded_run(s, f, (span){f->run, f->value.end})) check_feature(s, f);
    }
    for (size_t i = 0; i < count; i++) note_usual_signs(s, s->present[i]);
    if (s->long_length) report(s, NULL, LONG_LENGTH);
    return true;
}

#endif
