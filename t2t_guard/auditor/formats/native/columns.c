#include "columns.h"

#include "fingerprints.h"
#include "ids.h"
#include "signs.h"

/* A piece is checked while it is still in the core's own cache. A longer row is a piece by itself. */
#ifndef PIECE_BYTES
#define PIECE_BYTES (1 << 18)
#endif
enum { MAX_ROW_BYTES = 1 << 22, MAX_PIECE_ROWS = 2048, GLANCE_STEP = 16 };

/* Whole rows of one column. */
typedef struct {
    const column *column;
    const int64_t *offsets, *partner; /* From its first row on. The partner's are NULL if there are none. */
    size_t rows;
    int64_t shortest, longest;
    bool has_length_signs;
    const uint8_t *values;
} piece;

HOT uint64_t length_of(const int64_t *offsets, size_t row) {
    return (uint64_t)offsets[row + 1] - (uint64_t)offsets[row];
}

/* One bit for each sign. */
static unsigned length_signs(const piece *p, size_t row) {
    const rule *r = &p->column->feature->rule;
    uint64_t length = length_of(p->offsets, row);
    bool differs = p->partner && !r->points_into_partner && length != length_of(p->partner, row);
    return (unsigned)differs << LENGTH_DIFFERS |
           (unsigned)(r->max_length >= 0 && length > (uint64_t)r->max_length) << TOO_LONG |
           (unsigned)(r->usual_length >= 0 && length != (uint64_t)r->usual_length) << UNUSUAL_LENGTH;
}

/* How many of the rows fit in a piece, if their offsets rise; at least one. */
static size_t fitting_rows(const int64_t *offsets, size_t rows, uint64_t most_values) {
    size_t low = 1, high = rows < MAX_PIECE_ROWS ? rows : MAX_PIECE_ROWS;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if ((uint64_t)offsets[middle] - (uint64_t)offsets[0] <= most_values) low = middle;
        else high = middle - 1;
    }
    return low;
}

/* Takes as many of p->rows as fit, and none from a row on whose length is an error, or is no length. */
static void measure(const scanner *s, piece *p) {
    const feature *f = p->column->feature;
    const int64_t *offsets = p->offsets, *partner = f->rule.points_into_partner ? NULL : p->partner;
    const uint64_t width = (uint64_t)p->column->width, most = MAX_ROW_BYTES / width;
    p->rows = offsets[0] < 0 || offsets[0] > MAX_POSITION ? 0 : fitting_rows(offsets, p->rows, PIECE_BYTES / width);
    if (!p->rows) return;
    extremes lengths = s->options.kernel->lengths(offsets, p->rows);
    bool is_quiet = lengths.unsigned_high <= most && lengths.low >= f->quiet_length &&
                    (uint64_t)(lengths.high - f->quiet_length) <= f->quiet_span &&
                    (!partner || !memcmp(offsets, partner, (p->rows + 1) * sizeof *offsets));
    for (size_t row = 0; !is_quiet && row < p->rows; row++) {
        unsigned signs = f->has_rule ? length_signs(p, row) : 0;
        if (length_of(offsets, row) <= most && !(signs & f->rule.error_signs)) {
            p->has_length_signs |= signs != 0;
        } else if ((p->rows = row) != 0) {
            lengths = s->options.kernel->lengths(offsets, row);
        }
    }
    p->shortest = lengths.low;
    p->longest = lengths.high;
}

static bool points_outside(const piece *p) {
    const column *c = p->column;
    for (size_t row = 0; row < p->rows; row++) {
        int64_t limit = (int64_t)length_of(p->partner, row);
        for (int64_t i = p->offsets[row]; i < p->offsets[row + 1]; i++) {
            if (value_at(p->values, i - p->offsets[0], c->width, c->is_signed) >= limit) return true;
        }
    }
    return false;
}

HOT bool has_word(const feature *f, const uint8_t *values, int64_t length, int64_t step, int width, bool is_signed) {
    for (int64_t i = 0; i < length; i += step) {
        if (!is_filler(f, value_at(values, i, width, is_signed))) return true;
    }
    return false;
}

HOT void count_filler_rows(const piece *p, int64_t record, int width, bool is_signed) {
    feature *f = p->column->feature;
    const int64_t *offsets = p->offsets, first = offsets[0], highest_filler = f->highest_filler;
    const uint8_t *all = p->values;
    for (size_t row = 0, rows = p->rows; row < rows; row++) {
        const uint8_t *values = all + (offsets[row] - first) * width;
        int64_t length = offsets[row + 1] - offsets[row];
        if (LIKELY(length > 2)) { /* Many rows start with a special token. */
            int64_t second = value_at(values, 1, width, is_signed), third = value_at(values, 2, width, is_signed);
            if (LIKELY((second > third ? second : third) > highest_filler)) continue;
        }
        /* A glance crosses padding or a masked prompt quickly. */
        if (has_word(f, values, length, GLANCE_STEP, width, is_signed)) continue;
        if (length ? has_word(f, values, length, 1, width, is_signed) : !f->rule.empty_is_sign) continue;
        count_sign(f, ONLY_FILLERS, record + (int64_t)row);
    }
}

