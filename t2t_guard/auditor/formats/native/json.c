#include "json.h"

enum { WORD = 8, MARK_DIGITS = 18, LONG_DIGITS = 18 };
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* Each `past_` function returns the end of what lies at `at`, which is before `end`; NULL if it is something else. */

HOT const uint8_t *past_integer(const uint8_t *at, const uint8_t *end, int32_t *value) {
    bool is_negative = false;
    if (!LIKELY(*at != '-')) is_negative = true, at++;
    uint64_t word = 0;
    if (LIKELY(end - at >= WORD)) word = load64(at);
    else memcpy(&word, at, (size_t)(end - at));
    word ^= EACH_BYTE('0');
    uint64_t others = ((word + EACH_BYTE(0x76)) | word) & EACH_BYTE(0x80); /* The first of them is exact. */
    unsigned count = LIKELY(others) ? lowest_bit(others) / 8 : WORD;
    if (!count || (!(word & 0xff) & (count > 1)) || at + count == end) return NULL;
    /* Neighbouring digits are joined, then pairs, then fours. */
    word <<= 8 * (WORD - count);
    word = (word * (10 << 8 | 1)) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
    word = (word * (100 << 16 | 1)) >> 16 & UINT64_C(0x0000ffff0000ffff);
    int32_t magnitude = (int32_t)((word * (UINT64_C(10000) << 32 | 1)) >> 32);
    *value = is_negative ? -magnitude : magnitude;
    return at + count; /* Not the end. */
}

/* The list becomes row `row`. */
static const uint8_t *past_list(const uint8_t *at, const uint8_t *end, integer_rows rows, size_t row) {
    int32_t *next = rows.values + rows.offsets[row];
    if (*at++ != '[' || at == end) return NULL;
    for (bool more = *at != ']'; more;) {
        if (!(at = past_integer(at, end, next++))) return NULL;
        more = *at == ',';
        if (!LIKELY(more)) break;
        if (end - ++at < 2) return NULL;
        if (*at == ' ') at++;
    }
    rows.offsets[row + 1] = next - rows.values;
    return *at == ']' ? at + 1 : NULL;
}

HOT bool is_among(uint8_t byte, const char *bytes) { return byte && strchr(bytes, byte); }

static const uint8_t *past_string(const uint8_t *at, const uint8_t *end) {
    const uint8_t *start = at;
    uint8_t all_bits = 0;
    if (*at++ != '"') return NULL;
    for (; at < end && *at != '"'; at++) {
        all_bits |= *at;
        if (*at < ' ') return NULL;
        if (*at != '\\') continue;
        if (++at == end || !is_among(*at, "\"\\/bfnrtu")) return NULL;
        for (int digits = *at == 'u' ? 4 : 0; digits; digits--) {
            if (++at == end || !is_among(*at, "0123456789abcdefABCDEF")) return NULL;
        }
    }
    return at < end && (all_bits < 0x80 || is_utf8((span){start, at})) ? at + 1 : NULL;
}

/* One or more. `at` may be the end. */
static const uint8_t *past_digits(const uint8_t *at, const uint8_t *end) {
    const uint8_t *start = at;
    while (at < end && *at >= '0' && *at <= '9') at++;
    return at > start && at < end ? at : NULL;
}

static const uint8_t *past_long_integer(const uint8_t *at, const uint8_t *end, int64_t *value) {
    const uint8_t *first = at + (*at == '-'), *past = past_digits(first, end);
    if (!past || past - first > LONG_DIGITS || (*first == '0' && past - first > 1)) return NULL;
    int64_t magnitude = 0;
    while (first < past) magnitude = 10 * magnitude + (*first++ - '0');
    *value = *at == '-' ? -magnitude : magnitude;
    return past;
}

/* It has a fraction or an exponent. */
static const uint8_t *past_float(const uint8_t *at, const uint8_t *end) {
    const uint8_t *first = at + (*at == '-'), *whole = at = past_digits(first, end);
    if (!at || (*first == '0' && at - first > 1)) return NULL;
    if (*at == '.' && !(at = past_digits(at + 1, end))) return NULL;
    if (*at == 'e' || *at == 'E') at = past_digits(at + 1 + (end - at > 1 && is_among(at[1], "+-")), end);
    return at == whole ? NULL : at;
}

HOT const uint8_t *past_bytes(const uint8_t *at, const uint8_t *end, const void *bytes, size_t size) {
    return (size_t)(end - at) >= size && !memcmp(at, bytes, size) ? at + size : NULL;
}

static const uint8_t *past_value(const uint8_t *at, const uint8_t *end, const line_field *f, size_t row) {
    if (!at || f->kind == NO_VALUE) return at;
    if (at == end) return NULL;
    if (f->kind == A_LIST) return past_list(at, end, f->rows, row);
    if (f->kind == A_STRING) return past_string(at, end);
    if (f->kind == A_FLOAT) return past_float(at, end);
    if (f->kind == A_BOOLEAN) return *at == 't' ? past_bytes(at, end, "true", 4) : past_bytes(at, end, "false", 5);
    return past_long_integer(at, end, &f->rows.offsets[row]);
}

static const uint8_t *past_line(const uint8_t *at, const uint8_t *end, const line_field *fields, size_t count,
                                size_t row) {
    for (const line_field *f = fields; at && f < fields + count; f++) {
        at = past_value(past_bytes(at, end, f->before.at, span_size(f->before)), end, f, row);
        for (const uint8_t *next; at && !span_empty(f->again);) {
            if (!(next = past_bytes(at, end, f->again.at, span_size(f->again)))) break;
            f = fields + f->first;
            at = past_value(next, end, f, row);
        }
    }
    return at;
}

size_t split_lookalikes(span text, const line_field *fields, size_t count, int64_t *edges, size_t most) {
    size_t lines = 0;
    for (size_t i = 0; i < count; i++) {
        if (fields[i].kind == A_LIST) fields[i].rows.offsets[0] = 0;
    }
    edges[0] = 0;
    for (const uint8_t *at = text.at; at < text.end; edges[++lines] = at - text.at) {
        if (lines == most) return 0;
        if (!(at = past_line(at, text.end, fields, count, lines))) return 0;
    }
    return lines;
}

lifted lift_lists(span text, uint64_t first_mark, uint8_t *rest, integer_rows lists) {
    const uint8_t *copied = text.at;
    uint8_t *out = rest;
    size_t count = 0;
    lists.offsets[0] = 0;
    for (const uint8_t *at = text.at; (at = memchr(at, '[', (size_t)(text.end - at))) != NULL;) {
        const uint8_t *past = past_list(at++, text.end, lists, count);
        if (!past || past - at <= MIN_LIST_BYTES) continue;
        out = (uint8_t *)memcpy(out, copied, (size_t)(at - copied)) + (at - copied);
        uint64_t mark = first_mark + count++;
        for (size_t i = MARK_DIGITS; i--; mark /= 10) out[i] = (uint8_t)('0' + mark % 10);
        out += MARK_DIGITS;
        copied = at = past - 1;
    }
    memcpy(out, copied, (size_t)(text.end - copied));
    return (lifted){(size_t)(out - rest + (text.end - copied)), count};
}
