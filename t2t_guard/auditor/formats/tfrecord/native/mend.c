/* A repair's inner loop: each checked record is copied, rewritten or set aside. */
#include "framing.h"

/* A change is four int64: what, record, and two numbers. For a mend, "what" is twice the rule's index
   plus the action, followed by the first position and the number of ids. For a drop it is minus the
   record's kinds, followed by offset and size. */
enum { FIXED_PADDING, MAPPED_TO_UNKNOWN };

static void log_change(scanner *s, int64_t what, int64_t where, int64_t how_many) {
    int64_t row[4] = {what, s->record, where, how_many};
    buffer_append(s, &s->changes, row, sizeof row);
}

HOT uint8_t *write_varint(uint8_t *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

HOT size_t varint_size(uint64_t value) {
    uint8_t bytes[MAX_VARINT_BYTES];
    return (size_t)(write_varint(bytes, value) - bytes);
}

HOT void put_varint(scanner *s, uint64_t value) {
    buffer *out = &s->kept;
    uint8_t *at = buffer_reserve(s, out, MAX_VARINT_BYTES);
    if (!at) return;
    if (LIKELY(value <= WINDOW_MAX)) { /* No branch on the length, as in next_id. */
        uint32_t id = (uint32_t)value, second = id >= 1 << 7, third = id >= 1 << 14;
        uint32_t word = (id & 0x7f) | second << 7 | (id << 1 & 0x7f00) | third << 15 | (id << 2 & 0x7f0000);
        memcpy(at, &word, sizeof word);
        out->size += 1 + second + third;
    } else {
        out->size = (size_t)(write_varint(at, value) - out->bytes);
    }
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

typedef struct {
    int64_t position, first_mapped, mapped;
} progress;

/* Writes one Feature: the values of one step, or all of them. Returns how many it wrote. */
static int64_t put_mended_list(scanner *s, const feature *f, list values, progress *done) {
    const layout *l = &f->layout;
    bool strip = s->options.mend == MEND_STRIP;
    bool move_eos = !strip && l->trail_end > 0 && l->trail_end < l->length;
    int64_t written = 0, position = done->position;
    values.steps.at = values.steps.end;
    size_t list_start = begin_field(s, INTEGERS), run_start = begin_field(s, TAG_1);
    for (int64_t id; next_id(&values, &id); position++) {
        if (is_padding(l, position)) {
            if (strip) continue;
            id = move_eos && position == l->trail_start ? EOS_ID : PAD_ID;
        } else if (move_eos && position == l->trail_end) {
            id = PAD_ID;
        } else if (is_bad_id(&f->rule, id)) {
            id = s->options.unknown_id;
            if (!done->mapped++) done->first_mapped = position;
        }
        put_varint(s, (uint64_t)id);
        written++;
    }
    done->position = position;
    end_field(s, run_start);
    end_field(s, list_start);
    return written;
}

/* The usual leak: the good ids are copied as bytes. False if any might not be in its shortest form. */
static bool put_repadded_list(scanner *s, const feature *f) {
    span good = f->between_runs;
    if (!good.at) return false;
    for (const uint8_t *zero = good.at; (zero = memchr(zero, 0, (size_t)(good.end - zero))); zero++) {
        if (zero[-1] >= 0x80) return false;
    }
    const layout *l = &f->layout;
    bool strip = s->options.mend == MEND_STRIP;
    size_t lead = strip ? 0 : (size_t)l->lead, trail = strip ? 0 : (size_t)(l->trail_end - l->trail_start);
    size_t final_eos = f->has_final_eos;
    size_t size = lead + span_size(good) + final_eos + trail;
    put_varint(s, INTEGERS);
    put_varint(s, 1 + varint_size(size) + size);
    put_varint(s, TAG_1);
    put_varint(s, size);
    uint8_t *out = buffer_reserve(s, &s->kept, size);
    if (!out) return true;
    memset(out, PAD_ID, size);
    memcpy(out + lead, good.at, span_size(good));
    if (final_eos) out[lead + span_size(good)] = EOS_ID;
    s->kept.size += size;
    return true;
}

static void put_mended_entry(scanner *s, const feature *f) {
    size_t entry_start = begin_field(s, TAG_1), name_start = begin_field(s, TAG_1);
    put_span(s, (span){f->name, f->name + f->name_size});
    end_field(s, name_start);

    bool ignored;
    progress done = {0, 0, 0};
    size_t value_start = begin_field(s, TAG_2);
    if (!f->in_lists && !put_repadded_list(s, f)) put_mended_list(s, f, open_feature(f->value, &ignored), &done);
    for (span steps = f->value, step; f->in_lists && !span_empty(steps);) {
        const uint8_t *original = steps.at;
        if (!take_field(&steps, TAG_1, &step, &ignored)) break;
        list values = open_feature(step, &ignored);
        if (span_empty(values.values)) {
            put_span(s, (span){original, steps.at});
            continue;
        }
        size_t before = s->kept.size, step_start = begin_field(s, TAG_1);
        if (put_mended_list(s, f, values, &done)) end_field(s, step_start);
        else s->kept.size = before; /* The step was all padding, and is stripped. */
    }
    end_field(s, value_start);
    end_field(s, entry_start);

    const layout *l = &f->layout;
    int64_t what = (int64_t)(f->index / 2 * 2), padding = l->lead + l->trail_end - l->trail_start;
    if (padding) log_change(s, what + FIXED_PADDING, l->lead ? 0 : l->trail_start, padding);
    if (done.mapped) log_change(s, what + MAPPED_TO_UNKNOWN, done.first_mapped, done.mapped);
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

/* Whether something other than padding and a final EOS is there to keep. */
static bool has_content(const feature *f) {
    const layout *l = &f->layout;
    if (l->length < 2) return false;
    if (l->trail_end) return l->trail_start > l->lead;
    if (l->lead != l->length - 1) return l->lead < l->length;
    bool ignored;
    list values = open_value(f, &ignored);
    int64_t last = 0;
    while (next_id(&values, &last)) continue;
    return last != EOS_ID;
}

static bool can_mend(const scanner *s) {
    unsigned mendable = s->options.unknown_id < 0 ? 1u << KIND_LEAK : (1u << ID_KINDS) - 1;
    if (s->options.mend == MEND_DROP || (s->record_kinds & ERROR_KINDS & ~mendable)) return false;
    for (size_t i = 0; i < s->present_count; i++) {
        const feature *f = s->present[i];
        if (has_bad_ids(s, f) && !(f->rule.may_mend && has_content(f))) return false;
    }
    return true;
}

void keep_mend_or_drop(scanner *s, span record) {
    unsigned errors = s->record_kinds & ERROR_KINDS;
    if (!errors) {
        put_span(s, record);
    } else if (can_mend(s)) {
        put_mended_record(s, (span){record.at + HEADER_BYTES, record.end - FOOTER_BYTES});
    } else {
        buffer_append(s, &s->dropped, record.at, span_size(record));
        log_change(s, -(int64_t)errors, s->offset, (int64_t)span_size(record));
    }
}
