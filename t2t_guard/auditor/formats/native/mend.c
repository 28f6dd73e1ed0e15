/* A repair's inner loop. It copies each record, and mends the usual leak as checks/mend.py would. Any other bad
   record is copied as it is, with a row in `left` for Python: its number, offset and kinds of error, where it lies
   in `kept`, its size, and the size of `changes` so far. */
#include "framing.h"

enum { FIXED_PADDING = 0, ACTIONS = 3 };

HOT uint8_t *write_varint(uint8_t *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static void put_span(scanner *s, span bytes) { buffer_append(s, &s->kept, bytes.at, span_size(bytes)); }

/* Writes a tag, and leaves one byte for a length that end_field fills in. */
HOT size_t begin_field(scanner *s, uint8_t tag) {
    uint8_t opening[2] = {tag, 0};
    buffer_append(s, &s->kept, opening, sizeof opening);
    return s->kept.size;
}

static void end_field(scanner *s, size_t start) {
    if (s->out_of_memory || !buffer_reserve(s, &s->kept, MAX_VARINT_BYTES)) return;
    uint8_t length[MAX_VARINT_BYTES], *body = s->kept.bytes + start;
    size_t size = s->kept.size - start, extra = (size_t)(write_varint(length, size) - length) - 1;
    if (extra) memmove(body + extra, body, size);
    memcpy(body - 1, length, extra + 1);
    s->kept.size += extra;
}

/* The good ids are copied as bytes. */
static void put_repadded_list(scanner *s, const feature *f) {
    span good = f->between_runs;
    const layout *l = &f->layout;
    bool strip = s->options.mend == MEND_STRIP;
    size_t lead = strip ? 0 : (size_t)l->lead, trail = strip ? 0 : (size_t)(l->trail_end - l->trail_start);
    size_t final_eos = f->has_final_eos;
    size_t size = lead + span_size(good) + final_eos + trail;
    size_t list_start = begin_field(s, INTEGERS), run_start = begin_field(s, TAG_1);
    uint8_t *out = buffer_reserve(s, &s->kept, size);
    if (!out) return;
    memset(out, (int)f->rule.pad, size);
    memcpy(out + lead, good.at, span_size(good));
    if (final_eos) out[lead + span_size(good)] = (uint8_t)f->rule.eos;
    s->kept.size += size;
    end_field(s, run_start);
    end_field(s, list_start);
}

static void put_mended_entry(scanner *s, const feature *f) {
    size_t entry_start = begin_field(s, TAG_1), name_start = begin_field(s, TAG_1);
    put_span(s, (span){f->name, f->name + f->name_size});
    end_field(s, name_start);

    size_t value_start = begin_field(s, TAG_2);
    put_repadded_list(s, f);
    end_field(s, value_start);
    end_field(s, entry_start);

    const layout *l = &f->layout;
    int64_t row[4] = {(int64_t)(f->index / 2 * ACTIONS) + FIXED_PADDING, s->record, l->lead ? 0 : l->trail_start,
                      l->lead + l->trail_end - l->trail_start};
    buffer_append(s, &s->changes, row, sizeof row);
}

static void put_mended_map(scanner *s, span map, bool in_lists) {
    size_t map_start = begin_field(s, in_lists ? TAG_2 : TAG_1);
    bool ignored;
    span name, value;
    size_t place = 0;
    for (const uint8_t *entry = map.at; take_entry(&map, &name, &value, &ignored, &ignored); entry = map.at) {
        const feature *f = s->present[place < s->present_count ? place++ : 0]; /* A guess, to spare a lookup. */
        if (f->value.at != value.at) f = scanner_feature(s, name, in_lists);
        if (f && has_bad_ids(s, f) && f->value.at == value.at) put_mended_entry(s, f);
        else put_span(s, (span){entry, map.at});
    }
    end_field(s, map_start);
}

static void put_mended_record(scanner *s, span payload) {
    static const uint8_t blank[HEADER_BYTES] = {0};
    size_t start = s->kept.size;
    buffer_append(s, &s->kept, blank, HEADER_BYTES);
    uint64_t tag;
    for (const uint8_t *field = payload.at; take_varint(&payload, &tag); field = payload.at) {
        bool ignored;
        span body = {NULL, NULL};
        skip_value(&payload, tag, &body, &ignored);
        if (tag == TAG_1 || tag == TAG_2) put_mended_map(s, body, tag == TAG_2);
        else put_span(s, (span){field, payload.at});
    }
    buffer_append(s, &s->kept, blank, FOOTER_BYTES);
    if (s->out_of_memory) return;

    uint8_t *record = s->kept.bytes + start;
    uint64_t length = s->kept.size - start - HEADER_BYTES - FOOTER_BYTES;
    memcpy(record, &length, sizeof length);
    uint32_t length_crc = masked_crc32c(s->options.kernel->crc32c, record, sizeof length);
    uint32_t payload_crc = masked_crc32c(s->options.kernel->crc32c, record + HEADER_BYTES, (size_t)length);
    memcpy(record + sizeof length, &length_crc, sizeof length_crc);
    memcpy(record + HEADER_BYTES + length, &payload_crc, sizeof payload_crc);
}

/* Padding around good ids in their shortest form, to be filled with ids of one byte. */
static bool is_usual_leak(const feature *f) {
    span good = f->between_runs;
    if (!f->rule.may_mend || !good.at || span_empty(good) || (uint64_t)f->rule.pad >= 0x80) return false;
    if (f->has_ignore_index && (f->rule.keeps_ignore_index || f->layout.lead)) return false;
    if (!f->layout.trail_end && f->layout.length - f->layout.lead == 1) return false; /* It may be the EOS. */
    for (const uint8_t *zero = good.at; (zero = memchr(zero, 0, (size_t)(good.end - zero))); zero++) {
        if (zero[-1] >= 0x80) return false;
    }
    return true;
}

void copy_or_mend(scanner *s, span record) {
    uint64_t errors = s->record_kinds & s->options.error_kinds;
    bool can_mend = errors == s->options.kind_of[END_MINUS_1] && s->options.mend != MEND_DROP;
    for (size_t i = 0; can_mend && i < s->present_count; i++) {
        can_mend = !has_bad_ids(s, s->present[i]) || is_usual_leak(s->present[i]);
    }
    if (can_mend) {
        put_mended_record(s, (span){record.at + HEADER_BYTES, record.end - FOOTER_BYTES});
        return;
    }
    int64_t row[6] = {s->record, s->offset, (int64_t)errors, (int64_t)s->kept.size, (int64_t)span_size(record),
                      (int64_t)s->changes.size};
    if (errors) buffer_append(s, &s->left, row, sizeof row);
    put_span(s, record);
}
