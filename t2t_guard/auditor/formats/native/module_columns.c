/* The binding of columns.h, arrow.h, json_rows.h and index.h. */
#include "module.h"

#include "arrow.h"
#include "index.h"
#include "json_rows.h"

enum { MAX_COLUMNS = 64, MAX_BATCHES = 1024, ENOUGH_ROWS = 1 << 18, ENOUGH_FOUND_BYTES = 1 << 19 };

/* Since the call began at this record. */
static bool has_done_enough(const scanner *s, int64_t record) {
    return s->record - record >= ENOUGH_ROWS || s->found.size >= ENOUGH_FOUND_BYTES;
}

/* `type` is a name, a width and whether it is signed. The feature is NULL if the scanner has no room for it. */
static bool parse_column(scanner *s, PyObject *type, column *c) {
    const char *name;
    Py_ssize_t size;
    int is_signed;
    if (!PyArg_ParseTuple(type, "y#ip", &name, &size, &c->width, &is_signed)) return false;
    if (c->width != 1 && c->width != 2 && c->width != 4 && c->width != 8) {
        PyErr_SetString(PyExc_ValueError, "no integer has that width");
        return false;
    }
    c->is_signed = is_signed;
    c->feature = scanner_feature(s, (span){(const uint8_t *)name, (const uint8_t *)name + size}, false);
    return c->feature != NULL;
}

static bool holds_offsets(const Py_buffer *offsets, Py_ssize_t rows) {
    return rows >= 0 && rows < PY_SSIZE_T_MAX && has_room(offsets, rows + 1, sizeof(int64_t));
}

/* Steals `result`. */
static PyObject *unless_failed(const scanner *s, PyObject *result) {
    if (s->out_of_memory) PyErr_NoMemory();
    if (PyErr_Occurred()) Py_CLEAR(result);
    return result;
}

PyObject *count_rows_method(PyObject *self, PyObject *args) {
    scanner *s = ((ScannerObject *)self)->scanner;
    column c = {0};
    long long record, position;
    PyObject *type;
    Py_buffer offsets;
    if (!PyArg_ParseTuple(args, "LO!iLy*", &record, &PyTuple_Type, &type, &c.from.descriptor, &position, &offsets)) {
        return NULL;
    }
    size_t done = 0;
    if (parse_column(s, type, &c) && holds_offsets(&offsets, offsets.len / 8 - 1)) {
        s->record = record;
        c.position = position;
        c.offsets = offsets.buf;
        Py_BEGIN_ALLOW_THREADS
        done = count_rows(s, &c, (size_t)(offsets.len / 8 - 1));
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&offsets);
    return unless_failed(s, PyLong_FromSize_t(done));
}

PyObject *count_batch_method(PyObject *self, PyObject *args) {
    scanner *s = ((ScannerObject *)self)->scanner;
    long long record;
    Py_ssize_t rows, held = 0;
    PyObject *items, *type;
    int only_familiar;
    if (!PyArg_ParseTuple(args, "LnO!p", &record, &rows, &PyTuple_Type, &items, &only_familiar)) return NULL;
    column columns[MAX_COLUMNS];
    Py_buffer values[MAX_COLUMNS], offsets[MAX_COLUMNS];
    bool ok = PyTuple_GET_SIZE(items) <= MAX_COLUMNS;
    for (; ok && held < PyTuple_GET_SIZE(items); held++) {
        PyObject *item = PyTuple_GET_ITEM(items, held);
        ok = PyArg_ParseTuple(item, "O!y*y*", &PyTuple_Type, &type, &values[held], &offsets[held]);
        if (!ok) break;
        columns[held] = (column){.from = {IN_MEMORY, bytes_of(&values[held])}, .offsets = offsets[held].buf};
        columns[held].is_pythons = true;
        ok = parse_column(s, type, &columns[held]) && holds_offsets(&offsets[held], rows);
    }
    if (ok) {
        s->record = record;
        Py_BEGIN_ALLOW_THREADS
        ok = count_batch(s, columns, (size_t)held, (size_t)rows, only_familiar);
        Py_END_ALLOW_THREADS
    }
    while (held--) {
        PyBuffer_Release(&values[held]);
        PyBuffer_Release(&offsets[held]);
    }
    return unless_failed(s, PyBool_FromLong(ok));
}

static bool parse_layout(scanner *s, PyObject *tuple, arrow_layout *l, arrow_column *places) {
    const uint8_t *blank, *row_nodes;
    Py_ssize_t size, nodes, at[6];
    PyObject *items, *type;
    if (!PyArg_ParseTuple(tuple, "y#nnnnnny#O!", &blank, &size, at, at + 1, at + 2, at + 3, at + 4, at + 5, &row_nodes,
                          &nodes, &PyTuple_Type, &items) || PyTuple_GET_SIZE(items) > MAX_COLUMNS) {
        return false;
    }
    *l = (arrow_layout){{blank, blank + size}, (size_t)at[0], (size_t)at[1], (size_t)at[2], (size_t)at[3],
                        (size_t)at[4], (size_t)at[5], {row_nodes, row_nodes + nodes}, places, l->columns,
                        (size_t)PyTuple_GET_SIZE(items)};
    for (size_t i = 0; i < l->column_count; i++) {
        int width;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(items, i), "O!nnnnin", &PyTuple_Type, &type, at, at + 1, at + 2, at + 3,
                              &width, at + 4) || !parse_column(s, type, &l->columns[i])) {
            return false;
        }
        places[i] = (arrow_column){(size_t)at[0], (size_t)at[1], (size_t)at[2], (size_t)at[3], width, at[4]};
    }
    return is_sound_layout(l);
}

