#include "fingerprints.h"

#define MIXER_1 UINT64_C(0xbf58476d1ce4e5b9)
#define MIXER_2 UINT64_C(0x94d049bb133111eb)
#define STEP UINT64_C(0xd6e8feb86659fd93)
enum { KEYS_AHEAD = 64 }; /* The rows that stream past keep the sieve out of the cache. */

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
    h->sums[0] += mixed((uint64_t)id * GOLDEN + (h->place += STEP), MIXER_1);
    h->sums[1] += h->sums[0];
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
HOT size_t hash_place(size_t key_words, uint64_t hash) { return 8 * key_words + key_place(2 * key_words, hash); }
HOT bool has_bits(const uint8_t *word, uint64_t bits) { return (load64(word) & bits) == bits; }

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
    size_t words = 4096;
    while (2 * words < fingerprints) words *= 2;
    return words;
}

size_t sieve_bytes(size_t fingerprints) { return 8 * (1 + 3 * key_words_for(fingerprints)); }

void fill_sieve(uint8_t *words, span fingerprints) {
    size_t count = span_size(fingerprints) / sizeof(fingerprint), key_words = key_words_for(count);
    for (size_t i = 0; i < count; i++) {
        fingerprint p;
        memcpy(&p, fingerprints.at + i * sizeof p, sizeof p);
        *words = !i || *words == (p.key & KIND_BITS) ? p.key & KIND_BITS : NO_KEY;
        set_bits(words + key_place(key_words, p.key), key_bits(p.key));
        uint64_t hashes[] = {p.first_feature, p.first_feature * GOLDEN, p.hash[0], p.hash[0] * GOLDEN};
        for (int h = 0; h < 4; h++) set_bits(words + hash_place(key_words, hashes[h]), hash_bits(hashes[h]));
    }
}

bool open_sieve(sieve *s, span words) {
    *s = (sieve){words.at, span_size(words) / 24};
    return s->key_words && !(s->key_words & (s->key_words - 1)) && span_size(words) == 8 + 24 * s->key_words;
}

static uint64_t key_with_kind(const uint8_t *at, size_t size, int kind) {
    return (key_of(at, size, kind) & ~(uint64_t)KIND_BITS) | (uint64_t)kind;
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

/* Apart, so that the loop below keeps its registers. */
NOT_INLINE static bool holds_row(const sieve *s, const uint8_t *at, const int64_t *offsets, int width, bool is_signed) {
    const column type = {.width = width, .is_signed = is_signed};
    return holds_hash(s, FOR_TYPE_OF(&type, hash_row, 0, at, offsets).sums[0]);
}

/* The first row from `row` on whose first feature passes the sieve; else `rows`. */
HOT size_t next_row(const sieve *s, const uint8_t *values, const int64_t *offsets, size_t row, size_t rows, int width,
                    bool is_signed) {
    const sieve own = *s;
    const bool has_keys = compares_keys(own, width);
    const int64_t first = offsets[0];
    for (size_t start = row; own.words && row < rows; start = row) {
        uint64_t keys[KEYS_AHEAD];
        size_t stop = rows - start < KEYS_AHEAD ? rows : start + KEYS_AHEAD;
        for (size_t i = start; i < stop; i++) {
            size_t size = (size_t)((offsets[i + 1] - offsets[i]) * width);
            keys[i - start] = key_of(values + (offsets[i] - first) * width, size, width);
            PREFETCH(own.words + key_place(own.key_words, keys[i - start]));
        }
        for (; row < stop; row++) {
            if (LIKELY(has_keys && !holds_key(own, keys[row - start]))) continue;
            if (holds_row(s, values + (offsets[row] - first) * width, offsets + row, width, is_signed)) return row;
        }
    }
    return row;
}

bool may_hold_copy(const search *q, const column *c, const uint8_t *values, const int64_t *offsets, size_t rows) {
    return FOR_TYPE_OF(c, next_row, &q->sieve, values, offsets, 0, rows) < rows;
}

static const uint8_t *row_of(const column *c, size_t row) { return c->from.memory.at + c->offsets[row] * c->width; }

size_t search_columns(const search *q, const column *columns, size_t rows, uint64_t first, fingerprint *found) {
    size_t count = 0;
    for (size_t row = 0;; row++) {
        row = FOR_TYPE_OF(columns, next_row, &q->sieve, row_of(columns, 0), columns->offsets, row, rows);
        if (row == rows) return count;
        size_t size = (size_t)(row_of(columns, row + 1) - row_of(columns, row));
        fingerprint p = {.key = key_with_kind(row_of(columns, row), size, columns->width), .record = first + row};
        for (size_t i = 0; i < q->count; i++) {
            const column *c = &columns[i];
            add_feature(&p, q, i, FOR_TYPE_OF(c, hash_row, i, row_of(c, row), c->offsets + row));
        }
        if (finish(&p, q)) found[count++] = p;
    }
}

/* Examples */

void scanner_search(scanner *s, const search *q) {
    for (size_t i = 0; i < 2 * q->count; i++) {
        if (!(s->sought[i] = scanner_feature(s, q->names[i / 2], i % 2))) s->out_of_memory = true;
    }
    s->search = s->out_of_memory ? NULL : q;
}

/* Such a writer spells equal ids in other bytes. */
static bool pads_varints(span run) {
    for (size_t i = 1; i < span_size(run) && i < 256; i++) {
        if (!run.at[i] && run.at[i - 1] >= 0x80) return true;
    }
    return false;
}

/* It has none unless its ids lie in one run. The first record of a scan tells how the writer spells them. */
static uint64_t record_key(scanner *s, bool is_first) {
    feature *f = s->sought[0];
    bool ignored;
    list l = f->serial == s->serial ? open_value(f, &ignored) : (list){.kind = NO_KIND};
    bool is_run = l.kind == INTEGERS && (!l.packing || (next_step(&l) && l.width && span_empty(l.steps)));
    if (is_first) {
        s->pads_varints = is_run && !l.packing && !l.tagged && pads_varints(l.values);
        bool has_keys = !s->pads_varints && !f->packing.form && compares_keys(s->search->sieve, KEY_OF_VARINTS);
        f->keys = has_keys ? s->search->sieve : (sieve){NULL, 0};
    }
    if (!is_run || (l.tagged && !span_empty(l.values)) || s->pads_varints) return NO_KEY;
    return key_with_kind(l.values.at, span_size(l.values), l.packing ? l.width : KEY_OF_VARINTS);
}

void search_closely(scanner *s, bool is_first) {
    const search *q = s->search;
    fingerprint p = {.key = record_key(s, is_first), .record = (uint64_t)s->record};
    if (p.key != NO_KEY && compares_keys(q->sieve, p.key & KIND_BITS) && !holds_key(q->sieve, p.key)) return;
    for (size_t i = 0; i < q->count; i++) {
        hasher h = hasher_of(i);
        for (feature **f = s->sought + 2 * i; f < s->sought + 2 * i + 2; f++) {
            bool ignored;
            list l = (*f)->serial == s->serial ? open_value(*f, &ignored) : (list){.kind = NO_KIND};
            for (int64_t id; l.kind == INTEGERS && next_id(&l, &id);) add_id(&h, id);
        }
        add_feature(&p, q, i, h);
        if (!i && !holds_hash(&q->sieve, p.first_feature)) return;
    }
    if (finish(&p, q)) buffer_append(s, &s->found, &p, sizeof p);
}
