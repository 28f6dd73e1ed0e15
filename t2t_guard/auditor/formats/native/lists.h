/* The values of one Feature or FeatureList, read as TensorFlow's fast parser reads them. */
#ifndef T2T_LISTS_H
#define T2T_LISTS_H

#include "scanner.h"

/* The numbers are the tags of Feature's oneof. */
typedef enum { NO_KIND = 0, BYTES = TAG_1, FLOATS = TAG_2, INTEGERS = TAG_3 } value_kind;

typedef struct {
    value_kind kind; /* NO_KIND also when TensorFlow raises. */
    fault fault;
    span values;
    bool tagged; /* Each value follows a tag of its own. */
    span steps;  /* Of a FeatureList, or of a BytesList that holds integers: those not yet opened. */
    const packing *packing;
    int width; /* Of each value; 0 for varints. */
} list;

list open_feature(span feature, bool *long_length);
list open_feature_list(span steps, bool *long_length);
/* As integers. Unreadable if it is not packed so, unless the packing is AS_FLOATS. */
list unpack(list stored, const packing *p);
int64_t take_packed(list *l);
/* Moves a list on to its next step. False after the last. */
bool next_step(list *l);

HOT list open_value(const feature *f, bool *long_length) {
    if (f->in_lists) return open_feature_list(f->value, long_length);
    list l = open_feature(f->value, long_length);
    return LIKELY(!f->packing.form) ? l : unpack(l, &f->packing);
}

/* The next integer. At the end, returns false; on a fault, also sets the list's kind to NO_KIND. */
HOT bool next_id(list *l, int64_t *id) {
    while (span_empty(l->values)) {
        if (!next_step(l)) return false;
    }
    if (!LIKELY(!l->width)) {
        *id = take_packed(l);
        return true;
    }
    bool has_tag = !l->tagged || take_tag(&l->values, TAG_VARINT_1);
    if (LIKELY(has_tag && span_size(l->values) >= 4)) {
        /* Up to three bytes without a branch on their number, which cannot be predicted. */
        uint32_t word = load32(l->values.at);
        uint32_t second = word >> 7 & 1, third = second & word >> 15;
        if (LIKELY(!(third & word >> 23))) {
            *id = (word & 0x7f) | (word >> 1 & 0x3f80 & (0 - second)) | (word >> 2 & 0x1fc000 & (0 - third));
            l->values.at += 1 + second + third;
            return true;
        }
    }
    uint64_t bits;
    if (has_tag && take_varint(&l->values, &bits)) {
        *id = (int64_t)bits;
        return true;
    }
    l->kind = NO_KIND;
    l->fault = has_tag ? BAD_VARINT : BAD_LIST;
    return false;
}

#endif
