/* Searches the fuzzer's input for copies of itself, as records and as columns. It aborts when a sieve loses one. */
#include "fingerprints.h"
#include "fuzz_scanner.h"

enum { MOST = 256, COLUMNS = 2 };

static uint64_t sum_of(const fingerprint *found, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += found[i].key + found[i].hash[0] + found[i].hash[1] + found[i].content;
    return sum;
}

static search search_of(const uint8_t *settings) {
    search q = {kernel_at(0), .count = COLUMNS, .with_content = 1, .least_content = settings[1] & 1};
    for (size_t i = 0; i < COLUMNS; i++) {
        const char *name = ID_FEATURES[(settings[2] + i) % RULES];
        q.names[i] = (span){(const uint8_t *)name, (const uint8_t *)name + strlen(name)};
    }
    return q;
}

/* The caller frees it. */
static uint8_t *add_sieve(search *q, const fingerprint *found, size_t count) {
    uint8_t *words = calloc(1, sieve_bytes(count));
    const uint8_t *middle = (const uint8_t *)(found + count / 2);
    fill_sieve(words, count, 0, (span){(const uint8_t *)found, middle});
    fill_sieve(words, count, count / 2, (span){middle, (const uint8_t *)(found + count)});
    require(open_sieve(&q->sieve, (span){words, words + sieve_bytes(count)}));
    return words;
}

static scanner *searched(const search *q, const kernel *k, const uint8_t *settings, span records) {
    uint8_t *exact = memcpy(malloc(span_size(records) + !span_size(records)), records.at, span_size(records));
    scanner *s = new_scanner(k, settings);
    scanner_search(s, q);
    k->scan_records(s, exact, span_size(records), span_size(records));
    free(exact);
    return s;
}

static uint64_t check_records(search q, const uint8_t *settings, span records) {
    scanner *all = searched(&q, kernel_at(0), settings, records);
    const fingerprint *found = (const fingerprint *)all->found.bytes, none[1] = {{0}};
    size_t count = all->found.size / sizeof *found;
    uint8_t *words = add_sieve(&q, count ? found : none, count);
    for (size_t i = 0; kernel_at(i); i++) {
        scanner *s = searched(&q, kernel_at(i), settings, records);
        require(s->found.size == all->found.size && (!count || !memcmp(s->found.bytes, found, s->found.size)));
        require(digest(s) == digest(all));
        scanner_free(s);
    }
    uint64_t sum = sum_of(found, count);
    free(words);
    scanner_free(all);
    return sum;
}

/* Each of the first bytes is also a row's length. */
static uint64_t check_rows(search q, const uint8_t *settings, span input) {
    int64_t offsets[MOST + 1] = {0};
    id_rows columns[COLUMNS];
    size_t rows = 0, widest = (size_t)1 << (settings[0] & 3);
    for (; rows < MOST && rows < span_size(input); rows++) {
        offsets[rows + 1] = offsets[rows] + input.at[rows];
        if ((size_t)offsets[rows + 1] > span_size(input) / widest) break;
    }
    for (int i = 0; i < COLUMNS; i++) columns[i] = (id_rows){input.at, offsets, i ? 1 : (int)widest, settings[0] & 4};
    fingerprint all[MOST], again[MOST];
    size_t count = search_columns(&q, columns, rows, 0, all);
    uint8_t *words = add_sieve(&q, all, count);
    for (size_t i = 0; (q.kernel = kernel_at(i)); i++) {
        require(search_columns(&q, columns, rows, 0, again) == count && !memcmp(all, again, count * sizeof *all));
    }
    free(words);
    return sum_of(all, count);
}

uint64_t check_fingerprints(const uint8_t *settings, span input, span framed) {
    search q = search_of(settings);
    return check_records(q, settings, framed) + check_rows(q, settings, input);
}
