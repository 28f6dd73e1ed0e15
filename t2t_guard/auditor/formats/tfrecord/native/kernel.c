/* The portable kernel, and the choice among kernels. */
#include "crc32c.h"
#include "framing.h"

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

static size_t scan_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    return scan_records_with(crc32c_portable, count_within, s, data, size, stop);
}

static const kernel portable = {"portable", crc32c_portable, count_within, scan_records};
enum { KERNELS = 4 };
static const kernel *available[KERNELS];

void kernels_init(void) {
    crc32c_init();
    const kernel *best_first[KERNELS] = {kernel_avx512(), kernel_avx2(), kernel_neon(), &portable};
    for (size_t i = 0, count = 0; i < KERNELS; i++) {
        if (best_first[i]) available[count++] = best_first[i];
    }
}

const kernel *kernel_at(size_t index) { return index < KERNELS ? available[index] : NULL; }
