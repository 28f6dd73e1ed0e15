/* Checks a piece of a Megatron index. ../megatron/reader.py is the reference, and says what is wrong. */
#ifndef T2T_INDEX_H
#define T2T_INDEX_H

#include "wire.h"

/* Whether each of one or more sequences starts where the one before ends. `starts` are in bytes, and an id has
   1 << shift of them. It fills in `count` + 1 offsets, in ids. */
bool follow_index(const uint32_t *lengths, const uint64_t *starts, size_t count, unsigned shift, uint64_t *offsets);

#endif
