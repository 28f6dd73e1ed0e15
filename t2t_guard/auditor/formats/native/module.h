/* What the files of the Python binding share. */
#ifndef T2T_MODULE_H
#define T2T_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "fingerprints.h"
#include "source.h"

typedef struct {
    PyObject_HEAD
    scanner *scanner;
    search search;
    PyObject *searched; /* It holds the bytes that `search` points to. */
} ScannerObject;

HOT span bytes_of(const Py_buffer *b) { return (span){b->buf, (const uint8_t *)b->buf + b->len}; }

/* For so many aligned numbers of this width. */
HOT bool has_room(const Py_buffer *room, Py_ssize_t items, Py_ssize_t width) {
    return room->len / width >= items && (uintptr_t)room->buf % (uintptr_t)width == 0;
}

/* Steals `item`. On any failure, clears `*sequence`. */
static inline void append(PyObject **sequence, PyObject *item) {
    if (*sequence && (!item || PyList_Append(*sequence, item) < 0)) Py_CLEAR(*sequence);
    Py_XDECREF(item);
}

/* In module.c. NULL, with an exception set, if this machine lacks it. */
const kernel *kernel_named(const char *name);
/* In module_results.c. */
PyObject *tuple_of(const int64_t *values, size_t count);
PyObject *result_of(const results *r);
/* In module_records.c. */
PyObject *decode_entries_function(PyObject *module, PyObject *args);
PyObject *decode_varints_function(PyObject *module, PyObject *args);
PyObject *pass_records_function(PyObject *module, PyObject *args);
/* In module_columns.c. */
PyObject *count_rows_method(PyObject *self, PyObject *args);
PyObject *count_batch_method(PyObject *self, PyObject *args);
PyObject *count_arrow_method(PyObject *self, PyObject *args);
PyObject *count_json_method(PyObject *self, PyObject *args);
PyObject *count_indexed_method(PyObject *self, PyObject *args);
/* In module_fingerprints.c. */
PyObject *search_method(PyObject *self, PyObject *args);
PyObject *make_sieve_function(PyObject *module, PyObject *args);
PyObject *search_columns_function(PyObject *module, PyObject *args);
/* In module_log.c. */
PyObject *word_rows_function(PyObject *module, PyObject *args);
/* In module_json.c. */
extern PyTypeObject numbers_type;
PyObject *parse_json_function(PyObject *module, PyObject *args);

#endif
