/* A scanner's memory: its features, found by name, and its buffers. */
#include "scanner.h"

#include <stdlib.h>

scanner *scanner_new(options options, size_t rule_count) {
    scanner *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    size_t capacity = 2 * rule_count + MAX_OTHER_FEATURES;
    s->options = options;
    s->features = malloc(capacity * sizeof *s->features);
    s->present = malloc((capacity + 1) * sizeof *s->present);
    if (s->features && s->present) return s;
    scanner_free(s);
    return NULL;
}

static void feature_free(feature *f) {
    free(f->rule.allowed);
    free(f->histograms);
    free(f);
}

results results_of(const scanner *s) {
    results r = {{0}, s->bad_records, s->features_overflowed, s->features, s->feature_count, s->events};
    memcpy(r.counts, s->counts, sizeof r.counts);
    return r;
}

results scanner_finish(scanner *s) {
    results r = results_of(s);
    size_t size = r.feature_count * sizeof *r.features;
    feature **few = malloc(size + 1);
    if (few) r.features = memcpy(few, s->features, size);
    else s->features = NULL;
    s->feature_count = 0;
    s->events.bytes = NULL;
    scanner_free(s);
    return r;
}

void results_free(results *r) {
    for (size_t i = 0; i < r->feature_count; i++) feature_free(r->features[i]);
    free(r->features);
    free(r->events.bytes);
}

void scanner_free(scanner *s) {
    if (!s) return;
    for (size_t i = 0; i < s->feature_count; i++) feature_free(s->features[i]);
    free(s->features);
    free(s->present);
    buffer owned[] = {s->events, s->found, s->kept, s->changes, s->left, s->read, s->saved, s->header, s->offsets};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i].bytes);
    free(s);
}

static feature **bucket_of(scanner *s, span name) {
    uint32_t hash = 2166136261u; /* FNV-1a */
    while (!span_empty(name)) hash = (hash ^ *name.at++) * 16777619u;
    return &s->buckets[hash % NAME_BUCKETS];
}

/* An entry of ids under 128 bytes long is `0a size`, the key `0a name_size name`, and `12 n+4 1a n+2 0a n` before
   n bytes of ids. Its pattern is for an n of 1. The key's takes in the 12. */
static void set_patterns(feature *f) {
    size_t size = f->name_size;
    if (size > MAX_KEY_NAME) return;
    uint8_t entry[MAX_KEY_NAME + 10] = {TAG_1, (uint8_t)(size + 9), TAG_1, (uint8_t)size};
    memcpy(entry + 4, f->name, size);
    memcpy(entry + 4 + size, (uint8_t[]){TAG_2, 5, TAG_3, 3, TAG_1, 1}, 6);
    memcpy(f->key.bytes, entry + 2, size + 3);
    memset(f->key.mask, 0xff, size + 3);
    if (size > MAX_SHORT_NAME) return;
    pattern *p = &f->short_entry;
    memcpy(p->bytes, entry, size + 10);
    memset(p->mask, 0xff, size + 10);
    p->lengths[1] = p->lengths[size + 5] = p->lengths[size + 7] = p->lengths[size + 9] = 0xff;
}

static feature *add_feature(scanner *s, span name, bool in_lists) {
    feature *f = calloc(1, sizeof *f + span_size(name));
    if (!f) {
        s->out_of_memory = true;
        return NULL;
    }
    f->name = (uint8_t *)(f + 1);
    f->name_size = span_size(name);
    memcpy(f->name, name.at, f->name_size);
    set_patterns(f);
    f->name_is_utf8 = is_utf8(name);
    f->in_lists = in_lists;
    f->min = f->min_non_negative = f->min_length = INT64_MAX;
    f->quiet_span = UINT64_MAX;
    f->highest_filler = -1;
    f->max = INT64_MIN;
    f->window.low = 1;
    f->rule.eos = -1;
    for (int g = 0; g < GROUPS; g++) {
        f->evidence[g].low = INT64_MAX;
        f->evidence[g].high = INT64_MIN;
    }
    feature **bucket = bucket_of(s, name);
    f->next_in_bucket = *bucket;
    f->index = s->feature_count;
    *bucket = s->features[s->feature_count++] = f;
    return f;
}

