#include "vector_loop.h"

#include "arrow.h"

/* A node is a length and a count of nulls, and a buffer an offset in the body and a size. */
enum { PAIR_BYTES = 16, ALIGNMENT = 8 };
/* The offsets of all columns are held at once. Python cuts a larger batch into pieces. */
enum { MAX_OFFSETS = 1 << 20, MAX_BODY_BYTES = 1 << 29, SMALL_BODY_BYTES = 1 << 20 };

typedef struct {
    int64_t first, second;
} pair;

HOT pair pair_at(const uint8_t *pairs, size_t index) {
    return (pair){(int64_t)load64(pairs + PAIR_BYTES * index), (int64_t)load64(pairs + PAIR_BYTES * index + 8)};
}

static bool lies_within(size_t size, size_t at, size_t count, size_t width) {
    return at <= size && count <= (size - at) / width;
}

bool is_sound_layout(const arrow_layout *l) {
    size_t size = span_size(l->blank);
    for (size_t i = 0; i < l->column_count; i++) {
        const arrow_column *c = &l->places[i];
        if (c->row_node >= l->node_count || c->value_node >= l->node_count) return false;
        if (c->offset_buffer >= l->buffer_count || c->value_buffer >= l->buffer_count) return false;
        if (c->offset_width != 0 && c->offset_width != 4 && c->offset_width != 8) return false;
        if (c->list_size < 0 || c->list_size > INT32_MAX) return false;
    }
    if (span_size(l->row_nodes) != l->node_count) return false;
    return lies_within(size, l->body_size_at, 1, 8) && lies_within(size, l->rows_at, 1, 8) &&
           lies_within(size, l->nodes_at, l->node_count, PAIR_BYTES) &&
           lies_within(size, l->buffers_at, l->buffer_count, PAIR_BYTES);
}

/* `header` loses its numbers. */
static bool is_lookalike(const arrow_layout *l, uint8_t *header) {
    memset(header + l->body_size_at, 0, 8);
    memset(header + l->rows_at, 0, 8);
    memset(header + l->nodes_at, 0, PAIR_BYTES * l->node_count);
    memset(header + l->buffers_at, 0, PAIR_BYTES * l->buffer_count);
    return !memcmp(header, l->blank.at, span_size(l->blank));
}

static bool has_sound_numbers(const arrow_layout *l, const uint8_t *header, int64_t rows, int64_t body_size) {
    if (body_size <= 0 || body_size > MAX_BODY_BYTES || body_size % ALIGNMENT) return false;
    if (rows <= 0 || rows > 8 * body_size || (uint64_t)rows * l->column_count > MAX_OFFSETS) return false;
    for (size_t i = 0; i < l->node_count; i++) {
        pair node = pair_at(header + l->nodes_at, i);
        if (node.second < 0 || node.second > node.first || node.first > 8 * body_size) return false;
        if (l->row_nodes.at[i] && node.first != rows) return false;
    }
    int64_t filled = 0;
    for (size_t i = 0; i < l->buffer_count; i++) {
        pair buffer = pair_at(header + l->buffers_at, i);
        if (buffer.first < (buffer.second ? filled : 0) || buffer.first % ALIGNMENT) return false;
        if (buffer.second < 0 || buffer.second > body_size - buffer.first) return false;
        if (buffer.second) filled = buffer.first + buffer.second;
    }
    return true;
}

static void widen_offsets(int64_t *offsets, const uint8_t *stored, size_t count) {
    VECTOR_LOOP for (size_t i = 0; i < count; i++) offsets[i] = (int32_t)load32(stored + 4 * i);
}

/* Fills in `offsets`, and where the column's values lie. count_batch sees that the offsets rise. */
static bool locate(scanner *s, const arrow_layout *l, size_t index, const uint8_t *header, int64_t body,
                   int64_t *offsets) {
    const arrow_column *place = &l->places[index];
    const uint8_t *nodes = header + l->nodes_at, *buffers = header + l->buffers_at;
    column *c = &l->columns[index];
    int64_t rows = (int64_t)load64(header + l->rows_at), width = place->offset_width;
    pair row_node = pair_at(nodes, place->row_node), value_node = pair_at(nodes, place->value_node);
    pair of_offsets = pair_at(buffers, place->offset_buffer), of_values = pair_at(buffers, place->value_buffer);
    if (row_node.second || value_node.second) return false;
    if (of_values.second < value_node.first * c->width || of_offsets.second < (rows + 1) * width) return false;
    const uint8_t *stored = width ? bytes_at(s, &c->from, body + of_offsets.first, (size_t)((rows + 1) * width)) : NULL;
    if (width && !stored) return false;
    if (width == 8) memcpy(offsets, stored, (size_t)(rows + 1) * 8);
    if (width == 4) widen_offsets(offsets, stored, (size_t)rows + 1);
    for (int64_t row = 0; width == 0 && row <= rows; row++) offsets[row] = row * place->list_size;
    c->position = body + of_values.first;
    c->offsets = offsets;
    return offsets[rows] <= value_node.first;
}

counted_run count_arrow_batch(scanner *s, const arrow_layout *l, const source *from, int64_t start, int64_t size) {
    const counted_run none = {0, start};
    size_t header_size = span_size(l->blank);
    const uint8_t *stored = start <= size && size <= MAX_POSITION ? bytes_at(s, from, start, header_size) : NULL;
    uint8_t *header = stored ? buffer_reserve(s, &s->header, 2 * header_size) : NULL;
    if (!header) return none;
    memcpy(header, stored, header_size);
    if (!is_lookalike(l, memcpy(header + header_size, stored, header_size))) return none;

    int64_t rows = (int64_t)load64(header + l->rows_at), body_size = (int64_t)load64(header + l->body_size_at);
    int64_t body = start + (int64_t)header_size;
    if (!has_sound_numbers(l, header, rows, body_size) || body_size > size - body) return none;
    size_t each = (size_t)rows + 1;
    /* One read then brings a small batch's values, and the next one's header and offsets. */
    s->held.ahead = body_size <= SMALL_BODY_BYTES ? header_size + 4 * each + 64 : 0;
    int64_t *offsets = (int64_t *)buffer_reserve(s, &s->offsets, l->column_count * each * sizeof *offsets);
    if (!offsets) return none;
    for (size_t i = 0; i < l->column_count; i++) {
        l->columns[i].from = *from;
        if (!locate(s, l, i, header, body, offsets + i * each)) return none;
    }
    bool is_counted = count_batch(s, l->columns, l->column_count, (size_t)rows, false);
    return is_counted ? (counted_run){rows, body + body_size} : none;
}
