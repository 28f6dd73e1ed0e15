#ifndef T2T_SIGNS_H
#define T2T_SIGNS_H

#include "lists.h"

/* Call it once every feature of the record has its length. */
void note_signs(scanner *s, feature *f);

HOT void count_sign(feature *f, sign sign, int64_t record) {
    sign_count *seen = &f->signs[sign];
    if (seen->records < SIGN_EXAMPLES) seen->examples[seen->records] = record;
    seen->records++;
}

HOT bool is_filler(const feature *f, int64_t value) {
    for (size_t i = 0; i < f->rule.filler_count; i++) {
        if (f->rule.fillers[i] == value) return true;
    }
    return false;
}

/* The quick tests below say "no" when unsure. */

HOT bool has_quiet_length(const feature *f) { return (uint64_t)f->length - (uint64_t)f->quiet_length <= f->quiet_span; }

/* Whether the first or second id of a packed run is no filler. Many sequences start with a special token. */
HOT bool opens_with_word(const feature *f, span run) {
    if (LIKELY(!f->starts_filler[*run.at & 0x7f])) return true;
    while (*run.at++ >= 0x80) continue;
    return run.at < run.end && !f->starts_filler[*run.at & 0x7f];
}

HOT bool suits_partner(const scanner *s, const feature *f) {
    const feature *partner = f->partner;
    if (partner->serial != s->serial) return true;
    return f->rule.points_into_partner ? f->max < partner->length : f->length == partner->length;
}

#endif
