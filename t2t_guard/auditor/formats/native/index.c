#include "vector_loop.h"

#include "index.h"

bool follow_index(const uint32_t *lengths, const uint64_t *starts, size_t count, unsigned shift, uint64_t *offsets) {
    uint64_t gaps = starts[0] & ((UINT64_C(1) << shift) - 1), all = starts[count - 1];
    uint32_t any_length = lengths[count - 1];
    VECTOR_LOOP for (size_t i = 0; i < count - 1; i++) {
        gaps |= (starts[i] + ((uint64_t)lengths[i] << shift)) ^ starts[i + 1];
        any_length |= lengths[i];
        offsets[i] = starts[i] >> shift;
    }
    offsets[count - 1] = starts[count - 1] >> shift;
    offsets[count] = offsets[count - 1] + lengths[count - 1];
    return !gaps && !((all | starts[0]) >> 60) && !(any_length >> 31);
}
