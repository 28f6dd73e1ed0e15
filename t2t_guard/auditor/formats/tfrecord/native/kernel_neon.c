/* 64-bit Arm with the CRC instructions. The method is explained in kernel_avx2.c. */
#include "crc32c.h"
#include "framing.h"

#if defined(__aarch64__) && defined(__GNUC__) && (defined(__linux__) || defined(__ARM_FEATURE_CRC32))

#include <arm_neon.h>

#if defined(__ARM_FEATURE_CRC32)
static bool supported(void) { return true; }
#else
#include <sys/auxv.h>
static bool supported(void) { return getauxval(AT_HWCAP) & (1 << 7); /* HWCAP_CRC32 */ }
#endif

#if defined(__clang__)
#define WITH_CRC __attribute__((target("crc")))
#define CRC_STEP(crc, word) __builtin_arm_crc32cd((uint32_t)(crc), word)
#else
#include <arm_acle.h>
#define WITH_CRC __attribute__((target("+crc")))
#define CRC_STEP(crc, word) __crc32cd((uint32_t)(crc), word)
#endif

WITH_CRC static uint32_t crc32c(const uint8_t *data, size_t size) { CRC32C_BODY(CRC_STEP); }

HOT int8x16_t load(const uint8_t *at) { return vreinterpretq_s8_u8(vld1q_u8(at)); }
HOT int8x16_t repeat(uint32_t word) { return vreinterpretq_s8_u32(vdupq_n_u32(word)); }
HOT int8x16_t greater(int8x16_t a, int8x16_t b) { return vreinterpretq_s8_u8(vcgtq_s8(a, b)); }
HOT int8x16_t continued(int8x16_t bytes) { return vshrq_n_s8(bytes, 7); }

/* Negative in each lane whose varint is outside the window. */
HOT int8x16_t outside(const uint8_t *at, const id_window *window) {
    const int8x16_t digit = vdupq_n_s8(0x7f);
    int8x16_t first = load(at);
    int8x16_t second = vandq_s8(load(at + 1), continued(first));
    int8x16_t third = vandq_s8(load(at + 2), continued(second));
    first = vandq_s8(first, digit);
    second = vandq_s8(second, digit);

    int8x16_t above = greater(first, repeat(window->high_digits[0]));
    above = greater(second, vaddq_s8(repeat(window->high_digits[1]), above));
    above = greater(third, vaddq_s8(repeat(window->high_digits[2]), above));

    int8x16_t below = greater(repeat(window->low_digits[0]), first);
    below = greater(repeat(window->low_digits[1]), vaddq_s8(second, below));
    below = greater(repeat(window->low_digits[2]), vaddq_s8(vandq_s8(third, digit), below));

    return vorrq_s8(vorrq_s8(above, third), vbicq_s8(below, load(at - 1)));
}

static ptrdiff_t count_within(const uint8_t *run, size_t size, const id_window *window) {
    static const uint8_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ptrdiff_t count = (ptrdiff_t)size;
    int8x16_t any = vdupq_n_s8(0);
    for (; size > 16; run += 16, size -= 16) {
        any = vorrq_s8(any, outside(run, window));
        count += vaddvq_s8(continued(load(run)));
    }
    int8x16_t in_run = greater(vdupq_n_s8((int8_t)size), load(lanes));
    any = vorrq_s8(any, vandq_s8(outside(run, window), in_run));
    count += vaddvq_s8(vandq_s8(continued(load(run)), in_run));
    return vminvq_s8(any) < 0 ? -1 : count;
}

WITH_CRC FLATTEN static size_t scan_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return scan_records_with(crc32c, count_within, s, data, size, stop);
}

const kernel *kernel_neon(void) {
    static const kernel neon = {"neon", crc32c, count_within, scan_records};
    return supported() ? &neon : NULL;
}

#else

const kernel *kernel_neon(void) { return NULL; }

#endif
