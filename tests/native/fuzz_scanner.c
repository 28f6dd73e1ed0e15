/* The fuzz target. Besides memory faults, it aborts when two ways of scanning one input disagree, or when
   a record that it mended still holds an error.

   An input is three bytes of settings, then payloads, each after a length of two bytes. They get right
   checksums here, which no fuzzer would find. The input is also scanned as it is, for the framing.

   A fuzzer also seldom changes a list and all the lengths around it at once. So if the first setting is AS_LISTS
   or more, the input holds only packed runs, and the Examples are built here. */
#include "fuzz_scanner.h"

static const int64_t BOUNDS[] = {2, 100, 127, 128, 129, 258, 16383, 16384, 16385, 33708, WINDOW_MAX, WINDOW_MAX + 1,
                                 WINDOW_MAX + 2, 1ll << 31, 1ll << 40, INT64_MAX};
const char *const ID_FEATURES[RULES] = {"inputs", "targets", "decoder_input_ids", "labels"};
enum { PACKED = 7, AS_LISTS = 0xf0, FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES };

scanner *new_scanner(const kernel *k, const uint8_t *settings) {
    options chosen = {k, settings[1] & 1 ? 3 : INT64_MAX, settings[1] & 2 ? 1 << (settings[1] >> 6) : 0,
                      settings[2] & 3, {0}, 0};
    for (int f = 0; f < FAULTS; f++) chosen.kind_of[f] = 1ull << (f == END_MINUS_100 ? END_MINUS_1 : f);
    chosen.error_kinds = ((1ull << EMPTY_RECORD) - 1) | ~0ull << FIRST_SIGN;
    scanner *s = scanner_new(chosen, RULES);
    int64_t allowed[] = {IGNORE_INDEX, settings[1] & 4 ? -1 : IGNORE_INDEX};
    for (size_t i = 0; i < RULES; i++) {
        const uint8_t *name = (const uint8_t *)ID_FEATURES[i];
        rule r = {.bound = BOUNDS[settings[0] % 16],
                  .allowed = allowed,
                  .allowed_count = i == 3 || (i == 1 && settings[1] & 8) ? 2 : 0,
                  .bytes_are_wrong = i == 1,
                  .may_mend = i == 3 ? MEND_NEVER : i == 0 && settings[0] & 16 ? MEND_IN_PLACE : MEND_FREELY,
                  .pad = i == 3 ? IGNORE_INDEX : i == 2 && settings[0] & 32 ? -1 : settings[2] >> 2 & 1,
                  .eos = settings[2] & 8 ? 102 : 1,
                  .max_length = settings[2] & 16 ? 20 : -1,
                  .usual_length = settings[2] & 32 ? 8 : -1,
                  .partner = i < 2 ? -1 : 0,
                  .holds_ids = i != 2 || !(settings[1] & 16),
                  .keeps_ignore_index = i == 1,
                  .points_into_partner = i == 2 && settings[1] & 32,
                  .empty_is_sign = i < 3,
                  .error_signs = settings[2] & 64 ? 7 : 0,
                  .fillers = {IGNORE_INDEX, 0, 1},
                  .filler_count = settings[2] & 128 ? 1 : 3};
        scanner_add_rule(s, (span){name, name + strlen(ID_FEATURES[i])}, r);
    }
    scanner_link_partners(s);
    if (settings[0] >> 4 == PACKED) { /* As a tensor of int32, as bytes of each width, and as floats. */
        s->features[0]->packing = (packing){AS_TENSOR, 4, true, 3};
        s->features[4]->packing = (packing){AS_FLOATS, 4, true, 0};
        s->features[6]->packing = (packing){AS_BYTES, 1 << (settings[2] >> 2 & 3), settings[2] & 16, 0};
    }
    return s;
}

/* Scans a copy of exactly the right size, so that the sanitizer sees any read outside it. */
static size_t scan_copy(scanner *s, const uint8_t *data, size_t size) {
    uint8_t *copy = malloc(size + !size);
    if (size) memcpy(copy, data, size);
    size_t used = s->options.kernel->scan_records(s, copy, size, size);
    free(copy);
    return used;
}

static uint64_t mix(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3ull;
    return hash;
}

static uint64_t digest_of_feature(const feature *f) {
    int64_t totals[] = {f->records, f->ids, f->min, f->max, f->min_length, f->max_length, f->bytes_records,
                        f->float_records, f->min_non_negative};
    uint64_t hash = mix(mix(f->in_lists, f->name, f->name_size), totals, sizeof totals);
    for (int g = 0; g < GROUPS; g++) hash = mix(hash, &f->evidence[g], offsetof(evidence, last_serial));
    hash = mix(hash, f->signs, sizeof f->signs);
    return f->histograms ? mix(hash, f->histograms, sizeof *f->histograms) : hash;
}

uint64_t digest(const scanner *s) {
    uint64_t hash = mix((uint64_t)s->bad_records, s->counts, sizeof s->counts);
    for (size_t i = 0; i < s->feature_count; i++) {
        const feature *f = s->features[i];
        if (f->records || f->bytes_records || f->float_records) hash += digest_of_feature(f);
    }
    for (size_t i = 0; i < s->events.size / sizeof(event); i++) {
        const event *e = (const event *)s->events.bytes + i;
        hash = mix(mix(hash, e, offsetof(event, feature)), &e->fault, sizeof e->fault);
        hash = mix(hash, e->context, (size_t)e->context_size * sizeof *e->context);
        if (e->feature) hash = mix(hash, e->feature->name, e->feature->name_size);
    }
    return hash;
}

