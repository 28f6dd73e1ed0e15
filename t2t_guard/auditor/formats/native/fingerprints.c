#include "fingerprints.h"

HOT void add_feature(fingerprint *p, const search *q, size_t feature, hasher h) {
    if (!feature) p->first_feature = h.sums[0];
    p->hash[0] += h.sums[0];
    p->hash[1] += h.sums[1];
    if (feature < q->with_content) p->content += h.changes;
}

HOT uint64_t bit_at(uint64_t place) { return UINT64_C(1) << (place & 63); }
HOT uint64_t bits_of(uint64_t hash) { return bit_at(hash >> 34) | bit_at(hash >> 28) | bit_at(hash >> 22); }
HOT size_t hash_place(size_t key_words, uint64_t hash) { return 8 * key_words + key_place(2 * key_words, hash); }
HOT bool has_bits(const uint8_t *word, uint64_t bits) { return (load64(word) & bits) == bits; }

static bool holds_hash(const sieve *s, uint64_t hash) {
    uint64_t again = hash * GOLDEN;
    return !s->words || (has_bits(s->words + hash_place(s->key_words, hash), bits_of(hash)) &&
                         has_bits(s->words + hash_place(s->key_words, again), bits_of(again)));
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

void fill_sieve(uint8_t *words, size_t all, size_t done, span fingerprints) {
    enum { AHEAD = 64, PROBES = 5 }; /* A word is asked for, and gets its bits so many probes later. */
    size_t count = span_size(fingerprints) / sizeof(fingerprint), key_words = key_words_for(all), next = 0;
    uint64_t places[AHEAD] = {0}, bits[AHEAD] = {0};
    for (size_t i = 0; i < count; i++) {
        fingerprint p;
        memcpy(&p, fingerprints.at + i * sizeof p, sizeof p);
        *words = !(done + i) || *words == (p.key & KIND_BITS) ? p.key & KIND_BITS : NO_KEY;
        uint64_t probes[PROBES] = {p.key, p.first_feature, p.first_feature * GOLDEN, p.hash[0], p.hash[0] * GOLDEN};
        for (int h = 0; h < PROBES; h++, next = (next + 1) % AHEAD) {
            set_bits(words + places[next], bits[next]);
            places[next] = h ? hash_place(key_words, probes[h]) : key_place(key_words, p.key);
            bits[next] = bits_of(probes[h]);
            PREFETCH(words + places[next]);
        }
    }
    for (next = 0; next < AHEAD; next++) set_bits(words + places[next], bits[next]);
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

HOT void add_ids(hasher *h, const uint8_t *values, size_t count, int width, bool is_signed) {
    hasher own = *h;
    for (size_t i = 0; i < count; i++) add_id(&own, value_at(values, (int64_t)i, width, is_signed));
    *h = own;
}

void hash_portable(hasher *h, const uint8_t *values, size_t count, int width, bool is_signed) {
    FOR_TYPE(width, is_signed, add_ids, h, values, count);
}

/* In two passes, since the rows that stream past keep the sieve out of the cache. */
HOT void sift(sieve s, const uint8_t *values, const int64_t *offsets, size_t rows, int width, uint64_t *held) {
    uint64_t keys[SIFTED_ROWS];
    for (size_t row = 0; row < rows; row++) {
        size_t size = (size_t)((offsets[row + 1] - offsets[row]) * width);
        keys[row] = key_of(values + (offsets[row] - offsets[0]) * width, size, width);
        PREFETCH(s.words + key_place(s.key_words, keys[row]));
    }
    for (size_t row = 0; row < rows; row++) {
        if (!LIKELY(!holds_key(s, keys[row]))) held[row / 64] |= bit_at(row);
    }
}

void sift_portable(sieve s, const uint8_t *values, const int64_t *offsets, size_t rows, int width, uint64_t *held) {
    if (width == 2) sift(s, values, offsets, rows, 2, held);
    else if (width == 4) sift(s, values, offsets, rows, 4, held);
    else sift(s, values, offsets, rows, width, held);
}

HOT const uint8_t *row_of(const id_rows *c, size_t row) {
    return c->values + (c->offsets[row] - c->offsets[0]) * c->width;
}

/* Goes through the rows that their keys do not rule out. */
typedef struct {
    size_t group;
    uint64_t left, held[SIFTED_ROWS / 64];
} suspects;

HOT bool next_suspect(const search *q, const id_rows *c, size_t rows, suspects *all, size_t *row) {
    for (; !all->left; all->group++) {
        size_t start = 64 * all->group, rest = rows - start;
        if (start >= rows) return false;
        if (!compares_keys(q->sieve, c->width)) {
            all->left = rest < 64 ? bit_at(rest) - 1 : UINT64_MAX;
            continue;
        }
        if (start % SIFTED_ROWS == 0) {
            memset(all->held, 0, sizeof all->held);
            rest = rest < SIFTED_ROWS ? rest : SIFTED_ROWS;
            q->kernel->sift(q->sieve, row_of(c, start), c->offsets + start, rest, c->width, all->held);
        }
        all->left = all->held[start % SIFTED_ROWS / 64];
    }
    *row = 64 * (all->group - 1) + lowest_bit(all->left);
    all->left &= all->left - 1;
    return true;
}

HOT size_t ids_in(const id_rows *c, size_t row) { return (size_t)(c->offsets[row + 1] - c->offsets[row]); }

HOT hasher hash_row(const search *q, const id_rows *columns, size_t feature, size_t row) {
    const id_rows *c = &columns[feature];
    hasher h = hasher_of(feature);
    q->kernel->hash(&h, row_of(c, row), ids_in(c, row), c->width, c->is_signed);
    return h;
}

bool may_hold_copy(const search *q, const id_rows *first, size_t rows) {
    suspects all = {0};
    for (size_t row; next_suspect(q, first, rows, &all, &row);) {
        if (holds_hash(&q->sieve, hash_row(q, first, 0, row).sums[0])) return true;
    }
    return false;
}

/* Says whether it is kept. */
HOT bool take_row(const search *q, const id_rows *columns, size_t row, fingerprint *p) {
    for (size_t i = 0; i < q->count; i++) {
        add_feature(p, q, i, hash_row(q, columns, i, row));
        if (!i && !holds_hash(&q->sieve, p->first_feature)) return false;
    }
    p->key = key_with_kind(row_of(columns, row), ids_in(columns, row) * (size_t)columns->width, columns->width);
    return finish(p, q);
}

size_t search_columns(const search *q, const id_rows *columns, size_t rows, uint64_t first, fingerprint *found) {
    size_t count = 0;
    suspects all = {0};
    for (size_t row; next_suspect(q, columns, rows, &all, &row);) {
        found[count] = (fingerprint){.record = first + row};
        count += take_row(q, columns, row, &found[count]);
    }
    return count;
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
            bool is_run = l.kind == INTEGERS && !l.width && !l.tagged && !span_empty(l.values);
            if (is_run && s->options.kernel->hash_varints) s->options.kernel->hash_varints(&h, &l.values);
            for (int64_t id; l.kind == INTEGERS && next_id(&l, &id);) add_id(&h, id);
        }
        add_feature(&p, q, i, h);
        if (!i && !holds_hash(&q->sieve, p.first_feature)) return;
    }
    if (finish(&p, q)) buffer_append(s, &s->found, &p, sizeof p);
}
