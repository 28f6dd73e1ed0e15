/* The portable kernel, and the choice among kernels. */
#include "crc32c.h"
#include "skim.h"

id_window window_between(int32_t low, int32_t high) {
    id_window w = {.low = low, .high = high, .form = ANY_WINDOW};
    for (int i = 0; i < 3; i++) {
        w.low_digits[i] = (uint32_t)(low >> 7 * i & 0x7f) * 0x01010101u;
        w.high_digits[i] = (uint32_t)(high >> 7 * i & 0x7f) * 0x01010101u;
    }
    if (high < 1 << 7) {
        w.form = ONE_DIGIT;
        w.quick_limits[0] = 0x7f7f7f7fu - (w.high_digits[0] - w.low_digits[0]);
    } else if (high >= 1 << 14 && low < 1 << 7) {
        w.form = THREE_DIGITS;
        w.quick_limits[0] = w.high_digits[0] | 0x80808080u;
        w.quick_limits[1] = w.high_digits[1] | 0x80808080u;
        w.quick_limits[2] = w.low_digits[0] + 0x7f7f7f7fu;
        w.quick_limits[3] = low ? 0x80808080u : 0;
    }
    return w;
}

static ptrdiff_t count_within(const uint8_t *run, size_t size, const id_window *window) {
    uint32_t value = 0, shift = 0, outside = 0;
    uint32_t low = (uint32_t)window->low, width = (uint32_t)(window->high - window->low);
    ptrdiff_t count = 0;
    /* Free of branches: the lengths of real varints cannot be predicted. */
    for (size_t i = 0; i < size; i++) {
        uint32_t more = run[i] >> 7, keep = 0 - more;
        value |= (uint32_t)(run[i] & 0x7f) << shift;
        outside |= (~keep & (value - low > width)) | (shift > 14);
        count += 1 - (ptrdiff_t)more;
        value &= keep;
        shift = (shift + 7) & keep & 31;
    }
    return outside ? -1 : count;
}

static label_count count_labels(const uint8_t *run, size_t size, const id_window *window, uint8_t ignored) {
    const uint64_t opening = 0xffffffffffffff00ull | ignored;
    label_count count = {0, 0};
    uint64_t value;
    for (span rest = {run, run + size}; !span_empty(rest); count.values++) {
        if (load64(rest.at) == opening && rest.at[8] == 0xff && rest.at[9] == 1) {
            rest.at += MAX_VARINT_BYTES;
            count.ignored++;
        } else if (!take_varint(&rest, &value) || value < (uint64_t)window->low || value > (uint64_t)window->high) {
            return (label_count){-1, 0};
        }
    }
    return count;
}

static size_t scan_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return scan_records_with(crc32c_portable, matches_by_words, count_within, s, data, size, stop);
}

static size_t skim_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return skim_records_with(crc32c_portable, matches_by_words, count_within, s, data, size, stop);
}

static const kernel portable = {"portable", crc32c_portable, count_within, count_labels, extremes_portable,
                                lengths_portable, follow_portable, hash_portable, sift_portable, scan_records,
                                skim_records, NULL, NULL};
enum { KERNELS = 4 };
static const kernel *available[KERNELS];

void kernels_init(void) {
    crc32c_init();
    skim_init();
    const kernel *best_first[KERNELS] = {kernel_avx512(), kernel_avx2(), kernel_neon(), &portable};
    for (size_t i = 0, count = 0; i < KERNELS; i++) {
        if (best_first[i]) available[count++] = best_first[i];
    }
}

const kernel *kernel_at(size_t index) { return index < KERNELS ? available[index] : NULL; }
