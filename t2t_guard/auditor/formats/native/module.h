/* What the files of the Python binding share. */
#ifndef T2T_MODULE_H
#define T2T_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "scanner.h"

typedef struct {
    PyObject_HEAD
    scanner *scanner;
} ScannerObject;

/* In module_columns.c. */
PyObject *count_rows_method(PyObject *self, PyObject *args);
PyObject *count_batch_method(PyObject *self, PyObject *args);
PyObject *count_arrow_method(PyObject *self, PyObject *args);
/* In module_json.c. */
PyObject *lift_lists_function(PyObject *module, PyObject *args);
PyObject *split_lookalikes_function(PyObject *module, PyObject *args);

#endif
