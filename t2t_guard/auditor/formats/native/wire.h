/* Bounded reads of protobuf's wire format. No function here reads outside its span. */
#ifndef T2T_WIRE_H
#define T2T_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define HOT static inline __attribute__((always_inline))
#define FLATTEN __attribute__((flatten))
#define NOT_INLINE __attribute__((noinline))
#define PREFETCH(at) __builtin_prefetch(at)
#define LIKELY(x) __builtin_expect(!!(x), 1)
#else
#define HOT static __forceinline
#define FLATTEN
#define NOT_INLINE
#define PREFETCH(at) ((void)(at))
#define LIKELY(x) (x)
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The scanner needs a little-endian machine. The Python fallback runs instead."
#endif

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };
enum { TAG_VARINT_1 = 0x08, TAG_FIXED32_1 = 0x0d, TAG_1 = 0x0a, TAG_2 = 0x12, TAG_3 = 0x1a };
enum { MAX_VARINT_BYTES = 10, MAX_LENGTH_BYTES = 5 };

typedef struct {
    const uint8_t *at, *end;
} span;

HOT size_t span_size(span s) { return (size_t)(s.end - s.at); }
HOT bool span_empty(span s) { return s.at == s.end; }

HOT uint32_t load32(const uint8_t *at) {
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

HOT uint64_t load64(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

HOT int64_t value_at(const uint8_t *values, int64_t index, int width, bool is_signed) {
    if (width == 1) return is_signed ? (int8_t)values[index] : values[index];
    if (width == 8) return (int64_t)load64(values + 8 * index);
    if (width == 4) {
        uint32_t word = load32(values + 4 * index);
        return is_signed ? (int64_t)(int32_t)word : (int64_t)word;
    }
    uint16_t word;
    memcpy(&word, values + 2 * index, sizeof word);
    return is_signed ? (int16_t)word : word;
}

HOT unsigned lowest_bit(uint64_t bits) {
#if defined(__GNUC__)
    return (unsigned)__builtin_ctzll(bits);
#else
    unsigned index = 0;
    while (!(bits >> index & 1)) index++;
    return index;
#endif
}

/* TensorFlow matches tags as single bytes, so a padded tag is not the same tag. */
HOT bool take_tag(span *s, uint8_t tag) {
    if (span_empty(*s) || *s->at != tag) return false;
    s->at++;
    return true;
}

/* Bits past the 64th are dropped, as TensorFlow drops them. */
HOT bool take_varint(span *s, uint64_t *value) {
    uint64_t sum = 0;
    for (unsigned shift = 0; shift < 7 * MAX_VARINT_BYTES && !span_empty(*s); shift += 7) {
        uint8_t byte = *s->at++;
        sum |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *value = sum;
            return true;
        }
    }
    return false;
}

typedef enum { BODY_WHOLE, BODY_OVERRUNS, BODY_NO_LENGTH } body_status;

/* A length and the bytes it covers. A length that overruns gives the bytes that are there. */
HOT body_status take_body(span *s, span *body, bool *long_length) {
    const uint8_t *start = s->at;
    uint64_t length;
    if (!take_varint(s, &length)) return BODY_NO_LENGTH;
    if (s->at - start > MAX_LENGTH_BYTES) *long_length = true;
    bool fits = length <= span_size(*s);
    body->at = s->at;
    body->end = s->at = fits ? s->at + length : s->end;
    return fits ? BODY_WHOLE : BODY_OVERRUNS;
}

HOT bool take_field(span *s, uint8_t tag, span *body, bool *long_length) {
    return take_tag(s, tag) && take_body(s, body, long_length) == BODY_WHOLE;
}

HOT bool skip_bytes(span *s, size_t count) {
    if (span_size(*s) < count) return false;
    s->at += count;
    return true;
}

/* The value of a field whose tag was just read. `body` is set for a delimited one. Groups fail. */
HOT body_status skip_value(span *s, uint64_t tag, span *body, bool *long_length) {
    uint64_t ignored;
    switch (tag & 7) {
        case VARINT: return take_varint(s, &ignored) ? BODY_WHOLE : BODY_NO_LENGTH;
        case FIXED64: return skip_bytes(s, 8) ? BODY_WHOLE : BODY_NO_LENGTH;
        case DELIMITED: return take_body(s, body, long_length);
        case FIXED32: return skip_bytes(s, 4) ? BODY_WHOLE : BODY_NO_LENGTH;
        default: return BODY_NO_LENGTH;
    }
}

/* One entry of a map: exactly one key and one value. */
HOT bool take_entry(span *map, span *name, span *value, bool *value_first, bool *long_length) {
    span entry;
    if (!take_field(map, TAG_1, &entry, long_length)) return false;
    if (!span_empty(entry) && *entry.at == TAG_2) {
        *value_first = true;
        return take_field(&entry, TAG_2, value, long_length) && take_field(&entry, TAG_1, name, long_length) &&
               span_empty(entry);
    }
    return take_field(&entry, TAG_1, name, long_length) && take_field(&entry, TAG_2, value, long_length) &&
           span_empty(entry);
}

static inline bool is_utf8(span text) {
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    while (!span_empty(text)) {
        uint32_t code = *text.at++;
        if (code < 0x80) continue;
        if (code < 0xc0 || code >= 0xf8) return false;
        size_t more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : 1;
        if (span_size(text) < more) return false;
        code &= 0x3fu >> more;
        for (size_t i = 0; i < more; i++) {
            if ((*text.at & 0xc0) != 0x80) return false;
            code = code << 6 | (*text.at++ & 0x3f);
        }
        if (code < smallest[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return false;
    }
    return true;
}

#endif
