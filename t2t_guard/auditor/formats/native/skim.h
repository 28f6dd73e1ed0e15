/* The quickest walk, for a run of short records like the familiar one before them: the same features, and no id or
   length beyond those already seen. It stops at any other record, with nothing of it counted. */
#ifndef T2T_SKIM_H
#define T2T_SKIM_H

#include "framing.h"

enum { MIN_SKIMMED_BYTES = 16 };

/* By a payload's length: its header's checksum and its own first three bytes, above one byte of zeros. */
extern uint64_t short_openings[MAX_SKIMMED_BYTES];
void skim_init(void);

HOT size_t map_offset(uint64_t length) { return 2 + (length >= 2 + 0x80); }

/* Whether the feature's value in the last record could have been skimmed. */
HOT bool is_skimmable(const feature *f) {
    return f->is_plain && !f->ignored && f->name_size <= MAX_SHORT_NAME && *f->value.at == INTEGERS &&
           f->name_size + span_size(f->value) + 4 < 0x80;
}

/* Those that are neither new nor a sign. The last record's is one. */
HOT void set_skim_lengths(feature *f) {
    f->skim_length = f->min_length > f->quiet_length ? f->min_length : f->quiet_length;
    uint64_t seen = (uint64_t)(f->max_length - f->skim_length);
    uint64_t quiet = f->quiet_span - (uint64_t)(f->skim_length - f->quiet_length);
    f->skim_span = seen < quiet ? seen : quiet;
}

HOT bool is_entry_of(const feature *f, const uint8_t *at, match_function *matches) {
    size_t size = at[1], least = f->name_size + 9;
    return size >= least && matches(at, &f->short_entry, (uint8_t)(size - least));
}

/* `features` ends with NULL. They are put in the record's order. */
HOT bool skim_entries(feature **features, span map, match_function *matches, count_function *count_within) {
    feature **next = features, *f = *next;
    do {
        const uint8_t *end = map.at + 2 + map.at[1];
        if (!LIKELY(end <= map.end && (map.at[1] | end[-1]) < 0x80)) return false;
        if (!LIKELY(is_entry_of(f, map.at, matches))) {
            feature **other = next + 1;
            while (*other && !is_entry_of(*other, map.at, matches)) other++;
            if (!*other) return false;
            *next = *other;
            *other = f;
            f = *next;
        }
        const uint8_t *run = map.at + f->name_size + 10;
        f->length = count_within(run, (size_t)(end - run), &f->window);
        if (!LIKELY((uint64_t)(f->length - f->skim_length) <= f->skim_span)) return false;
        if (!LIKELY(opens_with_word(f, (span){run, end}))) return false;
        if (f->keys.words && holds_key(f->keys, key_of(run, (size_t)(end - run), KEY_OF_VARINTS))) return false;
        map.at = end;
    } while ((f = *++next));
    return span_empty(map);
}

HOT bool suit_partners(const scanner *s, feature **features) {
    for (; *features; features++) {
        if ((*features)->partner && !suits_partner(s, *features)) return false;
    }
    return true;
}

/* Like scan_records_with. `crc32c` may read KERNEL_OVERREAD bytes past a payload. */
HOT size_t skim_records_with(crc_function *crc32c, match_function *matches, count_function *count_within, scanner *s,
                             const uint8_t *data, size_t size, size_t stop) {
    enum { REACH = HEADER_BYTES + MAX_SKIMMED_BYTES + KERNEL_OVERREAD };
    feature **features = s->present;
    features[s->present_count] = NULL;
    for (feature **f = features; *f; f++) {
        if (!is_skimmable(*f)) return 0;
        set_skim_lengths(*f);
    }
    if (size < REACH) return 0;
    const uint8_t *at = data, *limit = data + (stop < size - REACH ? stop : size - REACH);
    int64_t records = 0;
    for (; at < limit; records++) {
        uint64_t length = load64(at);
        if (length < MIN_SKIMMED_BYTES || length >= MAX_SKIMMED_BYTES) break;
        const uint8_t *payload = at + HEADER_BYTES, *end = payload + length;
        if (load64(at + 8) << 8 != short_openings[length]) break;
        if (masked_crc32c(crc32c, payload, (size_t)length) != load32(end)) break;
        if (is_in_sample(s->options.sample_step, load32(end))) break;
        if (!skim_entries(features, (span){payload + map_offset(length), end}, matches, count_within)) break;
        if (s->partnered && !suit_partners(s, features)) break;
        for (feature **f = features; *f; f++) (*f)->ids += (*f)->length;
        at = end + FOOTER_BYTES;
    }
    size_t used = (size_t)(at - data);
    for (; *features; features++) (*features)->records += records;
    if (s->options.mend != MEND_OFF) buffer_append(s, &s->kept, data, used);
    s->record += records;
    s->offset += (int64_t)used;
    return used;
}

#endif
