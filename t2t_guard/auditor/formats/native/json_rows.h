/* Counts JSON lines straight from their file, as long as they are like a block that Python has read: no other key,
   nothing else under a key, and no fault. ../jsonl/lookalikes.py describes that block. */
#ifndef T2T_JSON_ROWS_H
#define T2T_JSON_ROWS_H

#include "columns.h"
#include "json.h"

enum { HELD_VALUES = 2 * HAS_HUGE };

typedef struct {
    bool is_counted;
    const uint8_t *is_usual; /* For each of the HELD_VALUES: of a row if the key is counted, or else of all rows. */
} json_key;

typedef struct {
    json_table table; /* It starts with the keys and parents of that block. */
    json_key keys[MAX_JSON_COLUMNS];
    uint8_t opening;
    column *columns; /* With their features, for the keys that are counted. */
    size_t column_count, piece_bytes;
} json_layout;

/* Counts some lines from `start` on, none of which begins past `stop`, in a file of `size` bytes.
   With no rows if it did not, and the layout is then of no more use. */
counted_run count_json_lines(scanner *s, json_layout *layout, const source *from, int64_t start, int64_t stop,
                             int64_t size);

#endif
