#include "lists.h"

static list unreadable(fault fault) { return (list){.kind = NO_KIND, .fault = fault}; }

/* TensorFlow ignores all after the first list, or after its first packed run; protobuf does not. */
static fault check_ignored(span rest, value_kind kind, bool inside_list, bool *long_length) {
    while (!span_empty(rest)) {
        uint64_t tag;
        span body = {NULL, NULL};
        if (!take_varint(&rest, &tag) || tag < 8 || skip_value(&rest, tag, &body, long_length) != BODY_WHOLE) {
            return BAD_LENGTH;
        }
        if (inside_list) {
            if (tag == (kind == FLOATS ? TAG_FIXED32_1 : TAG_VARINT_1)) return LOST_VALUES;
            if (tag == TAG_1 && !span_empty(body)) return LOST_VALUES;
        } else if (tag == BYTES || tag == FLOATS || tag == INTEGERS) {
            if (tag != (uint64_t)kind || !span_empty(body)) return LOST_VALUES;
        }
    }
    return NO_FAULT;
}

static bool all_are_tagged(span values, value_kind kind, bool *long_length) {
    span ignored;
    while (!span_empty(values)) {
        bool ok = kind == BYTES ? take_field(&values, TAG_1, &ignored, long_length)
                                : take_tag(&values, TAG_FIXED32_1) && skip_bytes(&values, 4);
        if (!ok) return false;
    }
    return true;
}

/* The parser of a SequenceExample's steps raises on what the Example parser ignores. */
static list open_list(span feature, bool is_step, bool *long_length) {
    list l = {.kind = NO_KIND, .fault = NO_FAULT};
    if (span_empty(feature)) return l;
    uint8_t tag = *feature.at++;
    if (tag != BYTES && tag != FLOATS && tag != INTEGERS) return unreadable(BAD_LIST);
    l.kind = (value_kind)tag;

    span body;
    body_status status = take_body(&feature, &body, long_length);
    if (status == BODY_NO_LENGTH) return unreadable(BAD_LIST);
    if (status == BODY_OVERRUNS) l.fault = BAD_LENGTH;

    if (l.kind != BYTES && take_tag(&body, TAG_1)) {
        status = take_body(&body, &l.values, long_length);
        if (status == BODY_NO_LENGTH) return unreadable(BAD_LIST);
        if (status == BODY_OVERRUNS || (l.kind == FLOATS && span_size(l.values) % 4)) l.fault = BAD_LENGTH;
    } else {
        if (l.kind != INTEGERS && !all_are_tagged(body, l.kind, long_length)) return unreadable(BAD_LIST);
        l.values = body;
        l.tagged = true;
        body.at = body.end;
    }
    if (is_step && (l.fault != NO_FAULT || !span_empty(body) || !span_empty(feature))) return unreadable(BAD_LIST);
    if (l.fault == NO_FAULT) l.fault = check_ignored(body, l.kind, true, long_length);
    if (l.fault == NO_FAULT) l.fault = check_ignored(feature, l.kind, false, long_length);
    return l;
}

list open_feature(span feature, bool *long_length) { return open_list(feature, false, long_length); }

list open_feature_list(span steps, bool *long_length) {
    list whole = {.kind = NO_KIND, .fault = NO_FAULT, .steps = steps};
    while (!span_empty(steps)) {
        span feature;
        if (!take_field(&steps, TAG_1, &feature, long_length)) return unreadable(BAD_LIST);
        list step = open_list(feature, true, long_length);
        if (step.fault != NO_FAULT) return step;
        if (step.kind == NO_KIND) continue;
        if (whole.kind != NO_KIND && whole.kind != step.kind) return unreadable(MIXED_STEPS);
        whole.kind = step.kind;
    }
    return whole;
}

/* A TensorProto's type, shape and content, in that order and nothing else. */
static bool open_tensor(span tensor, list *l) {
    enum { TAG_CONTENT = 0x22, TAG_INT32S = 0x3a, TAG_INT64S = 0x52 };
    uint64_t number, count = 1;
    span shape, dimension;
    bool ignored;
    if (!take_tag(&tensor, TAG_VARINT_1) || !take_varint(&tensor, &number)) return false;
    if (number != (uint64_t)l->packing->tensor_type || !take_field(&tensor, TAG_2, &shape, &ignored)) return false;
    while (!span_empty(shape)) {
        number = 0;
        if (!take_field(&shape, TAG_2, &dimension, &ignored)) return false;
        if (take_tag(&dimension, TAG_VARINT_1) && !take_varint(&dimension, &number)) return false;
        if (!span_empty(dimension) || number > INT32_MAX || (count *= number) > INT32_MAX) return false;
    }
    l->values = tensor;
    if (span_empty(tensor)) return !count;
    uint8_t tag = *tensor.at;
    if (!take_field(&tensor, tag, &l->values, &ignored) || !span_empty(tensor)) return false;
    if (tag == TAG_CONTENT) return span_size(l->values) == count * (uint64_t)l->width;
    span run = l->values;
    l->width = 0;
    return count == 1 && (tag == TAG_INT32S || tag == TAG_INT64S) && take_varint(&run, &number) && span_empty(run);
}

static bool next_packed(list *l) {
    bool ignored;
    if (!take_field(&l->steps, TAG_1, &l->values, &ignored)) return false;
    l->width = l->packing->width;
    return l->packing->form == AS_TENSOR ? open_tensor(l->values, l) : span_size(l->values) % (size_t)l->width == 0;
}

list unpack(list stored, const packing *p) {
    list l = {.kind = INTEGERS, .fault = stored.fault, .packing = p};
    if (p->form == AS_FLOATS) {
        l.values = stored.values;
        l.width = sizeof(float);
        bool is_packed = !stored.tagged || span_empty(stored.values);
        return stored.kind == FLOATS && is_packed && stored.fault == NO_FAULT ? l : stored;
    }
    if (stored.kind == NO_KIND) return stored;
    if (stored.kind != BYTES) return unreadable(NOT_PACKED);
    l.steps = stored.values;
    for (list rest = l; !span_empty(rest.steps);) {
        if (!next_packed(&rest)) return unreadable(NOT_PACKED);
    }
    return l;
}

int64_t take_packed(list *l) {
    const uint8_t *at = l->values.at;
    l->values.at += l->width;
    if (l->packing->form == AS_FLOATS) { /* As ../masks.py does. */
        float real;
        memcpy(&real, at, sizeof real);
        return real > 0 || real <= -1000 ? 1 : real == 0 ? 0 : -1;
    }
    int64_t value = value_at(at, 0, l->width, l->packing->is_signed);
    return value < 0 && !l->packing->is_signed ? INT64_MAX : value;
}

bool next_step(list *l) {
    if (l->packing) return next_packed(l);
    span feature;
    bool ignored;
    if (!take_field(&l->steps, TAG_1, &feature, &ignored)) return false;
    list step = open_list(feature, true, &ignored);
    l->values = step.values;
    l->tagged = step.tagged;
    return true;
}
