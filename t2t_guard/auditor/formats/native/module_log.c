/* Words the rows of a repair's log. ../../repair/log.py is the reference. */
#include "module.h"

enum { NUMBERS = 3, MAX_DIGITS = 20 };

static char *put_number(char *at, int64_t number) {
    if (number < 0) return (char *)memcpy(at, "null", 4) + 4;
    char digits[MAX_DIGITS], *first = digits + MAX_DIGITS;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    while (first < digits + MAX_DIGITS) *at++ = *first++;
    return at;
}

/* Takes a mapping, and rows of four int64. A row's first gives the four pieces that stand around the other three. */
PyObject *word_rows_function(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *lines, *pieces = NULL;
    Py_buffer rows;
    if (!PyArg_ParseTuple(args, "Oy*", &lines, &rows)) return NULL;
    const char *piece[NUMBERS + 1];
    Py_ssize_t size[NUMBERS + 1], used = 0, longest = 0;
    int64_t row[NUMBERS + 1], last = 0;
    PyObject *text = PyByteArray_FromStringAndSize(NULL, 0);
    for (Py_ssize_t left = rows.len / (Py_ssize_t)sizeof row, done = 0; text && left; left--, done++) {
        memcpy(row, (const char *)rows.buf + done * (Py_ssize_t)sizeof row, sizeof row);
        if (!pieces || row[0] != last) {
            PyObject *key = PyLong_FromLongLong(last = row[0]);
            Py_XSETREF(pieces, key ? PyObject_GetItem(lines, key) : NULL);
            Py_XDECREF(key);
            if (!pieces || !PyArg_Parse(pieces, "(y#y#y#y#)", piece, size, piece + 1, size + 1, piece + 2, size + 2,
                                        piece + 3, size + 3)) {
                break;
            }
            longest = size[0] + size[1] + size[2] + size[3] + NUMBERS * MAX_DIGITS;
        }
        if (PyByteArray_GET_SIZE(text) - used < longest && PyByteArray_Resize(text, used + left * longest) < 0) break;
        char *start = PyByteArray_AS_STRING(text), *at = start + used;
        for (int i = 0; i <= NUMBERS; i++) {
            at = (char *)memcpy(at, piece[i], (size_t)size[i]) + size[i];
            if (i < NUMBERS) at = put_number(at, row[i + 1]);
        }
        used = at - start;
    }
    if (PyErr_Occurred() || PyByteArray_Resize(text, used) < 0) Py_CLEAR(text);
    Py_XDECREF(pieces);
    PyBuffer_Release(&rows);
    return text;
}
