/* Parses JSON lines straight into columns. It takes a block only if every line is valid and ordinary, and leaves any
   other to ../jsonl/parsing.py, which is the reference and mirrors these numbers. */
#ifndef T2T_JSON_H
#define T2T_JSON_H

#include "kernel.h"

enum { MAX_JSON_COLUMNS = 256 };
/* What a row holds under one key. */
enum { HAS_EMPTY_LIST = 1, HAS_INTEGER = 2, HAS_FLOAT = 4, HAS_BOOLEAN = 8, HAS_OTHER = 16, HAS_NULL = 32,
       IS_NULL = 64, HAS_HUGE = 128 };

typedef struct {
    int64_t *at;
    size_t size, capacity;
} numbers_list;

/* One for each key in its place among nested objects. Nested lists are laid end to end. */
typedef struct {
    span key; /* With its quotes. */
    size_t parent;
    numbers_list values; /* Booleans and floats are here too, as ../masks.py turns them into integers. */
    numbers_list rows;   /* Three numbers for each: where its values end, its longest list, and what it holds. */
    int64_t ever_held, most_values;
    int64_t held, longest, object; /* In the current line; the last object that had the key. */
    bool is_long;                  /* Its last list was, so `decimals` may pay for the next. */
} json_column;

typedef struct {
    json_column columns[MAX_JSON_COLUMNS]; /* The first is for the line itself. */
    size_t count, guess;
    int64_t objects;
    decimals_function *decimals; /* The caller may set it. */
    numbers_list starts; /* Of each line that is not blank. */
} json_table;

/* `table` starts as zeros but for any keys, and must be freed whatever the result. After a success it may be used
   again, while its keys' text lasts. Every line must begin with `opening`. */
bool parse_json_lines(json_table *table, span text, uint8_t opening);
void json_table_free(json_table *table);

#endif
