/* Reads the fuzzer's input as JSON lines. It aborts when the columns do not have a row for each line, when a line
   starts at no line break, when integers are not those that the C library reads, or when lines that are counted piece
   by piece have other totals than when they are parsed at once. */
#include "fuzz_scanner.h"
#include "json_rows.h"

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

/* One key of `whole` is counted, whatever it holds. */
static void require_same_in_pieces(const kernel *k, const uint8_t *settings, span input, const json_table *whole) {
    uint8_t is_usual[HELD_VALUES];
    memset(is_usual, 1, sizeof is_usual);
    scanner *s = new_scanner(k, settings);
    const char *name = settings[2] & 1 ? ID_FEATURES[0] : "other";
    const span spelled = {(const uint8_t *)name, (const uint8_t *)name + strlen(name)};
    column c = {.feature = scanner_feature(s, spelled, false)};
    json_layout *l = calloc(1, sizeof *l);
    l->columns = &c, l->column_count = 1, l->opening = settings[1] & 1 ? '[' : '{', l->table.decimals = k->decimals;
    const size_t counted = settings[0] % whole->count;
    for (; l->table.count < whole->count; l->table.count++) {
        const json_column *seen = &whole->columns[l->table.count];
        l->table.columns[l->table.count] = (json_column){.key = seen->key, .parent = seen->parent};
        l->keys[l->table.count] = (json_key){l->table.count == counted, is_usual};
    }
    const source from = {IN_MEMORY, input};
    const int64_t size = (int64_t)span_size(input), stop = size - size * settings[2] / 512;
    size_t rows = 0;
    for (counted_run run = {1, 0}; run.rows; rows += (size_t)run.rows) {
        run = count_json_lines(s, l, &from, run.end, stop, size);
        require(run.end <= size && (!run.end || input.at[run.end - 1] == '\n'));
    }
    require(rows <= whole->starts.size && c.feature->records == (int64_t)rows);
    require(!rows || whole->starts.at[rows - 1] < stop);
    require(!rows || c.feature->ids == whole->columns[counted].rows.at[3 * rows - 3]);
    json_table_free(&l->table);
    free(l);
    scanner_free(s);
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
        require_same_in_pieces(k, settings, input, t);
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
