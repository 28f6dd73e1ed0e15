/* A repair's inner loop. It copies each record, and mends the usual leak as checks/mend/ would. Any other bad
   record is copied as it is, with a row in `left` for Python: its number, offset and kinds of error, where it lies
   in `kept`, and its size. */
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

HOT uint8_t *write_many(uint8_t *at, const uint8_t *varint, size_t size, size_t count) {
    if (size == 1) return (uint8_t *)memset(at, *varint, count) + count;
    for (; count; count--, at += size) memcpy(at, varint, size);
    return at;
}

/* The good ids are copied as bytes. */
static void put_repadded_list(scanner *s, const feature *f) {
    span good = f->between_runs;
    const layout *l = &f->layout;
    bool strip = s->options.mend == MEND_STRIP;
    size_t lead = strip ? 0 : (size_t)l->lead, trail = strip ? 0 : (size_t)(l->trail_end - l->trail_start);
    uint8_t pad[MAX_VARINT_BYTES];
    size_t pad_size = (size_t)(write_varint(pad, (uint64_t)f->rule.pad) - pad);
    size_t size = (lead + trail) * pad_size + span_size(good) + f->has_final_eos;
    size_t list_start = begin_field(s, INTEGERS), run_start = begin_field(s, TAG_1);
    uint8_t *out = buffer_reserve(s, &s->kept, size);
    if (!out) return;
    out = write_many(out, pad, pad_size, lead);
    memcpy(out, good.at, span_size(good));
    out += span_size(good);
    if (f->has_final_eos) *out++ = (uint8_t)f->rule.eos;
    write_many(out, pad, pad_size, trail);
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
}

static void log_padding(scanner *s, const feature *f) {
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

/* Whether a mask or a label holds its own blank, in its shortest form, wherever `f` has padding. */
static bool is_blank_under(const scanner *s, const feature *beside, const feature *f) {
    if (beside->serial != s->serial || beside->length != f->length) return false;
    bool is_odd = false;
    list own = open_value(beside, &is_odd);
    uint8_t blank[MAX_VARINT_BYTES];
    size_t size = (size_t)(write_varint(blank, (uint64_t)beside->rule.pad) - blank);
    size_t lead = (size_t)f->layout.lead * size, trail = (size_t)(f->layout.trail_end - f->layout.trail_start) * size;
    if (own.tagged || beside->in_lists || lead + trail >= span_size(own.values)) return false;
    const uint8_t *last = own.values.end - trail;
    if (last[-1] >= 0x80) return false;
    /* A run repeats its first value if it equals itself, shifted by one value. */
    if (lead && (memcmp(own.values.at, blank, size) || memcmp(own.values.at, own.values.at + size, lead - size))) {
        return false;
    }
    return !trail || (!memcmp(last, blank, size) && !memcmp(last, last + size, trail - size));
}

/* Whether nothing but the padding's own ids need change. */
static bool stays_in_place(const scanner *s, const feature *f) {
    if (s->options.mend == MEND_STRIP || f->has_final_eos) return false;
    for (size_t i = 0; i < s->ruled_count; i++) {
        const feature *beside = s->features[i];
        if (beside->partner == f && beside->rule.pad != -1 && !is_blank_under(s, beside, f)) return false;
    }
    return true;
}

/* Padding around good ids in their shortest form. */
static bool is_usual_leak(const scanner *s, const feature *f) {
    span good = f->between_runs;
    if (!f->rule.may_mend || !good.at || span_empty(good)) return false;
    if (f->rule.pad < 0 && s->options.mend != MEND_STRIP) return false;
    int64_t padding_start = f->layout.lead ? 0 : f->layout.trail_start;
    bool is_free = f->rule.may_mend == MEND_FREELY && padding_start >= f->rule.kept_still;
    if (!is_free && !stays_in_place(s, f)) return false;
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
        can_mend = !has_bad_ids(s, s->present[i]) || is_usual_leak(s, s->present[i]);
    }
    if (can_mend) {
        put_mended_record(s, (span){record.at + HEADER_BYTES, record.end - FOOTER_BYTES});
        for (size_t i = 0; i < s->ruled_count; i++) {
            if (has_bad_ids(s, s->features[i])) log_padding(s, s->features[i]);
        }
        return;
    }
    int64_t row[5] = {s->record, s->offset, (int64_t)errors, (int64_t)s->kept.size, (int64_t)span_size(record)};
    if (errors) buffer_append(s, &s->left, row, sizeof row);
    put_span(s, record);
}
