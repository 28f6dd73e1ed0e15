/* The two inner loops, once per instruction set. */
#ifndef T2T_KERNEL_H
#define T2T_KERNEL_H

#include "wire.h"

/* Ids of up to three varint bytes are compared as they lie, without being decoded. */
#define WINDOW_MAX ((1 << 21) - 1)
/* count_within may read the byte before its run, and this many after it. */
#define KERNEL_OVERREAD 66

typedef struct {
    int32_t low, high; /* Inclusive. Empty when low > high. */
    /* Their 7-bit digits, least significant first, each repeated in four bytes. */
    uint32_t low_digits[3], high_digits[3];
} id_window;

typedef uint32_t crc_function(const uint8_t *data, size_t size);
/* How many varints a packed run holds if all lie in the window; else -1, also when unsure.
   The window is not empty. The bytes at run[-1] and run[size - 1] each end a varint. */
typedef ptrdiff_t count_function(const uint8_t *run, size_t size, const id_window *window);

struct scanner;

typedef struct {
    const char *name;
    crc_function *crc32c;
    count_function *count_within;
    /* framing.h's loop, with those two compiled into it. */
    size_t (*scan_records)(struct scanner *s, const uint8_t *data, size_t size, size_t stop);
} kernel;

/* Fills the checksum tables. Call it once, before anything else. */
void kernels_init(void);
/* What this processor runs, best first; NULL past the last. */
const kernel *kernel_at(size_t index);

/* NULL where the build or the processor lacks the instructions. */
const kernel *kernel_avx512(void);
const kernel *kernel_avx2(void);
const kernel *kernel_neon(void);

#endif
