#include "ids.h"

/* Histograms reach this many bounds out. One wild id must not squeeze the rest into a single bin. */
enum { HISTOGRAM_REACH = 4 };

static void update_window(feature *f) {
    int64_t low = f->min_non_negative, high = f->max < WINDOW_MAX ? f->max : WINDOW_MAX;
    if (f->is_id && high >= f->rule.bound) high = f->rule.bound - 1;
    if (low > high || is_in_bytes(f)) return; /* It was empty before too: a window only grows. */
    f->window = window_between((int32_t)low, (int32_t)high);
    f->is_plain = true;
    bool is_lowest_good = !f->is_id || !is_bad_id(&f->rule, f->min);
    f->ignored = f->min < 0 && f->min >= -128 && is_lowest_good ? (uint8_t)f->min : 0;
}

/* A record of the sample stands for `weight` records. */
static void draw_good_ids(feature *f, list values, int64_t weight) {
    histograms *h = f->histograms;
    add_to_histogram(&h->lengths, f->length, weight);
    for (int64_t id; next_id(&values, &id);) {
        if (id >= 0 && id < f->rule.bound) add_to_histogram(&h->good, id, weight);
    }
}

static void draw_bad_ids(feature *f, int64_t id, int64_t count) {
    histograms *h = f->histograms;
    if (id < 0) h->negative += count;
    else if (id / HISTOGRAM_REACH < f->rule.bound) add_to_histogram(&h->past_bound, id, count);
    else h->far_past_bound += count;
}

static void add_context(event *e, const feature *f) {
    bool ignored;
    list values = open_value(f, &ignored);
    e->context_start = e->position > CONTEXT_RADIUS ? e->position - CONTEXT_RADIUS : 0;
    for (int64_t position = 0, id; position <= e->position + CONTEXT_RADIUS && next_id(&values, &id); position++) {
        if (position >= e->context_start) e->context[e->context_size++] = id;
    }
}

/* `count` bad ids of one value, from `position` on. The first of each kind is reported. */
HOT void note_bad_ids(scanner *s, feature *f, fault g, int64_t position, int64_t id, int64_t count) {
    evidence *seen = &f->evidence[g];
    seen->records += seen->last_serial != s->serial;
    seen->last_serial = s->serial;
    seen->ids += count;
    seen->low = id < seen->low ? id : seen->low;
    seen->high = id > seen->high ? id : seen->high;
    if (f->histograms) draw_bad_ids(f, id, count);

    if (!has_bad_ids(s, f)) f->bad_id_kinds = 0;
    f->bad_serial = s->serial;
    if (f->bad_id_kinds & s->options.kind_of[g]) return;
    f->bad_id_kinds |= s->options.kind_of[g];
    event *e = report(s, f, g);
    if (!e) return;
    e->position = position;
    e->value = id;
    add_context(e, f);
}

HOT fault group_of(int64_t id, bool at_an_end) {
    if (id >= 0) return id <= INT32_MAX ? PAST_BOUND : PAST_INT32;
    if (id == -1) return at_an_end ? END_MINUS_1 : INNER_MINUS_1;
    if (id == IGNORE_INDEX) return at_an_end ? END_MINUS_100 : INNER_MINUS_100;
    return OTHER_NEGATIVE;
}

fault check_ids(scanner *s, feature *f, list values) {
    int64_t min = f->min, max = f->max, id = 0, run_id = 0;
    uint64_t min_non_negative = (uint64_t)f->min_non_negative;
    int64_t last_bad = -1;
    layout l = {0, 0, 0, 0};
    list cursor = values;
    for (; next_id(&cursor, &id); l.length++) {
        min = id < min ? id : min;
        max = id > max ? id : max;
        min_non_negative = (uint64_t)id < min_non_negative ? (uint64_t)id : min_non_negative;
        if (!f->is_id || !is_bad_id(&f->rule, id)) continue;
        last_bad = l.length;
        if (id != -1 && id != IGNORE_INDEX) continue;
        if (id != run_id || l.trail_end != l.length) l.trail_start = l.length;
        run_id = id;
        l.trail_end = l.length + 1;
        if (l.trail_start == 0) l.lead = l.trail_end;
    }
    if (cursor.kind == NO_KIND) return cursor.fault;
    /* So far the "trail" is only the last run. */
    if (l.trail_end != l.length - (id == f->rule.eos && id >= 0) || l.trail_start == 0) l.trail_start = l.trail_end = 0;

    count_sequence(f, l.length);
    f->layout = l;
    f->between_runs.at = NULL;
    if (min != f->min || max != f->max || min_non_negative != (uint64_t)f->min_non_negative) {
        f->min_non_negative = (int64_t)min_non_negative;
        f->min = min;
        f->max = max;
        update_window(f);
    }
    if (f->histograms && s->is_drawn) draw_good_ids(f, values, s->options.sample_step);
    bool is_padding = true; /* Whether the current run of one value lies where padding belongs. */
    for (int64_t position = 0, before = 0; position <= last_bad && next_id(&values, &id); position++, before = id) {
        if (position && id != before) {
            is_padding = (before == f->rule.eos && before >= 0) || (position == l.trail_start && l.trail_end);
        }
        if (is_bad_id(&f->rule, id)) note_bad_ids(s, f, group_of(id, is_padding), position, id, 1);
    }
    return NO_FAULT;
}

