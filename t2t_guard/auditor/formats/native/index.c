#include "vector_loop.h"

#include "index.h"

#include "avx512.h"

enum { MAX_INDEXED_ROWS = 4096 + 2 };

HOT bool follow(const uint32_t *lengths, const uint8_t *starts, size_t count, unsigned shift, uint64_t *offsets) {
    const uint64_t first = load64(starts), last = load64(starts + 8 * (count - 1));
    uint64_t gaps = first & ((UINT64_C(1) << shift) - 1);
    uint32_t any_length = lengths[count - 1];
    VECTOR_LOOP for (size_t i = 0; i < count - 1; i++) {
        gaps |= (load64(starts + 8 * i) + ((uint64_t)lengths[i] << shift)) ^ load64(starts + 8 * i + 8);
        any_length |= lengths[i];
        offsets[i] = load64(starts + 8 * i) >> shift;
    }
    offsets[count - 1] = last >> shift;
    offsets[count] = offsets[count - 1] + lengths[count - 1];
    return !gaps && (first | last) < (uint64_t)MAX_POSITION && any_length <= INT32_MAX;
}

bool follow_portable(const uint32_t *lengths, const uint8_t *starts, size_t count, unsigned shift, uint64_t *offsets) {
    return follow(lengths, starts, count, shift, offsets);
}

#if HAS_AVX512
AVX512 bool follow_avx512(const uint32_t *lengths, const uint8_t *starts, size_t count, unsigned shift,
                          uint64_t *offsets) {
    return follow(lengths, starts, count, shift, offsets);
}
#endif

size_t count_indexed(scanner *s, column c, const sequence_index *index, int64_t first, int64_t stop, int64_t *size) {
    /* The sequences on either side must fit too. A wrong length shows only in the next one's start. */
    if (stop - first < 2) return 0;
    const int64_t before = first > 0, from = first - before;
    const size_t count = (size_t)(stop - from < MAX_INDEXED_ROWS ? stop - from : MAX_INDEXED_ROWS);
    uint32_t lengths[MAX_INDEXED_ROWS];
    uint64_t *offsets = (uint64_t *)buffer_reserve(s, &s->offsets, (count + 1) * sizeof *offsets);
    const uint8_t *stored = bytes_at(s, &index->from, index->lengths_at + 4 * from, 4 * count);
    if (!offsets || !stored) return 0;
    memcpy(lengths, stored, 4 * count);
    stored = bytes_at(s, &index->from, index->starts_at + 8 * from, 8 * count);
    const unsigned shift = lowest_bit((uint64_t)c.width);
    if (!stored || !s->options.kernel->follow(lengths, stored, count, shift, offsets)) return 0;
    if (!before && offsets[0]) return 0;
    c.offsets = (const int64_t *)offsets + before;
    size_t done = count_rows(s, &c, count - 1 - (size_t)before);
    *size += (c.offsets[done] - c.offsets[0]) * c.width;
    return done;
}
