/* Reads the fuzzer's input as columns, and as Arrow's batches. It aborts when kernels disagree, when what was counted
   holds a bad id or has other totals than a plain loop finds, or when a refused batch leaves a trace.

   After the settings come two bytes for the types of two columns. The rest is then read as a number of rows, a byte
   for each one's length, and values; as a Megatron index of itself; and as batches whose header is only its numbers. */
#include "arrow.h"
#include "fuzz_scanner.h"
#include "ids.h"
#include "index.h"

enum { COLUMNS = 2, NODES = 4, BUFFERS = 4, MAX_ROWS = 64 };
enum { BODY_SIZE_AT = 8, ROWS_AT = 16, NODES_AT = 24, BUFFERS_AT = NODES_AT + 16 * NODES };
enum { ARROW_HEADER_BYTES = BUFFERS_AT + 16 * BUFFERS };

typedef struct {
    int64_t records, ids, min, max, min_non_negative;
} totals;

/* Two bits each for the width and the kind of list, one for the sign, and one for the feature. */
static column column_of(scanner *s, const uint8_t *types, size_t index, span bytes) {
    const char *name = ID_FEATURES[index ? 2 + (types[1] >> 5 & 1) : types[0] >> 5 & 1];
    feature *f = scanner_feature(s, (span){(const uint8_t *)name, (const uint8_t *)name + strlen(name)}, false);
    return (column){f, 1 << (types[index] & 3), types[index] & 16, {IN_MEMORY, bytes}, 0, NULL, false};
}

static totals totals_of(const feature *f) { return (totals){f->records, f->ids, f->min, f->max, f->min_non_negative}; }

static void require_counted(const column *c, size_t rows, totals expected) {
    expected.records += (int64_t)rows;
    for (size_t row = 0; row < rows; row++) require(0 <= c->offsets[row] && c->offsets[row] <= c->offsets[row + 1]);
    for (int64_t i = c->offsets[0]; i < c->offsets[rows]; i++, expected.ids++) {
        const uint8_t *at = c->from.memory.at + c->position + i * c->width;
        int64_t id = c->is_signed && at[c->width - 1] >= 0x80 ? -1 : 0;
        memcpy(&id, at, (size_t)c->width);
        require((c->is_signed || id >= 0) && !(c->feature->is_id && is_bad_id(&c->feature->rule, id)));
        expected.min = id < expected.min ? id : expected.min;
        expected.max = id > expected.max ? id : expected.max;
        if (id >= 0 && id < expected.min_non_negative) expected.min_non_negative = id;
    }
    totals found = totals_of(c->feature);
    require(!memcmp(&found, &expected, sizeof found));
}

static void check_rows(scanner *s, const uint8_t *types, span input) {
    int64_t offsets[MAX_ROWS + 1] = {0};
    size_t rows = span_empty(input) ? 0 : *input.at++ % MAX_ROWS;
    if (rows > span_size(input)) rows = span_size(input);
    for (size_t row = 0; row < rows; row++) offsets[row + 1] = offsets[row] + (int8_t)*input.at++;
    for (size_t i = 0; i < COLUMNS; i++) {
        column c = column_of(s, types, i, input);
        c.offsets = offsets;
        totals before = totals_of(c.feature);
        require_counted(&c, count_rows(s, &c, rows), before);
    }
}

static void check_index(scanner *s, const uint8_t *types, span input) {
    const int64_t sequences = span_empty(input) ? 0 : *input.at % 8;
    const sequence_index index = {{IN_MEMORY, input}, 1, 1 + 4 * sequences};
    for (int64_t first = 0; first < 2; first++) {
        column c = column_of(s, types, 0, input);
        int64_t size = 0, ids = c.feature->ids;
        size_t done = count_indexed(s, c, &index, first, sequences, &size);
        require(size == (c.feature->ids - ids) * c.width && (!done || first + (int64_t)done < sequences));
    }
}

static void check_batches(scanner *s, const uint8_t *types, span file) {
    static const uint8_t blank[ARROW_HEADER_BYTES] = {0xff, 0xff, 0xff, 0xff}, row_nodes[NODES] = {1, 0, 1, 0};
    column columns[COLUMNS];
    arrow_column places[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        int kind = types[i] >> 2 & 3;
        columns[i] = column_of(s, types, i, file);
        places[i] = (arrow_column){2 * i, 2 * i + 1, 2 * i, 2 * i + 1, kind < 3 ? 4 * kind : 0, kind < 3 ? 1 : 3};
    }
    arrow_layout layout = {{blank, blank + sizeof blank}, BODY_SIZE_AT, ROWS_AT, NODES_AT, NODES, BUFFERS_AT, BUFFERS,
                           {row_nodes, row_nodes + NODES}, places, columns, COLUMNS};
    require(is_sound_layout(&layout));
    const source from = {IN_MEMORY, file};
    for (counted_run batch = {1, 0}; batch.rows;) {
        totals before[] = {totals_of(columns[0].feature), totals_of(columns[1].feature)};
        uint64_t unchanged = digest(s);
        batch = count_arrow_batch(s, &layout, &from, batch.end, (int64_t)span_size(file));
        require(batch.end <= (int64_t)span_size(file) && (batch.rows || digest(s) == unchanged));
        for (size_t i = 0; batch.rows && i < COLUMNS; i++) {
            require_counted(&columns[i], (size_t)batch.rows, before[i]);
            require(columns[i].position + columns[i].offsets[batch.rows] * columns[i].width <= batch.end);
        }
    }
}

uint64_t check_columns(const uint8_t *settings, span input) {
    if (span_size(input) < COLUMNS) return 0;
    span rest = {input.at + COLUMNS, input.end};
    uint64_t expected = 0;
    for (size_t i = 0; kernel_at(i); i++) {
        scanner *s = new_scanner(kernel_at(i), settings);
        check_batches(s, input.at, rest);
        check_rows(s, input.at, rest);
        check_index(s, input.at, rest);
        require(!i || digest(s) == expected);
        expected = digest(s);
        scanner_free(s);
    }
    return expected;
}
