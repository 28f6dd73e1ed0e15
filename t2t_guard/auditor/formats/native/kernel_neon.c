/* 64-bit Arm with the CRC instructions. The method is explained in kernel_avx2.c. */
#include "crc32c.h"
#include "skim.h"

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
#define CRC_STEP(crc, word) __builtin_arm_crc32cd(crc, word)
#else
#include <arm_acle.h>
#define WITH_CRC __attribute__((target("+crc")))
#define CRC_STEP(crc, word) __crc32cd(crc, word)
#endif

/* The first word is padded in front with zeros, so there is no tail of odd bytes to mispredict.
   Long inputs run as three lanes, because the instruction takes three cycles and pipelines. */
WITH_CRC static uint32_t crc32c(const uint8_t *data, size_t size) {
    if (size < 8) return crc32c_portable(data, size);
    const uint8_t *end = data + size;
    size_t zeros = (0 - size) & 7;
    uint32_t crc = CRC_STEP(crc_before_zeros[zeros], load64(data) << (8 * zeros));
    for (data += 8 - zeros; end - data >= 3 * CRC_LANE; data += 3 * CRC_LANE) {
        uint32_t second = 0, third = 0;
        for (int i = 0; i < CRC_LANE; i += 8) {
            crc = CRC_STEP(crc, load64(data + i));
            second = CRC_STEP(second, load64(data + CRC_LANE + i));
            third = CRC_STEP(third, load64(data + 2 * CRC_LANE + i));
        }
        crc = crc_skip_lane(crc_skip_lane(crc) ^ second) ^ third;
    }
    for (ptrdiff_t i = data - end; i; i += 8) crc = CRC_STEP(crc, load64(end + i));
    return ~crc;
}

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

HOT int8x16_t first_lanes(size_t count) {
    static const uint8_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return greater(vdupq_n_s8((int8_t)count), load(lanes));
}

static ptrdiff_t count_within(const uint8_t *run, size_t size, const id_window *window) {
    ptrdiff_t count = (ptrdiff_t)size;
    int8x16_t any = vdupq_n_s8(0);
    for (; size > 16; run += 16, size -= 16) {
        any = vorrq_s8(any, outside(run, window));
        count += vaddvq_s8(continued(load(run)));
    }
    int8x16_t in_run = first_lanes(size);
    any = vorrq_s8(any, vandq_s8(outside(run, window), in_run));
    count += vaddvq_s8(vandq_s8(continued(load(run)), in_run));
    return vminvq_s8(any) < 0 ? -1 : count;
}

HOT int8x16_t is_byte(int8x16_t bytes, uint8_t byte) {
    return vreinterpretq_s8_u8(vceqq_s8(bytes, vdupq_n_s8((int8_t)byte)));
}

static label_count count_labels(const uint8_t *run, size_t size, const id_window *window, uint8_t ignored) {
    label_count count = {(ptrdiff_t)size, 0};
    int8x16_t any = vdupq_n_s8(0);
    for (size_t done = 0; done < size; done += 16) {
        const uint8_t *at = run + done;
        int8x16_t in_run = first_lanes(size - done < 16 ? size - done : 16), middle = load(at + 1);
        for (int i = 2; i < MAX_VARINT_BYTES - 1; i++) middle = vandq_s8(middle, load(at + i));
        int8x16_t ends = vandq_s8(is_byte(load(at), ignored), is_byte(load(at + MAX_VARINT_BYTES - 1), 1));
        int8x16_t odd = vandq_s8(vbicq_s8(outside(at, window), load(at - 1)), in_run);
        any = vorrq_s8(any, vbicq_s8(odd, vandq_s8(ends, is_byte(middle, 0xff))));
        count.values += vaddvq_s8(vandq_s8(continued(load(at)), in_run));
        count.ignored -= vaddvq_s8(continued(odd));
    }
    return vminvq_s8(any) < 0 ? (label_count){-1, 0} : count;
}

WITH_CRC FLATTEN static size_t scan_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return scan_records_with(crc32c, matches_by_words, count_within, s, data, size, stop);
}

WITH_CRC FLATTEN static size_t skim_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return skim_records_with(crc32c, matches_by_words, count_within, s, data, size, stop);
}

const kernel *kernel_neon(void) {
    static const kernel neon = {"neon", crc32c, count_within, count_labels, extremes_portable,
                                lengths_portable, follow_portable, hash_portable, sift_portable, scan_records,
                                skim_records, NULL, NULL};
    return supported() ? &neon : NULL;
}

#else

const kernel *kernel_neon(void) { return NULL; }

#endif
