/* What the two halves of the Python binding share. */
#ifndef T2T_MODULE_H
#define T2T_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "scanner.h"

typedef struct {
    PyObject_HEAD
    scanner *scanner;
} ScannerObject;

/* The scanner's methods for columns. */
PyObject *count_rows_method(PyObject *self, PyObject *args);
PyObject *count_batch_method(PyObject *self, PyObject *args);
PyObject *count_arrow_method(PyObject *self, PyObject *args);

#endif
