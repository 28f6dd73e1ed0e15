/* Reads the fuzzer's input as JSON lines. It aborts when the columns do not have a row for each line, when a line
   starts at no line break, or when integers are not those that the C library reads. */
#include "fuzz_scanner.h"
#include "json.h"

static void require_rows(const json_column *c, size_t lines, uint64_t *hash) {
    require(c->rows.size == 3 * lines);
    int64_t end = 0, ever_held = 0;
    for (const int64_t *row = c->rows.at; lines--; end = row[0], row += 3) {
        require(row[1] >= 0 && row[1] <= row[0] - end && row[0] - end <= c->most_values);
        ever_held |= row[2];
    }
    require((size_t)end == c->values.size && ever_held == c->ever_held);
    for (size_t i = 0; i < c->values.size; i++) *hash = *hash * 31 + (uint64_t)c->values.at[i];
}

static void require_same_integers(const json_column *c, span text) {
    size_t count = 0;
    for (char *at = (char *)text.at; at < (const char *)text.end; at++) {
        if (*at != '-' && (*at < '0' || *at > '9')) continue;
        require(count < c->values.size && c->values.at[count++] == strtoll(at, &at, 10));
    }
    require(count == c->values.size);
}

static uint64_t check_with(const kernel *k, const uint8_t *settings, span input) {
    json_table *t = calloc(1, sizeof *t);
    t->decimals = k->decimals;
    uint64_t hash = 0;
    if (parse_json_lines(t, input, settings[1] & 1 ? '[' : '{')) {
        for (size_t i = 0; i < t->starts.size; i++) require(!t->starts.at[i] || input.at[t->starts.at[i] - 1] == '\n');
        for (size_t i = 0; i < t->count; i++) require_rows(&t->columns[i], t->starts.size, &hash);
        bool has_others = t->count > 1 || t->columns->ever_held & (HAS_FLOAT | HAS_BOOLEAN | HAS_OTHER);
        if (!has_others) require_same_integers(t->columns, input);
    }
    json_table_free(t);
    free(t);
    return hash;
}

uint64_t check_json(const uint8_t *settings, span input) {
    uint64_t hash = check_with(kernel_at(0), settings, input);
    for (size_t i = 1; kernel_at(i); i++) require(check_with(kernel_at(i), settings, input) == hash);
    return hash;
}