static size_t frame_payloads(span input, uint8_t *out) {
    uint8_t *at = out;
    while (span_size(input) >= 2) {
        size_t length = input.at[0] | input.at[1] << 8;
        input.at += 2;
        if (length > span_size(input)) length = span_size(input);
        at = put_record(crc32c_portable, at, input.at, length);
        input.at += length;
    }
    return (size_t)(at - out);
}

/* Writes backwards. Makes a field of all in [at, end), which is under 16 KiB. */
static uint8_t *wrap(uint8_t *at, const uint8_t *end, uint8_t tag) {
    size_t size = (size_t)(end - at);
    if (size >= 0x80) *--at = (uint8_t)(size >> 7);
    *--at = (uint8_t)(size >= 0x80 ? size | 0x80 : size);
    *--at = tag;
    return at;
}

/* Each run follows two bytes. The first has the feature in two bits, whether the record ends, and the ninth bit of
   the run's size. The second has the other eight. */
static size_t frame_lists(span input, uint8_t *out) {
    uint8_t payload[4096], *end = payload + sizeof payload, *front = end, *at = out;
    while (span_size(input) >= 2) {
        uint8_t flags = input.at[0], *entry_end = front;
        size_t size = (size_t)(flags & 8) << 5 | input.at[1], name_size = strlen(ID_FEATURES[flags % RULES]);
        input.at += 2;
        if (size > span_size(input)) size = span_size(input);
        front = memcpy(front - size, input.at, size);
        input.at += size;
        uint8_t *value = wrap(wrap(wrap(front, entry_end, TAG_1), entry_end, TAG_3), entry_end, TAG_2);
        uint8_t *name = memcpy(value - name_size, ID_FEATURES[flags % RULES], name_size);
        front = wrap(wrap(name, value, TAG_1), entry_end, TAG_1);
        if (!(flags & 4) && front - payload > 1024) continue;
        front = wrap(front, end, TAG_1);
        at = put_record(crc32c_portable, at, front, (size_t)(end - front));
        front = end;
    }
    return (size_t)(at - out);
}

/* No path may pass a record with a changed bit. */
static void require_stop_at_damage(const kernel *k, const uint8_t *settings, uint8_t *records, size_t size,
                                   uint64_t dice) {
    if (!size) return;
    size_t damaged = (size_t)(dice >> 8) % size, start = 0;
    while (start + load64(records + start) + FRAME_BYTES <= damaged) start += load64(records + start) + FRAME_BYTES;
    if (dice & 8) damaged = start + damaged % HEADER_BYTES;
    scanner *s = new_scanner(k, settings);
    records[damaged] ^= 1 << dice % 8;
    require(scan_copy(s, records, size) == start);
    records[damaged] ^= 1 << dice % 8;
    scanner_free(s);
}

/* A record that ends its buffer takes the general path, so this is the reference for the quick one. */
static uint64_t digest_record_by_record(const kernel *k, const uint8_t *settings, span records) {
    scanner *s = new_scanner(k, settings);
    while (!span_empty(records)) {
        size_t size = load64(records.at) + FRAME_BYTES;
        require(scan_copy(s, records.at, size) == size);
        records.at += size;
    }
    uint64_t hash = digest(s);
    scanner_free(s);
    return hash;
}

static void require_clean_repair(const scanner *mender, const uint8_t *settings) {
    scanner *s = new_scanner(mender->options.kernel, settings);
    require(scan_copy(s, mender->kept.bytes, mender->kept.size) == mender->kept.size);
    bool stripping_may_misalign = settings[2] & 64; /* Python leaves such features to itself. */
    require(stripping_may_misalign || (size_t)s->bad_records == mender->left.size / (5 * sizeof(int64_t)));
    scanner_free(s);
}

static void require_like_a_new_one(const scanner *used, span records, uint64_t expected) {
    scanner *s = scanner_like(used);
    require(scan_copy(s, records.at, span_size(records)) == span_size(records) && digest(s) == expected);
    results left = scanner_finish(s);
    results_free(&left);
}

uint64_t check_input(const uint8_t *data, size_t size) {
    if (!kernel_at(0)) kernels_init();
    if (size < SETTINGS_BYTES) return 0;
    span input = {data + SETTINGS_BYTES, data + size};
    uint8_t *framed = malloc(size * 64);
    size_t framed_size = data[0] >= AS_LISTS ? frame_lists(input, framed) : frame_payloads(input, framed);
    if (data[0] >= AS_LISTS) { /* The second time, all is familiar. */
        memcpy(framed + framed_size, framed, framed_size);
        framed_size *= 2;
    }
    uint64_t expected = digest_record_by_record(kernel_at(0), data, (span){framed, framed + framed_size});

    for (size_t i = 0; kernel_at(i); i++) {
        const kernel *k = kernel_at(i);
        scanner *s = new_scanner(k, data);
        require(scan_copy(s, framed, framed_size) == framed_size && digest(s) == expected);
        if (s->options.mend != MEND_OFF) require_clean_repair(s, data);
        scan_copy(s, framed, framed_size * data[1] / 256);
        scan_copy(s, input.at, span_size(input));
        require(find_header(k, data, size) == find_header(kernel_at(0), data, size));
        require_like_a_new_one(s, (span){framed, framed + framed_size}, expected);
        scanner_free(s);
        require_stop_at_damage(k, data, framed, framed_size, expected);
    }
    expected ^= check_fingerprints(data, input, (span){framed, framed + framed_size});
    free(framed);
    return expected ^ check_columns(data, input) ^ check_json(data, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_input(data, size);
    return 0;
}
