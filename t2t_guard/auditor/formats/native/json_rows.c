#include "json_rows.h"

/* A piece and its values stay in the core's own cache. It grows for long lines. */
#ifndef PIECE_BYTES
#define PIECE_BYTES (1 << 17)
#endif
enum { MAX_PIECE_BYTES = 1 << 22 };

/* Whole lines, or none. */
static span lines_at(scanner *s, json_layout *l, const source *from, int64_t start, int64_t stop, int64_t size) {
    for (l->piece_bytes = l->piece_bytes ? l->piece_bytes : PIECE_BYTES;; l->piece_bytes *= 2) {
        const bool is_last = (uint64_t)(size - start) <= l->piece_bytes;
        const size_t wanted = is_last ? (size_t)(size - start) : l->piece_bytes;
        const uint8_t *at = bytes_at(s, from, start, wanted);
        if (!at) return (span){0};
        const size_t needed = (uint64_t)(stop - start) < wanted ? (size_t)(stop - start) : wanted;
        const uint8_t *end = memchr(at + needed - 1, '\n', wanted - needed + 1);
        if (end) return (span){at, end + 1};
        for (end = at + needed; end > at && end[-1] != '\n';) end--;
        /* The line that a piece cuts is read again. */
        bool wastes_little = (size_t)(end - at) >= wanted - wanted / 8;
        if (wastes_little || is_last || l->piece_bytes >= MAX_PIECE_BYTES) return (span){at, end};
    }
}

/* Fills in `offsets`, and where the column's values lie. */
static bool locate(const json_column *parsed, const json_key *key, size_t rows, column *c, int64_t *offsets) {
    const bool is_limited = c->feature->has_rule && c->feature->rule.max_length >= 0;
    bool is_usual = true;
    offsets[0] = 0;
    for (size_t i = 0; i < rows; i++) {
        const int64_t *row = parsed->rows.at + 3 * i;
        offsets[i + 1] = row[0];
        is_usual &= key->is_usual[row[2]] && (!is_limited || row[1] == row[0] - offsets[i]);
    }
    const uint8_t *values = (const uint8_t *)(parsed->values.at ? parsed->values.at : offsets);
    c->from = (source){IN_MEMORY, {values, values + parsed->values.size * sizeof(int64_t)}};
    c->position = 0, c->width = sizeof(int64_t), c->is_signed = true;
    c->offsets = offsets;
    return is_usual;
}

counted_run count_json_lines(scanner *s, json_layout *l, const source *from, int64_t start, int64_t stop,
                             int64_t size) {
    const counted_run none = {0, start};
    json_table *t = &l->table;
    const size_t keys = t->count;
    if (start < 0 || start >= stop || start >= size || size > MAX_POSITION) return none;
    const span text = lines_at(s, l, from, start, stop, size);
    if (!parse_json_lines(t, text, l->opening) || t->count != keys || !t->starts.size) return none;

    const size_t rows = t->starts.size;
    int64_t *offsets = (int64_t *)buffer_reserve(s, &s->offsets, (l->column_count + 1) * (rows + 1) * sizeof *offsets);
    if (!offsets) return none;
    for (size_t i = 0, counted = 0; i < keys; i++) {
        const json_key *key = &l->keys[i];
        bool is_usual = key->is_counted
                            ? locate(&t->columns[i], key, rows, &l->columns[counted], offsets + counted * (rows + 1))
                            : key->is_usual[t->columns[i].ever_held];
        if (!is_usual) return none;
        counted += key->is_counted;
    }
    bool is_counted = count_batch(s, l->columns, l->column_count, rows, false);
    return is_counted ? (counted_run){(int64_t)rows, start + (int64_t)span_size(text)} : none;
}