/* The ids in a packed run if none is new to the feature's window; else -1. The byte before the run
   ends a varint: the run's length, or an id. */
HOT ptrdiff_t count_familiar(const scanner *s, const feature *f, span run) {
    if (span_empty(run)) return 0;
    if (f->window.low > f->window.high || run.end[-1] >= 0x80 || s->readable_end - run.end < KERNEL_OVERREAD) {
        return -1;
    }
    return s->options.kernel->count_within(run.at, span_size(run), &f->window);
}

/* -1 or -100 if these ten bytes spell it; else 0. */
HOT int64_t padding_at(const uint8_t *at) {
    if (load64(at + 2) != 0x01ffffffffffffffull || at[1] != 0xff) return 0;
    return at[0] == 0xff ? -1 : at[0] == 0x9c ? IGNORE_INDEX : 0;
}

bool check_padded_run(scanner *s, feature *f, span run) {
    if ((f->histograms && s->is_drawn) || is_in_bytes(f)) return false;
    int64_t lead = 0, trail = 0, lead_id = 0, trail_id = 0, final_eos = 0;
    if (span_size(run) >= MAX_VARINT_BYTES && (lead_id = padding_at(run.at)) != 0) {
        for (; span_size(run) >= MAX_VARINT_BYTES && padding_at(run.at) == lead_id; lead++) {
            run.at += MAX_VARINT_BYTES;
        }
    }
    if (span_size(run) > MAX_VARINT_BYTES) {
        /* A negative id also ends in the byte 1, but after a continued byte. */
        final_eos = run.end[-1] == f->rule.eos && run.end[-2] < 0x80 && f->min < 0 &&
                    f->window.low <= f->rule.eos && f->rule.eos <= f->window.high && f->rule.eos < 0x80;
        run.end -= final_eos;
        trail_id = padding_at(run.end - MAX_VARINT_BYTES);
        for (; trail_id && span_size(run) >= MAX_VARINT_BYTES && padding_at(run.end - MAX_VARINT_BYTES) == trail_id;
             trail++) {
            run.end -= MAX_VARINT_BYTES;
        }
    }
    ptrdiff_t between = count_familiar(s, f, run);
    if (between < 0 || (lead && lead_id < f->min) || (trail && trail_id < f->min)) return false;

    int64_t trail_start = lead + between;
    f->layout = (layout){trail_start + trail + final_eos, 0, 0, 0};
    count_sequence(f, f->layout.length);
    f->is_plain = !lead && !trail && f->window.low <= f->window.high;
    f->between_runs = run;
    f->has_final_eos = final_eos;
    f->has_ignore_index = lead_id == IGNORE_INDEX || trail_id == IGNORE_INDEX;
    if (lead && f->is_id && is_bad_id(&f->rule, lead_id)) {
        f->layout.lead = lead;
        note_bad_ids(s, f, group_of(lead_id, true), 0, lead_id, lead);
    } else if (lead) {
        f->between_runs.at = NULL;
    }
    if (trail && f->is_id && is_bad_id(&f->rule, trail_id)) {
        f->layout.trail_start = trail_start;
        f->layout.trail_end = trail_start + trail;
        note_bad_ids(s, f, group_of(trail_id, true), trail_start, trail_id, trail);
    } else if (trail) {
        f->between_runs.at = NULL;
    }
    return true;
}

bool check_packed_run(scanner *s, feature *f, list l) {
    if (!is_in_bytes(f) || (f->histograms && s->is_drawn) || !next_step(&l)) return false;
    if (!l.width || span_empty(l.values) || !span_empty(l.steps)) return false;
    size_t count = span_size(l.values) / (size_t)l.width;
    if (!widen(s, f, l.values.at, count, l.width, f->packing.is_signed)) return false;
    count_sequence(f, (int64_t)count);
    return true;
}

bool widen(const scanner *s, feature *f, const uint8_t *values, size_t count, int width, bool is_signed) {
    signs_are signs = !is_signed ? NO_SIGNS : f->min < 0 ? LIKELY_SIGNS : UNLIKELY_SIGNS;
    extremes found = s->options.kernel->extremes(values, count, width, signs);
    uint64_t sign_bit = UINT64_C(1) << (8 * width - 1);
    if (!is_signed) {
        if (found.unsigned_high > INT64_MAX) return false;
        found.low = (int64_t)found.unsigned_low;
        found.high = (int64_t)found.unsigned_high;
    }
    bool has_one_negative = ((uint64_t)found.low & (2 * sign_bit - 1)) == found.unsigned_high;
    if (f->is_id && found.high >= f->rule.bound) return false;
    if (f->is_id && found.low < 0 && (!has_one_negative || is_bad_id(&f->rule, found.low))) return false;
    f->min = found.low < f->min ? found.low : f->min;
    f->max = found.high > f->max ? found.high : f->max;
    if (found.high >= 0 && found.unsigned_low < (uint64_t)f->min_non_negative) {
        f->min_non_negative = (int64_t)found.unsigned_low;
    }
    return true;
}
