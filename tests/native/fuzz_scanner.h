#include "crc32c.h"
#include "framing.h"

/* Runs one input through every kernel. Returns a hash of all that they found. */
uint64_t check_input(const uint8_t *data, size_t size);
