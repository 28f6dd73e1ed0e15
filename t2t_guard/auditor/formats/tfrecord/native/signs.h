#ifndef T2T_SIGNS_H
#define T2T_SIGNS_H

#include "lists.h"

/* Call it once every feature of the record has its length. */
void note_signs(scanner *s, feature *f);

/* The same, quickly, for a feature of a usual Example. */
HOT void note_usual_signs(scanner *s, feature *f) {
    bool is_quiet = f->run && (uint64_t)f->length - (uint64_t)f->quiet_length <= f->quiet_span &&
                    !f->starts_filler[*f->run & 0x7f] &&
                    (!f->partner || (f->partner->length == f->length && !f->rule.points_into_partner));
    if (!LIKELY(is_quiet)) note_signs(s, f);
}

#endif
