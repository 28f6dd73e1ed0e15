/* Counts Arrow's record batches straight from their file, as long as each is like one that pyarrow accepted:
   the same header but for its numbers, no nulls, and no fault. ../arrow/lookalikes.py finds the places below. */
#ifndef T2T_ARROW_H
#define T2T_ARROW_H

#include "columns.h"

/* Indexes into a header's nodes and buffers. */
typedef struct {
    size_t row_node, value_node, offset_buffer, value_buffer;
    int offset_width;  /* 4 or 8 for a list. With 0, */
    int64_t list_size; /* each row has so many values. */
} arrow_column;

typedef struct {
    span blank; /* The header, with zeros for the numbers at these places. */
    size_t body_size_at, rows_at, nodes_at, node_count, buffers_at, buffer_count;
    span row_nodes; /* A byte for each node: whether it is a column's, of any type. */
    const arrow_column *places;
    column *columns; /* With their features and types. */
    size_t column_count;
} arrow_layout;

/* Whether every place lies inside the header. Only such a layout may be used. */
bool is_sound_layout(const arrow_layout *layout);
/* Counts the batch whose header lies at `start`, in a file of `size` bytes. With no rows if it did not.
   It may set s->held.ahead, which must be cleared before another file is read. */
counted_run count_arrow_batch(scanner *s, const arrow_layout *layout, const source *from, int64_t start, int64_t size);

#endif
