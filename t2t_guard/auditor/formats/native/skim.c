#include "skim.h"

#include "crc32c.h"

uint64_t short_openings[MAX_SKIMMED_BYTES];

void skim_init(void) {
    for (uint64_t length = MIN_SKIMMED_BYTES; length < MAX_SKIMMED_BYTES; length++) {
        uint64_t size = length - map_offset(length);
        uint64_t map = TAG_1 | (map_offset(length) == 2 ? size | TAG_1 << 8 : (size | 0x80) | size >> 7 << 8) << 8;
        short_openings[length] = (masked_crc32c(crc32c_portable, (const uint8_t *)&length, 8) | map << 32) << 8;
    }
}
