/* What one sequence shows by its length, or by holding nothing. checks/signs.py is the reference. */
#include "signs.h"

static void note_sign(scanner *s, feature *f, sign sign, int64_t position, int64_t value, int64_t limit) {
    count_sign(f, sign, s->record);
    bool is_fault = FIRST_SIGN + (int)sign < FAULTS && f->rule.error_signs >> sign & 1;
    event *e = is_fault ? report(s, f, (fault)(FIRST_SIGN + sign)) : NULL;
    if (!e) return;
    e->position = position;
    e->value = value;
    e->limit = limit;
}

static bool has_only_fillers(const feature *f) {
    bool ignored;
    list values = open_value(f, &ignored);
    for (int64_t id; next_id(&values, &id);) {
        if (!is_filler(f, id)) return false;
    }
    return true;
}

static void check_positions(scanner *s, feature *f, int64_t limit) {
    bool ignored;
    list values = open_value(f, &ignored);
    for (int64_t position = 0, id; next_id(&values, &id); position++) {
        if (id < limit) continue;
        note_sign(s, f, POINTS_OUTSIDE, position, id, limit);
        return;
    }
}

void note_signs(scanner *s, feature *f) {
    const rule *r = &f->rule;
    int64_t length = f->length;
    if (!f->has_rule || length < 0) return;
    const feature *partner = f->partner;
    if (partner && partner->serial == s->serial && partner->length >= 0) {
        if (r->points_into_partner) check_positions(s, f, partner->length);
        else if (length != partner->length) note_sign(s, f, LENGTH_DIFFERS, 0, length, partner->length);
    }
    if (r->max_length >= 0 && length > r->max_length) note_sign(s, f, TOO_LONG, 0, length, r->max_length);
    if (r->usual_length >= 0 && length != r->usual_length) note_sign(s, f, UNUSUAL_LENGTH, 0, length, r->usual_length);
    if (length ? has_only_fillers(f) : r->empty_is_sign) note_sign(s, f, ONLY_FILLERS, 0, length, 0);
}
