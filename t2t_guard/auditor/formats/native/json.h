/* Two shortcuts through JSON lines. Each takes only what is plainly written, and leaves the rest to a real parser.
   In a list, an integer is plain if it has at most eight digits, and at most one space comes before it. */
#ifndef T2T_JSON_H
#define T2T_JSON_H

#include "wire.h"

enum { MIN_LIST_BYTES = 40 };

/* Rows of integers. There must be room for half as many values as the text has bytes, and for the offsets. */
typedef struct {
    int32_t *values;
    int64_t *offsets;
} integer_rows;

typedef struct {
    size_t rest_size, lists;
} lifted;

/* Copies the text to `rest`, with the number `first_mark + i` of 18 digits in place of the content of long list i.
   ../jsonl/lifting.py is the reference. */
lifted lift_lists(span text, uint64_t first_mark, uint8_t *rest, integer_rows lists);

/* ../jsonl/lookalikes.py mirrors these numbers. */
typedef enum { NO_VALUE, AN_INTEGER, A_LIST, A_STRING, A_FLOAT, A_BOOLEAN } json_kind;

typedef struct {
    span before; /* It is not empty. */
    json_kind kind;
    span again;   /* If it is not empty, and follows the value, a list goes on: */
    size_t first; /* with the value of this field. None from there to here may hold integers. */
    integer_rows rows; /* For A_LIST. AN_INTEGER, of up to 18 digits, is stored in place of the offsets. */
} line_field;

/* Returns the number of lines if all the text is lines of these fields, and at most `most`; else 0. `edges` gets where
   each line starts, and the last one ends. */
size_t split_lookalikes(span text, const line_field *fields, size_t count, int64_t *edges, size_t most);

#endif
