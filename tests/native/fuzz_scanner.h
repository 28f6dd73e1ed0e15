#include <stdlib.h>

#include "crc32c.h"
#include "framing.h"

enum { SETTINGS_BYTES = 3, RULES = 4 };
extern const char *const ID_FEATURES[RULES];

static inline void require(bool condition) {
    if (!condition) abort();
}

scanner *new_scanner(const kernel *k, const uint8_t *settings);
uint64_t digest(const scanner *s);

/* Each checks one input, and returns a hash of all that was found. The first calls the others. */
uint64_t check_input(const uint8_t *data, size_t size);
uint64_t check_columns(const uint8_t *settings, span input);
uint64_t check_json(const uint8_t *settings, span input);
uint64_t check_fingerprints(const uint8_t *settings, span input, span framed);