PyObject *count_arrow_method(PyObject *self, PyObject *args) {
    scanner *s = ((ScannerObject *)self)->scanner;
    long long record, start, stop, size;
    PyObject *tuple;
    source from = {0};
    if (!PyArg_ParseTuple(args, "LO!iLLL", &record, &PyTuple_Type, &tuple, &from.descriptor, &start, &stop, &size)) {
        return NULL;
    }
    column columns[MAX_COLUMNS] = {0};
    arrow_column places[MAX_COLUMNS];
    arrow_layout layout = {.columns = columns};
    counted_run counted[MAX_BATCHES];
    Py_ssize_t count = 0;
    if (parse_layout(s, tuple, &layout, places)) {
        s->record = record;
        Py_BEGIN_ALLOW_THREADS
        while (count < MAX_BATCHES && start < stop && !has_done_enough(s, record)) {
            counted[count] = count_arrow_batch(s, &layout, &from, start, size);
            if (!counted[count].rows) break;
            start = counted[count++].end;
        }
        s->held.ahead = 0;
        Py_END_ALLOW_THREADS
    }
    return unless_failed(s, PyBytes_FromStringAndSize((const char *)counted, count * (Py_ssize_t)sizeof *counted));
}

static bool parse_keys(scanner *s, PyObject *keys, json_layout *l) {
    json_table *t = &l->table;
    if (PyTuple_GET_SIZE(keys) < 1 || PyTuple_GET_SIZE(keys) > MAX_JSON_COLUMNS) return false;
    for (; t->count < (size_t)PyTuple_GET_SIZE(keys); t->count++) {
        const uint8_t *key, *is_usual;
        Py_ssize_t parent, key_size, values;
        PyObject *type;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(keys, t->count), "ny#y#O", &parent, &key, &key_size, &is_usual, &values,
                              &type) || values != HELD_VALUES) {
            return false;
        }
        t->columns[t->count] = (json_column){.key = {key, key + key_size}, .parent = (size_t)parent};
        l->keys[t->count] = (json_key){type != Py_None, is_usual};
        if (type == Py_None) continue;
        if (l->column_count == MAX_COLUMNS || !parse_column(s, type, &l->columns[l->column_count++])) return false;
    }
    return true;
}

PyObject *count_json_method(PyObject *self, PyObject *args) {
    scanner *s = ((ScannerObject *)self)->scanner;
    long long record, start, stop, size;
    PyObject *keys;
    char opening;
    source from = {0};
    if (!PyArg_ParseTuple(args, "L(cO!)iLLL", &record, &opening, &PyTuple_Type, &keys, &from.descriptor, &start, &stop,
                          &size)) {
        return NULL;
    }
    json_layout *layout = PyMem_Calloc(1, sizeof *layout);
    if (!layout) return PyErr_NoMemory();
    column columns[MAX_COLUMNS] = {0};
    layout->columns = columns, layout->opening = (uint8_t)opening, layout->table.decimals = s->options.kernel->decimals;
    counted_run counted[MAX_BATCHES];
    Py_ssize_t count = 0;
    if (parse_keys(s, keys, layout)) {
        s->record = record;
        Py_BEGIN_ALLOW_THREADS
        while (count < MAX_BATCHES && !has_done_enough(s, record)) {
            counted[count] = count_json_lines(s, layout, &from, start, stop, size);
            if (!counted[count].rows) break;
            start = counted[count++].end;
        }
        json_table_free(&layout->table);
        Py_END_ALLOW_THREADS
    }
    PyMem_Free(layout);
    return unless_failed(s, PyBytes_FromStringAndSize((const char *)counted, count * (Py_ssize_t)sizeof *counted));
}

PyObject *count_indexed_method(PyObject *self, PyObject *args) {
    scanner *s = ((ScannerObject *)self)->scanner;
    column c = {0};
    sequence_index index = {0};
    long long record, lengths_at, starts_at, first, stop, enough;
    PyObject *type;
    if (!PyArg_ParseTuple(args, "LO!i(iLL)LLL", &record, &PyTuple_Type, &type, &c.from.descriptor,
                          &index.from.descriptor, &lengths_at, &starts_at, &first, &stop, &enough)) {
        return NULL;
    }
    int64_t rows = 0, size = 0;
    if (parse_column(s, type, &c) && (unsigned long long)(lengths_at | starts_at | first | stop) < MAX_POSITION) {
        s->record = record;
        index.lengths_at = lengths_at, index.starts_at = starts_at;
        Py_BEGIN_ALLOW_THREADS
        for (size_t done = 1; done && size < enough && !has_done_enough(s, record); rows += (int64_t)done) {
            done = count_indexed(s, c, &index, first + rows, stop, &size);
        }
        Py_END_ALLOW_THREADS
    }
    return unless_failed(s, Py_BuildValue("LL", (long long)rows, (long long)size));
}
