/* Counts the sequences of a Megatron corpus by its index, as long as each starts where the one before ends.
   ../megatron/reader.py is the reference, and says what is wrong. */
#ifndef T2T_INDEX_H
#define T2T_INDEX_H

#include "columns.h"

/* It has an int32 length for each sequence, and an int64 start in bytes. */
typedef struct {
    source from;
    int64_t lengths_at, starts_at;
} sequence_index;

/* Counts some of the sequences from `first` on, but never the last before `stop`. Returns how many, and adds their
   bytes to `size`. */
size_t count_indexed(scanner *s, column c, const sequence_index *index, int64_t first, int64_t stop, int64_t *size);

#endif
