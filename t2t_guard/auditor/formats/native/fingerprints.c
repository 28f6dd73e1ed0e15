#include "fingerprints.h"

#include "example.h"

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)
#define MIXER_1 UINT64_C(0xbf58476d1ce4e5b9)
#define MIXER_2 UINT64_C(0x94d049bb133111eb)
#define STEP UINT64_C(0xd6e8feb86659fd93)
enum { LONG_ROW = 96 };

HOT uint64_t mixed(uint64_t x, uint64_t mixer) {
    x = (x ^ x >> 32) * mixer;
    return x ^ x >> 29;
}

/* One feature's ids so far. */
typedef struct {
    uint64_t place, sums[2], changes;
    int64_t last;
} hasher;

HOT hasher hasher_of(size_t feature) { return (hasher){((uint64_t)feature << 40) * STEP, {0, 0}, 0, 0}; }

HOT void add_id(hasher *h, int64_t id) {
    uint64_t x = mixed((uint64_t)id * GOLDEN + (h->place += STEP), MIXER_1), y = x * MIXER_2;
    h->sums[0] += x;
    h->sums[1] += y ^ y >> 32;
    h->changes += id != h->last;
    h->last = id;
}

HOT void add_feature(fingerprint *p, const search *q, size_t feature, hasher h) {
    if (!feature) p->first_feature = h.sums[0];
    p->hash[0] += h.sums[0];
    p->hash[1] += h.sums[1];
    if (feature < q->with_content) p->content += h.changes;
}

HOT uint64_t key_bits(uint64_t key) { return UINT64_C(1) << (key >> 34 & 63) | UINT64_C(1) << (key >> 28 & 63); }
HOT uint64_t hash_bits(uint64_t hash) { return key_bits(hash) | UINT64_C(1) << (hash >> 22 & 63); }
HOT size_t key_place(size_t key_words, uint64_t key) { return 8 * (1 + (key >> 40 & (key_words - 1))); }
HOT size_t hash_place(size_t key_words, uint64_t hash) { return 8 * key_words + key_place(2 * key_words, hash); }
HOT bool has_bits(const uint8_t *word, uint64_t bits) { return (load64(word) & bits) == bits; }

HOT bool compares_keys(const sieve *s, key_kind kind) { return s->words && load64(s->words) == kind; }
HOT bool holds_key(sieve s, uint64_t key) { return has_bits(s.words + key_place(s.key_words, key), key_bits(key)); }

static bool holds_hash(const sieve *s, uint64_t hash) {
    uint64_t again = hash * GOLDEN;
    return !s->words || (has_bits(s->words + hash_place(s->key_words, hash), hash_bits(hash)) &&
                         has_bits(s->words + hash_place(s->key_words, again), hash_bits(again)));
}

static void set_bits(uint8_t *word, uint64_t bits) {
    bits |= load64(word);
    memcpy(word, &bits, sizeof bits);
}

static size_t key_words_for(size_t fingerprints) {
    size_t words = 64;
    while (2 * words < fingerprints) words *= 2;
    return words;
}

size_t sieve_bytes(size_t fingerprints) { return 8 * (1 + 3 * key_words_for(fingerprints)); }

void fill_sieve(uint8_t *words, span fingerprints) {
    size_t count = span_size(fingerprints) / sizeof(fingerprint), key_words = key_words_for(count);
    for (size_t i = 0; i < count; i++) {
        fingerprint p;
        memcpy(&p, fingerprints.at + i * sizeof p, sizeof p);
        *words = !i || *words == (p.key & 3) ? p.key & 3 : NO_KEY;
        set_bits(words + key_place(key_words, p.key), key_bits(p.key));
        uint64_t hashes[] = {p.first_feature, p.first_feature * GOLDEN, p.hash[0], p.hash[0] * GOLDEN};
        for (int h = 0; h < 4; h++) set_bits(words + hash_place(key_words, hashes[h]), hash_bits(hashes[h]));
    }
}

bool open_sieve(sieve *s, span words) {
    *s = (sieve){words.at, span_size(words) / 24};
    return s->key_words && !(s->key_words & (s->key_words - 1)) && span_size(words) == 8 + 24 * s->key_words;
}

HOT uint64_t glance(uint64_t key, const uint8_t *at, int width, bool is_signed) {
    return (key << 29 | key >> 35) + (uint64_t)value_at(at, 0, width, is_signed) * GOLDEN;
}

/* Padding may fill most of a row, and a shared prompt its start, so a long one gets a glance at every scale. */
HOT uint64_t key_of(const uint8_t *values, size_t count, size_t stride, int width, bool is_signed) {
    uint64_t key = count;
    if (!LIKELY(count)) return 0;
    for (size_t eighths = 1; eighths < 8; eighths += 2) {
        key = glance(key, values + (count * eighths >> 3) * stride, width, is_signed);
    }
    if (count >= LONG_ROW) {
        for (size_t i = 4; i < count; i += i / 4 + (size_t)width / stride) {
            key = glance(key, values + i * stride, width, is_signed);
        }
    }
    return key * MIXER_1 & ~UINT64_C(3);
}

