#include "framing.h"

ptrdiff_t find_header(const kernel *k, const uint8_t *data, size_t size) {
    for (size_t at = 0; at + HEADER_BYTES <= size; at++) {
        if (load32(data + at + 4) != 0) continue;
        /* No header is all zeros, and zero-filled regions can be long. */
        while (at + 32 + HEADER_BYTES <= size &&
               !(load64(data + at) | load64(data + at + 8) | load64(data + at + 16) | load64(data + at + 24))) {
            at += 20;
        }
        if (load32(data + at + 4) == 0 && header_is_valid(k->crc32c, data + at)) return (ptrdiff_t)at;
    }
    return -1;
}
