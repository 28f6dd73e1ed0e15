/* A record is a length, its checksum, the payload and its checksum. Damage is left to the caller. */
#include "scanner.h"

uint32_t masked_crc32c(const kernel *k, const uint8_t *data, size_t size) {
    uint32_t crc = k->crc32c(data, size);
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

HOT bool header_is_valid(const kernel *k, const uint8_t *at) { return masked_crc32c(k, at, 8) == load32(at + 8); }

HOT void count_kinds(scanner *s) {
    for (int kind = 0; kind < KINDS; kind++) s->counts[kind] += s->record_kinds >> kind & 1;
    s->bad_records += (s->record_kinds & ERROR_KINDS) != 0;
}

size_t scan_records(scanner *s, const uint8_t *data, size_t size, size_t stop) {
    const kernel *k = s->options.kernel;
    size_t used = 0;
    s->readable_end = data + size;
    while (used < stop && size - used >= HEADER_BYTES + FOOTER_BYTES && !s->out_of_memory) {
        const uint8_t *at = data + used;
        uint64_t length = load64(at);
        if (length > size - used - HEADER_BYTES - FOOTER_BYTES || !header_is_valid(k, at)) break;
        span payload = {at + HEADER_BYTES, at + HEADER_BYTES + length};
        if (masked_crc32c(k, payload.at, (size_t)length) != load32(payload.end)) break;

        s->serial++;
        s->record_kinds = 0;
        check_example(s, payload);
        if (s->record_kinds) count_kinds(s);
        span record = {at, payload.end + FOOTER_BYTES};
        if (s->options.mend != MEND_OFF) keep_mend_or_drop(s, record);
        used += span_size(record);
        s->offset += (int64_t)span_size(record);
        s->record++;
    }
    return used;
}

ptrdiff_t find_header(const kernel *k, const uint8_t *data, size_t size) {
    for (size_t at = 0; at + HEADER_BYTES <= size; at++) {
        if (load32(data + at + 4) != 0) continue;
        /* No header is all zeros, and zero-filled regions can be long. */
        while (at + 32 + HEADER_BYTES <= size &&
               !(load64(data + at) | load64(data + at + 8) | load64(data + at + 16) | load64(data + at + 24))) {
            at += 20;
        }
        if (load32(data + at + 4) == 0 && header_is_valid(k, data + at)) return (ptrdiff_t)at;
    }
    return -1;
}