/* Says whether it is kept. */
static bool finish(fingerprint *p, const search *q) {
    p->hash[0] = mixed(p->hash[0], MIXER_2);
    p->hash[1] = mixed(p->hash[1], MIXER_1);
    return p->content >= q->least_content && holds_hash(&q->sieve, p->hash[0]);
}

/* Columns */

#define FOR_TYPE_OF(c, function, ...)                                                \
    ((c)->width == 2 && !(c)->is_signed  ? function(__VA_ARGS__, 2, false)           \
     : (c)->width == 4 && (c)->is_signed ? function(__VA_ARGS__, 4, true)            \
     : (c)->width == 8                   ? function(__VA_ARGS__, 8, true)            \
                                         : function(__VA_ARGS__, (c)->width, (c)->is_signed))

HOT hasher hash_row(size_t feature, const uint8_t *values, const int64_t *offsets, int width, bool is_signed) {
    hasher h = hasher_of(feature);
    for (int64_t i = 0, count = offsets[1] - offsets[0]; i < count; i++) {
        add_id(&h, value_at(values, i, width, is_signed));
    }
    return h;
}

HOT uint64_t row_key(const uint8_t *values, const int64_t *offsets, int width, bool is_signed) {
    return key_of(values, (size_t)(offsets[1] - offsets[0]), (size_t)width, width, is_signed) | KEY_OF_INTEGERS;
}

/* The first row from `row` on whose first feature passes the sieve; else `rows`. */
HOT size_t next_row(const sieve *s, const uint8_t *values, const int64_t *offsets, size_t row, size_t rows, int width,
                    bool is_signed) {
    const bool has_keys = compares_keys(s, KEY_OF_INTEGERS);
    const sieve own = *s;
    for (const int64_t first = offsets[0]; own.words && row < rows; row++) {
        const uint8_t *at = values + (offsets[row] - first) * width;
        if (LIKELY(has_keys && !holds_key(own, row_key(at, offsets + row, width, is_signed)))) continue;
        if (holds_hash(s, hash_row(0, at, offsets + row, width, is_signed).sums[0])) break;
    }
    return row;
}

bool may_hold_copy(const search *q, const column *c, const uint8_t *values, const int64_t *offsets, size_t rows) {
    const span name = q->names[0];
    if (c->feature->name_size != span_size(name) || memcmp(c->feature->name, name.at, span_size(name))) return false;
    return FOR_TYPE_OF(c, next_row, &q->sieve, values, offsets, 0, rows) < rows;
}

static const uint8_t *row_of(const column *c, size_t row) { return c->from.memory.at + c->offsets[row] * c->width; }

size_t search_columns(const search *q, const column *columns, size_t rows, uint64_t first, fingerprint *found) {
    size_t count = 0;
    for (size_t row = 0;; row++) {
        row = FOR_TYPE_OF(columns, next_row, &q->sieve, row_of(columns, 0), columns->offsets, row, rows);
        if (row == rows) return count;
        fingerprint p = {FOR_TYPE_OF(columns, row_key, row_of(columns, row), columns->offsets + row), 0, {0, 0}, 0, 0};
        for (size_t i = 0; i < q->count; i++) {
            const column *c = &columns[i];
            add_feature(&p, q, i, FOR_TYPE_OF(c, hash_row, i, row_of(c, row), c->offsets + row));
        }
        p.record = first + row;
        if (finish(&p, q)) found[count++] = p;
    }
}

/* Examples */

HOT bool is_name(const uint8_t *at, size_t size, span name) {
    if (size != span_size(name)) return false;
    if (size < 4 || size > 16) return !memcmp(at, name.at, size);
    if (size < 8) return load32(at) == load32(name.at) && load32(at + size - 4) == load32(name.end - 4);
    return load64(at) == load64(name.at) && load64(at + size - 8) == load64(name.end - 8);
}

/* Moves to the body of a delimited field, and gives its end; else NULL. A record's footer is read, but not used. */
HOT const uint8_t *enter(const uint8_t **at, uint8_t tag, const uint8_t *end) {
    const uint8_t *field = *at;
    size_t second = field[1] >> 7, length = (field[1] & 0x7fu) | (((size_t)field[2] << 7) & (0 - second));
    if (LIKELY(length < 1 << 14)) {
        *at = field + 2 + second;
        return field[0] == tag && (ptrdiff_t)length <= end - *at ? *at + length : NULL;
    }
    span rest = {field, end}, body;
    bool ignored;
    if (!take_field(&rest, tag, &body, &ignored)) return NULL;
    *at = body.at;
    return body.end;
}

