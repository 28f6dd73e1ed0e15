/* The binding of json.h. ../jsonl/parsing.py calls it. */
#include "module.h"

#include "json.h"

/* Offers a list's memory as a buffer. A copy would cost a fifth of the parsing. */
typedef struct {
    PyObject_HEAD
    numbers_list list;
} NumbersObject;

static int get_numbers(PyObject *self, Py_buffer *view, int flags) {
    numbers_list *list = &((NumbersObject *)self)->list;
    void *at = list->at ? (void *)list->at : list;
    return PyBuffer_FillInfo(view, self, at, (Py_ssize_t)(list->size * sizeof *list->at), true, flags);
}

static void free_numbers(PyObject *self) {
    free(((NumbersObject *)self)->list.at);
    PyObject_Free(self);
}

static PyBufferProcs as_buffer = {.bf_getbuffer = get_numbers};
PyTypeObject numbers_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "t2t_guard.auditor.formats._native.Numbers",
    .tp_basicsize = sizeof(NumbersObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = free_numbers,
    .tp_as_buffer = &as_buffer,
};

static PyObject *taken_from(numbers_list *list) {
    NumbersObject *numbers = PyObject_New(NumbersObject, &numbers_type);
    if (!numbers) return NULL;
    numbers->list = *list;
    list->at = NULL;
    return (PyObject *)numbers;
}

static PyObject *starts_and_columns(json_table *t) {
    PyObject *columns = PyTuple_New((Py_ssize_t)t->count);
    for (size_t i = 0; columns && i < t->count; i++) {
        json_column *c = &t->columns[i];
        PyObject *one = Py_BuildValue("ny#NNLL", (Py_ssize_t)c->parent, c->key.at,
                                      (Py_ssize_t)(i ? span_size(c->key) : 0), taken_from(&c->values),
                                      taken_from(&c->rows), (long long)c->ever_held, (long long)c->most_values);
        if (one) PyTuple_SET_ITEM(columns, i, one);
        else Py_CLEAR(columns);
    }
    return Py_BuildValue("NN", taken_from(&t->starts), columns);
}

PyObject *parse_json_function(PyObject *module, PyObject *args) {
    (void)module;
    const uint8_t *text;
    Py_ssize_t size;
    char opening;
    const char *name;
    if (!PyArg_ParseTuple(args, "sy#c", &name, &text, &size, &opening) || !kernel_named(name)) return NULL;
    json_table *table = PyMem_Calloc(1, sizeof *table);
    if (!table) return PyErr_NoMemory();
    table->decimals = kernel_named(name)->decimals;
    bool is_parsed;
    Py_BEGIN_ALLOW_THREADS
    is_parsed = parse_json_lines(table, (span){text, text + size}, (uint8_t)opening);
    Py_END_ALLOW_THREADS
    PyObject *result = is_parsed ? starts_and_columns(table) : Py_BuildValue("");
    json_table_free(table);
    PyMem_Free(table);
    return result;
}
