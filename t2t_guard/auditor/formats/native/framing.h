/* A record is a length, its checksum, the payload and its checksum. Damage is left to the caller. */
#ifndef T2T_FRAMING_H
#define T2T_FRAMING_H

#include "fingerprints.h"

enum { MAX_SKIMMED_BYTES = 256 };

/* Where the first valid header of a record under 4 GiB starts; -1 if there is none. */
ptrdiff_t find_header(const kernel *k, const uint8_t *data, size_t size);

HOT uint32_t masked_crc32c(crc_function *crc32c, const uint8_t *data, size_t size) {
    uint32_t crc = crc32c(data, size);
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

HOT bool header_is_valid(crc_function *crc32c, const uint8_t *at) {
    return masked_crc32c(crc32c, at, 8) == load32(at + 8);
}

/* Returns its end. */
HOT uint8_t *put_record(crc_function *crc32c, uint8_t *at, const uint8_t *payload, uint64_t length) {
    memcpy(at, &length, 8);
    memcpy(at + HEADER_BYTES, payload, (size_t)length);
    uint32_t crcs[] = {masked_crc32c(crc32c, at, 8), masked_crc32c(crc32c, payload, (size_t)length)};
    memcpy(at + 8, &crcs[0], 4);
    memcpy(at + HEADER_BYTES + length, &crcs[1], 4);
    return at + HEADER_BYTES + length + FOOTER_BYTES;
}

/* By its checksum, so that the sample does not depend on how a file is cut into parts. */
HOT bool is_in_sample(int64_t step, uint32_t checksum) { return !((checksum | 1ull << 32) & (uint64_t)(step - 1)); }

HOT void count_kinds(scanner *s) {
    for (int kind = 0; s->record_kinds >> kind; kind++) s->counts[kind] += s->record_kinds >> kind & 1;
    s->bad_records += (s->record_kinds & s->options.error_kinds) != 0;
}

/* Checks whole, intact records that start before `stop`. Returns the bytes used, and advances
   s->record and s->offset, which the caller sets. */
HOT size_t scan_records_with(crc_function *crc32c, match_function *matches, count_function *count_within, scanner *s,
                             const uint8_t *data, size_t size, size_t stop) {
    size_t used = 0;
    s->readable_end = data + size;
    while (used < stop && size - used >= HEADER_BYTES + FOOTER_BYTES && !s->out_of_memory) {
        const uint8_t *at = data + used;
        uint64_t length = load64(at);
        if (length > size - used - HEADER_BYTES - FOOTER_BYTES || !header_is_valid(crc32c, at)) break;
        span payload = {at + HEADER_BYTES, at + HEADER_BYTES + length};
        if (masked_crc32c(crc32c, payload.at, (size_t)length) != load32(payload.end)) break;

        s->record_kinds = 0;
        s->is_drawn = is_in_sample(s->options.sample_step, load32(payload.end));
        usualness found = s->is_drawn ? NOT_USUAL : check_usual_example(s, payload, matches, count_within);
        if (!LIKELY(found != NOT_USUAL)) check_example(s, payload);
        if (s->record_kinds) count_kinds(s);
        if (s->search) search_record(s, !used);
        span record = {at, payload.end + FOOTER_BYTES};
        if (s->options.mend != MEND_OFF) copy_or_mend(s, record);
        used += span_size(record);
        s->offset += (int64_t)span_size(record);
        s->record++;
        bool needs_hashes = s->search && !s->sought[0]->keys.words; /* A skim tests only keys. */
        if (found == FAMILIAR && length < MAX_SKIMMED_BYTES && used < stop && !needs_hashes) {
            used += s->options.kernel->skim_records(s, data + used, size - used, stop - used);
        }
    }
    return used;
}

#endif
