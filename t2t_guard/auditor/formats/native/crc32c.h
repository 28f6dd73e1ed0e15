/* CRC32C: the portable form, and the tables that the hardware forms use. */
#ifndef T2T_CRC32C_H
#define T2T_CRC32C_H

#include "wire.h"

enum { CRC_LANE = 128 };

/* [k]: the state that k zero bytes turn into the initial state. */
extern uint32_t crc_before_zeros[8];
/* What CRC_LANE zero bytes make of each byte of a state. */
extern uint32_t crc_lane_shift[4][256];

void crc32c_init(void);
/* By x to the power of `bits`: what so many zero bits make of a state, or made it from. */
uint32_t crc_multiply(uint32_t crc, int bits);
uint32_t crc32c_portable(const uint8_t *data, size_t size);

HOT uint32_t crc_skip_lane(uint32_t crc) {
    return crc_lane_shift[0][crc & 0xff] ^ crc_lane_shift[1][(crc >> 8) & 0xff] ^
           crc_lane_shift[2][(crc >> 16) & 0xff] ^ crc_lane_shift[3][crc >> 24];
}

#endif
