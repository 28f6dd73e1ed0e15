/* The binding of fingerprints.h. ../finder.py calls it. */
#include "module.h"

static bool parse_bytes(PyObject *bytes, span *into) {
    char *at;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &at, &size) < 0) return false;
    *into = (span){(const uint8_t *)at, (const uint8_t *)at + size};
    return true;
}

static bool require(bool holds, const char *what) {
    if (!holds && !PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, what);
    return holds;
}

/* The search points into the tuple. */
static int parse_search(PyObject *tuple, void *into) {
    search *q = into;
    const char *kernel_name;
    PyObject *names, *words;
    Py_ssize_t with_content;
    unsigned long long least;
    if (!PyArg_ParseTuple(tuple, "sO!nKO", &kernel_name, &PyTuple_Type, &names, &with_content, &least, &words)) {
        return false;
    }
    *q = (search){kernel_named(kernel_name), .with_content = (size_t)with_content, .least_content = least};
    q->count = (size_t)PyTuple_GET_SIZE(names);
    bool ok = q->kernel && q->count && q->count <= MAX_SOUGHT;
    for (size_t i = 0; ok && i < q->count; i++) ok = parse_bytes(PyTuple_GET_ITEM(names, i), &q->names[i]);
    span bytes;
    if (ok && words != Py_None) ok = parse_bytes(words, &bytes) && open_sieve(&q->sieve, bytes);
    return require(ok, "it is no search");
}

PyObject *search_method(PyObject *self, PyObject *tuple) {
    ScannerObject *object = (ScannerObject *)self;
    if (!require(!object->searched, "it has a search") || !parse_search(tuple, &object->search)) return NULL;
    Py_INCREF(tuple);
    object->searched = tuple;
    scanner_search(object->scanner, &object->search);
    return object->scanner->search ? Py_BuildValue("") : PyErr_NoMemory();
}

/* Takes a tuple of bytes. */
PyObject *make_sieve_function(PyObject *module, PyObject *pieces) {
    (void)module;
    Py_ssize_t count = PyTuple_Size(pieces);
    size_t all = 0, done = 0;
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        all += (size_t)PyBytes_Size(PyTuple_GET_ITEM(pieces, i)) / sizeof(fingerprint);
    }
    PyObject *words = PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize(NULL, (Py_ssize_t)sieve_bytes(all));
    if (words) memset(PyBytes_AS_STRING(words), 0, sieve_bytes(all));
    for (Py_ssize_t i = 0; words && i < count; i++) {
        const uint8_t *at = (const uint8_t *)PyBytes_AS_STRING(PyTuple_GET_ITEM(pieces, i));
        size_t size = (size_t)PyBytes_GET_SIZE(PyTuple_GET_ITEM(pieces, i));
        fill_sieve((uint8_t *)PyBytes_AS_STRING(words), all, done, (span){at, at + size});
        done += size / sizeof(fingerprint);
    }
    return words;
}

static bool is_sound(const id_rows *c, const Py_buffer *values, const Py_buffer *offsets, Py_ssize_t rows) {
    if (c->width != 1 && c->width != 2 && c->width != 4 && c->width != 8) return false;
    if (rows < 0 || rows == PY_SSIZE_T_MAX || !has_room(offsets, rows + 1, sizeof(int64_t))) return false;
    bool falls = c->offsets[0] < 0;
    for (Py_ssize_t row = 0; row < rows; row++) falls |= c->offsets[row] > c->offsets[row + 1];
    return !falls && (uint64_t)c->offsets[rows] <= (size_t)values->len / (size_t)c->width;
}

PyObject *search_columns_function(PyObject *module, PyObject *args) {
    (void)module;
    search q;
    unsigned long long first;
    Py_ssize_t rows;
    PyObject *items;
    if (!PyArg_ParseTuple(args, "O&KnO!", parse_search, &q, &first, &rows, &PyTuple_Type, &items)) return NULL;
    id_rows columns[MAX_SOUGHT];
    Py_buffer values[MAX_SOUGHT], offsets[MAX_SOUGHT];
    size_t held = 0, count = 0;
    bool ok = (size_t)PyTuple_GET_SIZE(items) == q.count;
    for (; ok && held < q.count; held++) {
        int width, is_signed;
        PyObject *item = PyTuple_GET_ITEM(items, held);
        ok = PyArg_ParseTuple(item, "ipy*y*", &width, &is_signed, &values[held], &offsets[held]);
        if (!ok) break;
        columns[held] = (id_rows){values[held].buf, offsets[held].buf, width, is_signed};
        ok = is_sound(&columns[held], &values[held], &offsets[held], rows);
        if (ok) columns[held].values += columns[held].offsets[0] * width;
    }
    fingerprint *found = require(ok, "the columns do not hold these rows") ? PyMem_New(fingerprint, rows + 1) : NULL;
    Py_BEGIN_ALLOW_THREADS
    if (found) count = search_columns(&q, columns, (size_t)rows, first, found);
    Py_END_ALLOW_THREADS
    while (held--) {
        PyBuffer_Release(&values[held]);
        PyBuffer_Release(&offsets[held]);
    }
    PyObject *bytes = found ? PyBytes_FromStringAndSize((char *)found, (Py_ssize_t)(count * sizeof *found)) : NULL;
    PyMem_Free(found);
    return found || !ok ? bytes : PyErr_NoMemory();
}
