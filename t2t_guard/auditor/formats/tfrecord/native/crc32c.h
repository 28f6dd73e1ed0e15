/* CRC32C: the portable form, and the loop that the hardware forms share. */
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

/* The first word is padded in front with zeros, so there is no tail of odd bytes to mispredict.
   Long inputs run as three lanes, because the instruction takes three cycles and pipelines. */
#define CRC32C_BODY(step)                                                              \
    if (size < 8) return crc32c_portable(data, size);                                  \
    const uint8_t *end = data + size;                                                  \
    size_t zeros = (0 - size) & 7;                                                     \
    uint64_t crc = step(crc_before_zeros[zeros], load64(data) << (8 * zeros));         \
    for (data += 8 - zeros; end - data >= 3 * CRC_LANE; data += 3 * CRC_LANE) {        \
        uint64_t second = 0, third = 0;                                                \
        for (int i = 0; i < CRC_LANE; i += 8) {                                        \
            crc = step(crc, load64(data + i));                                         \
            second = step(second, load64(data + CRC_LANE + i));                        \
            third = step(third, load64(data + 2 * CRC_LANE + i));                      \
        }                                                                              \
        crc = crc_skip_lane(crc_skip_lane((uint32_t)crc) ^ (uint32_t)second) ^ third;  \
    }                                                                                  \
    for (ptrdiff_t i = data - end; i; i += 8) crc = step(crc, load64(end + i));        \
    return ~(uint32_t)crc

#endif
