/* Reads single records for a sample or a repair, with no check of their ids. */
#include "module.h"

#include "framing.h"

PyObject *decode_varints_function(PyObject *module, PyObject *args) {
    (void)module;
    Py_buffer data;
    if (!PyArg_ParseTuple(args, "y*", &data)) return NULL;
    span run = {data.buf, (const uint8_t *)data.buf + data.len};
    PyObject *values = PyList_New(0);
    for (uint64_t bits; values && take_varint(&run, &bits);) append(&values, PyLong_FromLongLong((int64_t)bits));
    PyBuffer_Release(&data);
    return values;
}

PyObject *pass_records_function(PyObject *module, PyObject *args) {
    (void)module;
    Py_buffer data;
    Py_ssize_t most, count = 0;
    if (!PyArg_ParseTuple(args, "y*n", &data, &most)) return NULL;
    span rest = bytes_of(&data);
    for (; count < most && span_size(rest) >= HEADER_BYTES + FOOTER_BYTES; count++) {
        if (load64(rest.at) > span_size(rest) - HEADER_BYTES - FOOTER_BYTES) break;
        rest.at += HEADER_BYTES + load64(rest.at) + FOOTER_BYTES;
    }
    Py_ssize_t used = data.len - (Py_ssize_t)span_size(rest);
    PyBuffer_Release(&data);
    return Py_BuildValue("nn", used, count);
}

/* None for a value that is odd in any way. */
static PyObject *decode_value(span value, Py_ssize_t limit) {
    bool is_odd = false;
    list l = open_feature(value, &is_odd);
    if (is_odd || l.fault != NO_FAULT || (l.tagged && l.kind != BYTES)) Py_RETURN_NONE;
    PyObject *items = PyList_New(0);
    int64_t last = 0;
    while (items && !span_empty(l.values) && PyList_GET_SIZE(items) < limit) {
        int64_t id;
        float real;
        span text;
        if (l.kind == INTEGERS && next_id(&l, &id)) {
            Py_ssize_t count = PyList_GET_SIZE(items);
            PyObject *same = count && id == last ? PyList_GET_ITEM(items, count - 1) : NULL;
            Py_XINCREF(same); /* Runs of -100 are long. */
            append(&items, same ? same : PyLong_FromLongLong(last = id));
        } else if (l.kind == BYTES && take_field(&l.values, TAG_1, &text, &is_odd)) {
            append(&items, PyBytes_FromStringAndSize((const char *)text.at, (Py_ssize_t)span_size(text)));
        } else if (l.kind == FLOATS && skip_bytes(&l.values, sizeof real)) {
            memcpy(&real, l.values.at - sizeof real, sizeof real);
            append(&items, PyFloat_FromDouble(real));
        } else {
            Py_DECREF(items);
            Py_RETURN_NONE;
        }
    }
    return items;
}

PyObject *decode_entries_function(PyObject *module, PyObject *args) {
    (void)module;
    const char *bytes;
    Py_ssize_t size, limit;
    if (!PyArg_ParseTuple(args, "y#n", &bytes, &size, &limit)) return NULL;
    span payload = {(const uint8_t *)bytes, (const uint8_t *)bytes + size}, map, name, value;
    bool is_odd = false;
    if (!take_field(&payload, TAG_1, &map, &is_odd) || !span_empty(payload)) Py_RETURN_NONE;
    PyObject *entries = PyList_New(0);
    while (entries && !span_empty(map)) {
        Py_ssize_t start = (const char *)map.at - bytes;
        if (!take_entry(&map, &name, &value, &is_odd, &is_odd) || is_odd) {
            Py_DECREF(entries);
            Py_RETURN_NONE;
        }
        append(&entries, Py_BuildValue("y#Nnn", name.at, (Py_ssize_t)span_size(name), decode_value(value, limit),
                                       start, (Py_ssize_t)((const char *)map.at - bytes)));
    }
    return entries;
}