static void set_quiet_range(feature *f) {
    const rule *r = &f->rule;
    int64_t low = r->usual_length > 0 ? r->usual_length : 1, high = r->max_length < 0 ? INT64_MAX : r->max_length;
    if (r->usual_length >= 0 && r->usual_length < high) high = r->usual_length;
    f->quiet_length = low <= high ? low : INT64_MAX;
    f->quiet_span = low <= high ? (uint64_t)(high - low) : 0;
    for (size_t i = 0; i < r->filler_count; i++) {
        f->starts_filler[r->fillers[i] & 0x7f] = true;
        if (r->fillers[i] > f->highest_filler) f->highest_filler = r->fillers[i];
    }
}

void scanner_link_partners(scanner *s) {
    for (size_t i = 0; i < s->ruled_count; i++) {
        feature *f = s->features[i];
        uint64_t partner = (uint64_t)f->rule.partner;
        if (partner < s->ruled_count / 2) f->partner = s->features[2 * partner + f->in_lists];
    }
}

void scanner_add_rule(scanner *s, span name, rule rule) {
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        feature *f = add_feature(s, name, in_lists);
        if (!f) return;
        s->ruled_count++;
        f->has_rule = true;
        f->is_id = rule.holds_ids;
        f->rule = rule;
        set_quiet_range(f);
        f->rule.allowed = malloc((rule.allowed_count + 1) * sizeof *rule.allowed);
        bool is_drawn = s->options.sample_step && f->is_id;
        if (is_drawn) f->histograms = calloc(1, sizeof *f->histograms);
        if (!f->rule.allowed || (is_drawn && !f->histograms)) {
            s->out_of_memory = true;
            return;
        }
        for (size_t i = 0; i < rule.allowed_count; i++) f->rule.allowed[i] = rule.allowed[i];
    }
}

scanner *scanner_like(const scanner *s) {
    scanner *copy = scanner_new(s->options, s->ruled_count / 2);
    for (size_t i = 0; copy && !copy->out_of_memory && i < s->ruled_count; i += 2) {
        const feature *f = s->features[i];
        scanner_add_rule(copy, (span){f->name, f->name + f->name_size}, f->rule);
        if (!copy->out_of_memory) copy->features[i]->packing = f->packing;
    }
    if (copy && !copy->out_of_memory) {
        scanner_link_partners(copy);
        return copy;
    }
    scanner_free(copy);
    return NULL;
}

feature *scanner_feature(scanner *s, span name, bool in_lists) {
    size_t size = span_size(name);
    for (feature *f = *bucket_of(s, name); f; f = f->next_in_bucket) {
        if (f->name_size == size && f->in_lists == in_lists && !memcmp(f->name, name.at, size)) return f;
    }
    if (size <= MAX_NAME_BYTES && s->feature_count - s->ruled_count < MAX_OTHER_FEATURES) {
        return add_feature(s, name, in_lists);
    }
    s->features_overflowed = true;
    return NULL;
}

uint8_t *buffer_grow(scanner *s, buffer *b, size_t size) {
    size_t capacity = b->size + b->size / 2 + size + 4096;
    uint8_t *bytes = realloc(b->bytes, capacity);
    if (!bytes) {
        s->out_of_memory = true;
        return NULL;
    }
    b->bytes = bytes;
    b->capacity = capacity;
    return bytes + b->size;
}

event *keep_event(scanner *s, const feature *f, fault fault) {
    event *e = (event *)buffer_reserve(s, &s->events, sizeof *e);
    if (!e) return NULL;
    s->events.size += sizeof *e;
    *(is_error(s, fault) ? &s->errors_kept : &s->warnings_kept) += 1;
    *e = (event){.record = s->record, .offset = s->offset, .feature = f, .fault = fault};
    return e;
}
