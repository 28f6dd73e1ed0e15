#include "crc32c.h"

#define POLYNOMIAL 0x82f63b78u

uint32_t crc_before_zeros[8];
uint32_t crc_lane_shift[4][256];
static uint32_t slices[8][256];

static uint32_t add_byte(uint32_t crc, uint8_t byte) { return slices[0][(crc ^ byte) & 0xff] ^ (crc >> 8); }

uint32_t crc_multiply(uint32_t crc, int bits) {
    for (; bits > 0; bits--) crc = (crc >> 1) ^ (crc & 1 ? POLYNOMIAL : 0);
    for (; bits < 0; bits++) crc = crc >> 31 ? (crc ^ POLYNOMIAL) << 1 | 1 : crc << 1;
    return crc;
}

void crc32c_init(void) {
    for (uint32_t byte = 0; byte < 256; byte++) slices[0][byte] = crc_multiply(byte, 8);
    for (uint32_t byte = 0; byte < 256; byte++) {
        for (int slice = 1; slice < 8; slice++) slices[slice][byte] = add_byte(slices[slice - 1][byte], 0);
        for (int place = 0; place < 4; place++) {
            uint32_t crc = byte << (8 * place);
            for (int i = 0; i < CRC_LANE; i++) crc = add_byte(crc, 0);
            crc_lane_shift[place][byte] = crc;
        }
    }
    for (int zeros = 0; zeros < 8; zeros++) crc_before_zeros[zeros] = crc_multiply(0xffffffffu, -8 * zeros);
}

uint32_t crc32c_portable(const uint8_t *data, size_t size) {
    uint32_t crc = 0xffffffffu;
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word = load64(data) ^ crc;
        crc = 0;
        for (int i = 0; i < 8; i++) crc ^= slices[7 - i][(word >> (8 * i)) & 0xff];
    }
    for (; size > 0; size--) crc = add_byte(crc, *data++);
    return ~crc;
}