static void count_signs(const piece *p, int64_t record) {
    feature *f = p->column->feature;
    for (size_t row = 0; p->has_length_signs && row < p->rows; row++) {
        for (unsigned signs = length_signs(p, row); signs; signs &= signs - 1) {
            count_sign(f, (sign)lowest_bit(signs), record + (int64_t)row);
        }
    }
    if (!f->rule.filler_count && !(f->rule.empty_is_sign && !p->shortest)) return;
    const column *c = p->column;
    if (c->width == 2 && !c->is_signed) count_filler_rows(p, record, 2, false);
    else if (c->width == 4 && c->is_signed) count_filler_rows(p, record, 4, true);
    else if (c->width == 8) count_filler_rows(p, record, 8, true);
    else count_filler_rows(p, record, c->width, c->is_signed);
}

/* Every length, and the ids of the rows that `_drawn` in checks/batches.py chooses. */
static void draw(const piece *p, int64_t step) {
    const column *c = p->column;
    histograms *h = c->feature->histograms;
    for (size_t row = 0; row < p->rows; row++) {
        int64_t start = p->offsets[row] - p->offsets[0], length = (int64_t)length_of(p->offsets, row);
        add_to_histogram(&h->lengths, length, 1);
        uint64_t mixed = (uint64_t)length;
        for (int quarters = 1; length && quarters < 4; quarters++) {
            mixed += (uint64_t)value_at(p->values, start + length * quarters / 4, c->width, c->is_signed);
            mixed *= UINT64_C(0x9e3779b97f4a7c15);
        }
        for (int64_t i = 0; i < length && !(mixed >> 40 & (uint64_t)(step - 1)); i++) {
            int64_t id = value_at(p->values, start + i, c->width, c->is_signed);
            if (id >= 0) add_to_histogram(&h->good, id, step);
        }
    }
}

/* False if it is left to Python. */
static bool search_piece(scanner *s, const piece *p, int64_t record) {
    const id_rows own = {p->values, p->offsets, p->column->width, p->column->is_signed};
    if (s->search->count > 1) return !may_hold_copy(s->search, &own, p->rows);
    fingerprint *found = (fingerprint *)buffer_reserve(s, &s->found, p->rows * sizeof *found);
    if (found) s->found.size += search_columns(s->search, &own, p->rows, (uint64_t)record, found) * sizeof *found;
    return found != NULL;
}

static size_t count_column(scanner *s, const column *c, const int64_t *partner, size_t rows) {
    feature *f = c->feature;
    const bool is_searched = s->search && f == s->sought[0] && !c->is_pythons;
    size_t done = 0;
    while (done < rows && c->position >= 0 && c->position <= MAX_POSITION) {
        piece p = {.column = c, .offsets = c->offsets + done, .rows = rows - done};
        p.partner = partner ? partner + done : NULL;
        measure(s, &p);
        if (!p.rows) break;
        size_t count = (size_t)(p.offsets[p.rows] - p.offsets[0]);
        p.values = bytes_at(s, &c->from, c->position + p.offsets[0] * c->width, count * (size_t)c->width);
        if (!p.values || (f->rule.points_into_partner && p.partner && points_outside(&p))) break;
        if (count && !widen(s, f, p.values, count, c->width, c->is_signed)) break;
        if (is_searched && !search_piece(s, &p, s->record + (int64_t)done)) break;
        f->records += (int64_t)p.rows;
        f->ids += (int64_t)count;
        f->min_length = p.shortest < f->min_length ? p.shortest : f->min_length;
        f->max_length = p.longest > f->max_length ? p.longest : f->max_length;
        count_signs(&p, s->record + (int64_t)done);
        if (f->histograms) draw(&p, s->options.sample_step);
        done += p.rows;
    }
    return done;
}

size_t count_rows(scanner *s, const column *c, size_t rows) {
    size_t done = count_column(s, c, NULL, rows);
    s->record += (int64_t)done;
    return done;
}

static const int64_t *offsets_of(const feature *f, const column *columns, size_t count) {
    for (size_t i = 0; f && i < count; i++) {
        if (columns[i].feature == f) return columns[i].offsets;
    }
    return NULL;
}

static void put_back(const uint8_t *saved, const column *columns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        feature *f = memcpy(columns[i].feature, saved, sizeof *f);
        saved += sizeof *f;
        if (!f->histograms) continue;
        memcpy(f->histograms, saved, sizeof *f->histograms);
        saved += sizeof *f->histograms;
    }
}

static bool is_as_before(const feature *f, const feature *was) {
    return f->min == was->min && f->max == was->max && f->min_length == was->min_length &&
           f->max_length == was->max_length && !f->signs[LENGTH_DIFFERS].records == !was->signs[LENGTH_DIFFERS].records;
}

bool count_batch(scanner *s, const column *columns, size_t count, size_t rows, bool only_familiar) {
    const size_t found = s->found.size;
    s->saved.size = 0;
    for (size_t i = 0; i < count; i++) {
        const feature *f = columns[i].feature, was = *f;
        buffer_append(s, &s->saved, f, sizeof *f);
        if (f->histograms) buffer_append(s, &s->saved, f->histograms, sizeof *f->histograms);
        if (s->out_of_memory) return false;
        bool is_counted = count_column(s, &columns[i], offsets_of(f->partner, columns, count), rows) == rows;
        if (is_counted && (!only_familiar || is_as_before(f, &was))) continue;
        put_back(s->saved.bytes, columns, i + 1);
        s->found.size = found;
        return false;
    }
    s->record += (int64_t)rows;
    return true;
}
