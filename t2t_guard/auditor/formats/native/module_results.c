/* What a scanner has found, as Python's tuples and lists. */
#include "module.h"

PyObject *tuple_of(const int64_t *values, size_t count) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(values[i]);
        if (number) PyTuple_SET_ITEM(tuple, i, number);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *name_of(const feature *f) {
    if (!f) Py_RETURN_NONE;
    return PyBytes_FromStringAndSize((const char *)f->name, (Py_ssize_t)f->name_size);
}

/* None if it is empty, as most are where shards are small. */
static PyObject *bins_of(const histogram *h) {
    static const histogram empty;
    if (!memcmp(h->bins, empty.bins, sizeof empty.bins)) Py_RETURN_NONE;
    return Py_BuildValue("iN", h->shift, tuple_of(h->bins, HISTOGRAM_BINS));
}

static PyObject *histograms_of(const histograms *h) {
    if (!h) Py_RETURN_NONE;
    return Py_BuildValue("NNNLL", bins_of(&h->lengths), bins_of(&h->good), bins_of(&h->past_bound),
                         (long long)h->negative, (long long)h->far_past_bound);
}

static PyObject *stats_of(const feature *f) {
    PyObject *groups = PyList_New(0);
    for (int g = 0; groups && g < GROUPS; g++) {
        const evidence *e = &f->evidence[g];
        int64_t row[] = {g, e->records, e->ids, e->low, e->high};
        if (e->records) append(&groups, tuple_of(row, 5));
    }
    int64_t totals[] = {f->records, f->ids, f->min, f->max, f->min_length, f->max_length, f->bytes_records,
                        f->float_records, f->min_non_negative};
    PyObject *signs = PyList_New(0);
    for (int sign = 0; signs && sign < SIGNS; sign++) {
        const sign_count *seen = &f->signs[sign];
        size_t kept = seen->records < SIGN_EXAMPLES ? (size_t)seen->records : SIGN_EXAMPLES;
        if (kept) append(&signs, Py_BuildValue("iLN", sign, (long long)seen->records, tuple_of(seen->examples, kept)));
    }
    return Py_BuildValue("NNNNN", name_of(f), tuple_of(totals, 9), groups, signs, histograms_of(f->histograms));
}

/* It has no counts if nothing at all was found. */
PyObject *result_of(const results *r) {
    static const int64_t none[MAX_KINDS];
    size_t kinds = memcmp(r->counts, none, sizeof none) || r->events.size || r->bad_records ? MAX_KINDS : 0;
    PyObject *features = PyList_New(0), *events = PyList_New(0);
    for (size_t i = 0; features && i < r->feature_count; i++) {
        const feature *f = r->features[i];
        if (f->records || f->bytes_records || f->float_records) append(&features, stats_of(f));
    }
    for (size_t i = 0; events && i < r->events.size / sizeof(event); i++) {
        const event *e = (const event *)r->events.bytes + i;
        append(&events, Py_BuildValue("iLLNLLLLN", (int)e->fault, (long long)e->record, (long long)e->offset,
                                      name_of(e->feature), (long long)e->position, (long long)e->value,
                                      (long long)e->limit, (long long)e->context_start,
                                      tuple_of(e->context, (size_t)e->context_size)));
    }
    return Py_BuildValue("NLNNN", tuple_of(r->counts, kinds), (long long)r->bad_records, features, events,
                         PyBool_FromLong(r->features_overflowed));
}
