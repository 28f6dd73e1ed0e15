/* The binding of json.h. The caller gives all the room, which is checked here. */
#include "module.h"

#include "json.h"

enum { MAX_FIELDS = 65 };

static void release(Py_buffer *buffers, size_t count) {
    for (size_t i = 0; i < count; i++) PyBuffer_Release(&buffers[i]);
}

PyObject *lift_lists_function(PyObject *module, PyObject *args) {
    (void)module;
    Py_buffer held[4], *text = held, *rest = held + 1, *values = held + 2, *offsets = held + 3;
    unsigned long long first_mark;
    if (!PyArg_ParseTuple(args, "y*Kw*w*w*", text, &first_mark, rest, values, offsets)) return NULL;
    lifted found = {0, 0};
    bool fits = has_room(rest, text->len, 1) && has_room(values, text->len / 2, 4) &&
                has_room(offsets, text->len / MIN_LIST_BYTES + 2, 8);
    Py_BEGIN_ALLOW_THREADS
    if (fits) found = lift_lists(bytes_of(text), first_mark, rest->buf, (integer_rows){values->buf, offsets->buf});
    Py_END_ALLOW_THREADS
    release(held, 4);
    if (!fits) return PyErr_Format(PyExc_ValueError, "too little room");
    return Py_BuildValue("nn", (Py_ssize_t)found.rest_size, (Py_ssize_t)found.lists);
}

/* Field i has row i of `values` and of `offsets`, which has one more for the edges. */
PyObject *split_lookalikes_function(PyObject *module, PyObject *args) {
    (void)module;
    Py_buffer held[3], *text = held, *values = held + 1, *offsets = held + 2;
    PyObject *items;
    if (!PyArg_ParseTuple(args, "y*O!w*w*", text, &PyTuple_Type, &items, values, offsets)) return NULL;
    line_field fields[MAX_FIELDS];
    Py_ssize_t count = PyTuple_GET_SIZE(items), most_values = count ? values->len / 4 / count : 0;
    Py_ssize_t most_offsets = offsets->len / 8 / (count + 1);
    bool fits = count && count <= MAX_FIELDS && has_room(values, count * (text->len / 2 + 1), 4) &&
                has_room(offsets, count + 1, 8);
    for (Py_ssize_t i = 0; fits && i < count; i++) {
        const uint8_t *before, *again;
        Py_ssize_t size, again_size, first;
        int kind;
        PyObject *item = PyTuple_GET_ITEM(items, i);
        fits = PyArg_ParseTuple(item, "y#iy#n", &before, &size, &kind, &again, &again_size, &first) &&
               size && kind >= NO_VALUE && kind <= A_BOOLEAN && first >= 0 && first <= i;
        if (!fits) break;
        integer_rows rows = {(int32_t *)values->buf + i * most_values, (int64_t *)offsets->buf + i * most_offsets};
        fields[i] = (line_field){{before, before + size}, (json_kind)kind, {again, again + again_size}, (size_t)first,
                                 rows};
    }
    size_t lines = 0;
    int64_t *edges = (int64_t *)offsets->buf + count * most_offsets;
    Py_BEGIN_ALLOW_THREADS
    if (fits) lines = split_lookalikes(bytes_of(text), fields, (size_t)count, edges, (size_t)most_offsets - 1);
    Py_END_ALLOW_THREADS
    release(held, 3);
    if (!fits) return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "too little room, or a wrong field");
    return PyLong_FromSize_t(lines);
}
