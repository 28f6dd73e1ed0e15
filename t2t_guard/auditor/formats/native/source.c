#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64
#include "source.h"

#if defined(_WIN32)

/* There, a read at a position would move that of Python's stream, and a path is not bytes. */
static const uint8_t *read_at(scanner *s, int descriptor, int64_t position, size_t size) {
    (void)s, (void)descriptor, (void)position, (void)size;
    return NULL;
}

const uint8_t *whole_file(scanner *s, const char *path, size_t size) {
    (void)s, (void)path, (void)size;
    return NULL;
}

#else

#include <fcntl.h>
#include <unistd.h>

enum { PAGE = 4096, CACHE_LINE = 64 };

/* Some processors copy four times slower to an address just past the source's, within a page. */
static uint8_t *room_for(scanner *s, int64_t position, size_t size) {
    uint8_t *room = buffer_reserve(s, &s->read, size + PAGE);
    return room ? room + ((uintptr_t)position / CACHE_LINE * CACHE_LINE - (uintptr_t)room) % PAGE : NULL;
}

static const uint8_t *read_at(scanner *s, int descriptor, int64_t position, size_t size) {
    held_bytes *held = &s->held;
    uint64_t skipped = (uint64_t)(position - held->position);
    bool is_held = held->ahead && skipped < span_size(held->bytes) && size <= span_size(held->bytes) - skipped;
    if (is_held) return held->bytes.at + skipped;
    uint8_t *room = room_for(s, position, size + held->ahead);
    ssize_t got = room ? pread(descriptor, room, size + held->ahead, position) : -1;
    held->position = position;
    held->bytes = (span){room, got > 0 ? room + got : room};
    return got >= (ssize_t)size ? room : NULL;
}

const uint8_t *whole_file(scanner *s, const char *path, size_t size) {
    uint8_t *room = size && size < INT32_MAX ? room_for(s, 0, size + 1) : NULL;
    int descriptor = room ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (descriptor < 0) return NULL;
    bool is_whole = pread(descriptor, room, size + 1, 0) == (ssize_t)size;
    close(descriptor);
    return is_whole ? room : NULL;
}

#endif

const uint8_t *bytes_at(scanner *s, const source *from, int64_t position, size_t size) {
    if (position < 0) return NULL;
    if (from->descriptor != IN_MEMORY) return read_at(s, from->descriptor, position, size);
    size_t all = span_size(from->memory);
    return (uint64_t)position <= all && size <= all - (size_t)position ? from->memory.at + position : NULL;
}
