#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64
#include "source.h"

#if defined(_WIN32)
/* Windows cannot read at a position without moving that of Python's stream. */
#define pread(descriptor, room, size, position) (-1)
#else
#include <unistd.h>
#endif

enum { PAGE = 4096, CACHE_LINE = 64 };

const uint8_t *bytes_at(scanner *s, const source *from, int64_t position, size_t size) {
    if (position < 0) return NULL;
    if (from->descriptor == IN_MEMORY) {
        size_t all = span_size(from->memory);
        return (uint64_t)position <= all && size <= all - (size_t)position ? from->memory.at + position : NULL;
    }
    uint8_t *room = buffer_reserve(s, &s->read, size + PAGE);
    if (!room) return NULL;
    /* Some processors copy four times slower to an address just past the source's, within a page. */
    room += ((uintptr_t)position / CACHE_LINE * CACHE_LINE - (uintptr_t)room) % PAGE;
    return pread(from->descriptor, room, size, position) == (ptrdiff_t)size ? room : NULL;
}
