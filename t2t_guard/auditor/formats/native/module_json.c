/* The binding of json.h. ../jsonl/parsing.py calls it. */
#include "module.h"

#include "json.h"

static PyObject *bytes_from(const numbers_list *list) {
    return PyBytes_FromStringAndSize((const char *)list->at, (Py_ssize_t)(list->size * sizeof *list->at));
}

static PyObject *starts_and_columns(const json_table *t) {
    PyObject *columns = PyTuple_New((Py_ssize_t)t->count);
    for (size_t i = 0; columns && i < t->count; i++) {
        const json_column *c = &t->columns[i];
        PyObject *one = Py_BuildValue("ny#NNLL", (Py_ssize_t)c->parent, c->key.at,
                                      (Py_ssize_t)(i ? span_size(c->key) : 0), bytes_from(&c->values),
                                      bytes_from(&c->rows), (long long)c->ever_held, (long long)c->most_values);
        if (one) PyTuple_SET_ITEM(columns, i, one);
        else Py_CLEAR(columns);
    }
    return Py_BuildValue("NN", bytes_from(&t->starts), columns);
}

PyObject *parse_json_function(PyObject *module, PyObject *args) {
    (void)module;
    const uint8_t *text;
    Py_ssize_t size;
    char opening;
    if (!PyArg_ParseTuple(args, "y#c", &text, &size, &opening)) return NULL;
    json_table *table = PyMem_Calloc(1, sizeof *table);
    if (!table) return PyErr_NoMemory();
    bool is_parsed;
    Py_BEGIN_ALLOW_THREADS
    is_parsed = parse_json_lines(table, (span){text, text + size}, (uint8_t)opening);
    Py_END_ALLOW_THREADS
    PyObject *result = is_parsed ? starts_and_columns(table) : Py_BuildValue("");
    json_table_free(table);
    PyMem_Free(table);
    return result;
}