/* In a record that is spelled as protobuf spells it. Else it starts at NULL. */
HOT span feature_of(span payload, span name) {
    const span none = {NULL, NULL};
    const uint8_t *at = payload.at, *end = payload.end, *entry_end, *name_end;
    if (enter(&at, TAG_1, end) != end) return none;
    for (;; at = entry_end) {
        if (!(entry_end = enter(&at, TAG_1, end)) || !(name_end = enter(&at, TAG_1, entry_end))) return none;
        if (is_name(at, (size_t)(name_end - at), name)) break;
    }
    at = name_end;
    return enter(&at, TAG_2, entry_end) == entry_end ? (span){at, entry_end} : none;
}

/* Likewise. */
HOT span varints_of(span feature) {
    bool is_run = feature.at && enter(&feature.at, INTEGERS, feature.end) == feature.end &&
                  (span_empty(feature) || enter(&feature.at, TAG_1, feature.end) == feature.end);
    return is_run ? feature : (span){NULL, NULL};
}

static uint64_t packed_key(span feature, const packing *p) {
    bool ignored;
    list l = unpack(open_feature(feature, &ignored), p);
    if (l.kind != INTEGERS || !next_step(&l) || !l.width || !span_empty(l.steps)) return NO_KEY;
    return row_key(l.values.at, (int64_t[]){0, (int64_t)span_size(l.values) / l.width}, l.width, p->is_signed);
}

HOT uint64_t varints_key(span run) {
    if (!run.at) return NO_KEY;
    return (span_size(run) >= 4 ? key_of(run.at, span_size(run) - 3, 1, 4, false) : 0) | KEY_OF_VARINTS;
}

/* Such a writer spells equal ids in other bytes. Its first record shows it. */
static bool pads_varints(span run) {
    for (size_t i = 1; i < span_size(run) && i < 256; i++) {
        if (!run.at[i] && run.at[i - 1] >= 0x80) return true;
    }
    return false;
}

static bool hash_example(const search *q, span payload, fingerprint *p) {
    list lists[MAX_COMPARED];
    for (size_t i = 0; i < q->count; i++) lists[i].kind = NO_KIND;
    bool ignored;
    for (uint64_t tag; !span_empty(payload);) {
        span map = {NULL, NULL}, name, value;
        if (!take_varint(&payload, &tag) || skip_value(&payload, tag, &map, &ignored) != BODY_WHOLE) return false;
        while ((tag == TAG_1 || tag == TAG_2) && !span_empty(map)) {
            if (!take_entry(&map, &name, &value, &ignored, &ignored)) return false;
            for (size_t i = 0; i < q->count; i++) {
                if (!is_name(name.at, span_size(name), q->names[i])) continue;
                lists[i] = tag == TAG_1 ? open_feature(value, &ignored) : open_feature_list(value, &ignored);
                if (tag == TAG_1 && q->packings[i].form) lists[i] = unpack(lists[i], &q->packings[i]);
            }
        }
    }
    for (size_t i = 0; i < q->count; i++) {
        if (lists[i].kind != INTEGERS) continue;
        hasher h = hasher_of(i);
        for (int64_t id; next_id(&lists[i], &id);) add_id(&h, id);
        add_feature(p, q, i, h);
        if (!i && !holds_hash(&q->sieve, p->first_feature)) return false;
    }
    return finish(p, q);
}

size_t search_records(const search *q, span records, uint64_t first, fingerprint *found, size_t most) {
    const bool is_packed = q->packings[0].form;
    const bool has_keys = compares_keys(&q->sieve, is_packed ? KEY_OF_INTEGERS : KEY_OF_VARINTS);
    const sieve own = q->sieve;
    const span name = q->names[0];
    size_t count = 0;
    bool is_padded = false;
    for (uint64_t record = first; span_size(records) >= HEADER_BYTES + FOOTER_BYTES; record++) {
        uint64_t length = load64(records.at);
        if (length > span_size(records) - HEADER_BYTES - FOOTER_BYTES) break;
        span payload = {records.at + HEADER_BYTES, records.at + HEADER_BYTES + length};
        records.at = payload.end + FOOTER_BYTES;
        span feature = feature_of(payload, name), run = varints_of(feature);
        if (!LIKELY(record != first)) is_padded = pads_varints(run);
        uint64_t key = is_packed ? packed_key(feature, &q->packings[0]) : is_padded ? NO_KEY : varints_key(run);
        if (LIKELY(has_keys && key != NO_KEY && !holds_key(own, key))) continue;
        if (count == most) break;
        found[count] = (fingerprint){key, 0, {0, 0}, record, 0};
        count += hash_example(q, payload, &found[count]);
    }
    return count;
}
