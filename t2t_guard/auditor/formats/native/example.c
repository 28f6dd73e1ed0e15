/* The walk through an Example or a SequenceExample. */
#include "example.h"

typedef struct {
    bool value_first, stray_bytes, unknown_fields, has_lists, has_entries;
} oddities;

/* Values are judged only after the walk, because the last entry of a name wins. */
static fault collect_entries(scanner *s, span map, bool in_lists, oddities *odd) {
    while (!span_empty(map)) {
        span name, value;
        if (!take_entry(&map, &name, &value, &odd->value_first, &s->long_length)) return BAD_ENTRY;
        odd->has_entries = true;
        odd->has_lists |= in_lists;
        feature *f = scanner_feature(s, name, in_lists);
        if (!f) continue;
        if (f->serial != s->serial) {
            f->serial = s->serial;
            f->duplicate = NO_FAULT;
            f->value = value;
            s->present[s->present_count++] = f;
            continue;
        }
        bool had_kind = !span_empty(f->value) || f->duplicate == AMBIGUOUS_DUPLICATE;
        f->duplicate = had_kind && span_empty(value) && !in_lists ? AMBIGUOUS_DUPLICATE : DUPLICATE;
        f->value = value;
    }
    return NO_FAULT;
}

static fault collect_features(scanner *s, span payload, oddities *odd) {
    while (!span_empty(payload)) {
        const uint8_t *start = payload.at;
        uint64_t tag;
        span body = {NULL, NULL};
        if (!take_varint(&payload, &tag)) return NOT_EXAMPLE;
        tag &= UINT32_MAX;
        bool is_map = tag == TAG_1 || tag == TAG_2;
        if (is_map && payload.at - start > 1) return HIDDEN_FEATURES;
        body_status status = skip_value(&payload, tag, &body, &s->long_length);
        if (status == BODY_NO_LENGTH || (is_map && status == BODY_OVERRUNS)) return NOT_EXAMPLE;
        if (is_map) {
            fault fault = collect_entries(s, body, tag == TAG_2, odd);
            if (fault != NO_FAULT) return odd->unknown_fields && !odd->has_entries ? NOT_EXAMPLE : fault;
        } else {
            odd->unknown_fields = true;
            odd->stray_bytes |= status == BODY_OVERRUNS || tag < 8;
        }
    }
    if (odd->unknown_fields && !odd->has_entries) return NOT_EXAMPLE;
    return odd->value_first && odd->has_lists ? BAD_ENTRY : NO_FAULT;
}

void check_feature(scanner *s, feature *f) {
    f->length = -1;
    list l = open_value(f, &s->long_length);
    if (l.fault == NOT_PACKED) f->bytes_records++;
    if (l.fault != NO_FAULT && (l.fault != NOT_PACKED || f->has_rule)) report(s, f, l.fault);
    if (l.kind == INTEGERS) {
        if (l.packing ? check_packed_run(s, f, l) : !f->in_lists && !l.tagged && check_padded_run(s, f, l.values)) return;
        fault fault = check_ids(s, f, l);
        if (fault != NO_FAULT) report(s, f, fault == BAD_VARINT && !f->is_id ? BAD_OTHER_VARINT : fault);
    } else if (l.kind == FLOATS) {
        f->float_records++;
        if (f->is_id) report(s, f, FLOAT_IDS);
    } else if (l.kind == BYTES) {
        f->bytes_records++;
        if (f->rule.bytes_are_wrong) report(s, f, BYTES_AMONG_IDS);
    }
}

void check_example(scanner *s, span payload) {
    oddities odd = {false, false, false, false, false};
    s->serial++;
    s->present_count = 0;
    s->long_length = false;
    fault fault = collect_features(s, payload, &odd);
    if (fault != NO_FAULT) {
        report(s, NULL, fault);
        if (s->search) s->serial++; /* It has no features to compare. */
        return;
    }
    for (size_t i = 0; i < s->present_count; i++) {
        feature *f = s->present[i];
        if (f->duplicate != NO_FAULT) report(s, f, f->duplicate);
        if (!f->name_is_utf8) report(s, f, BAD_NAME);
        check_feature(s, f);
    }
    for (size_t i = 0; i < s->present_count; i++) note_signs(s, s->present[i]);
    if (!odd.has_entries) report(s, NULL, EMPTY_RECORD);
    if (odd.value_first) report(s, NULL, VALUE_FIRST);
    if (s->long_length) report(s, NULL, LONG_LENGTH);
    if (odd.stray_bytes) report(s, NULL, STRAY_BYTES);
}

feature *take_usual_entry(scanner *s, span *map, span *value) {
    span name;
    bool is_odd = false;
    if (!take_entry(map, &name, value, &is_odd, &is_odd) || is_odd) return NULL;
    feature *f = scanner_feature(s, name, false);
    if (!f || !f->name_is_utf8) return NULL;
    if (!f->usual_bit) {
        if (s->usual_count == USUAL_FEATURES) return NULL;
        f->usual_bit = 1ull << s->usual_count;
        s->usual[s->usual_count++] = f;
        if (f->partner) s->partnered |= f->usual_bit;
    }
    if (f->name_size <= MAX_KEY_NAME) *guess_for(s, name.at, f->name_size) = f;
    return f;
}

void check_unfamiliar(scanner *s, uint64_t uncounted, uint64_t suspect) {
    s->long_length = false;
    for (size_t i = 0; i < s->present_count; i++) {
        feature *f = s->present[i];
        if (!(f->usual_bit & uncounted)) continue;
        span run = {f->min < 0 ? only_run(f->value, INTEGERS) : NULL, f->value.end};
        if (!run.at || !check_padded_run(s, f, run)) check_feature(s, f);
        else if (!f->partner && has_quiet_length(f) && opens_with_word(f, run)) suspect &= ~f->usual_bit;
    }
    for (size_t i = 0; i < s->present_count; i++) {
        if (s->present[i]->usual_bit & suspect) note_signs(s, s->present[i]);
    }
    if (s->long_length) report(s, NULL, LONG_LENGTH);
}
