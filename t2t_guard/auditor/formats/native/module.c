/* The Python binding. ../tfrecord/engine.py describes the methods for records. */
#include "module.h"

#include "framing.h"
#include "source.h"

const kernel *kernel_named(const char *name) {
    for (size_t i = 0; kernel_at(i); i++) {
        if (!strcmp(kernel_at(i)->name, name)) return kernel_at(i);
    }
    PyErr_Format(PyExc_ValueError, "no scanner named %s on this machine", name);
    return NULL;
}

static void read_numbers(PyObject *tuple, int64_t *numbers, size_t count) {
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++) numbers[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
}

static bool add_rule(scanner *s, PyObject *item) {
    const char *name;
    Py_ssize_t name_size;
    PyObject *allowed, *fillers;
    long long bound, pad, eos, max_length, usual_length, partner, kept_still;
    int holds_ids, bytes_are_wrong, may_mend, keeps_ignore_index, points_into_partner, empty_is_sign;
    unsigned error_signs;
    if (!PyArg_ParseTuple(item, "y#LO!O!ppipppLLLLLIL", &name, &name_size, &bound, &PyTuple_Type, &allowed,
                          &PyTuple_Type, &fillers, &holds_ids, &bytes_are_wrong, &may_mend, &keeps_ignore_index,
                          &points_into_partner, &empty_is_sign, &pad, &eos, &max_length, &usual_length, &partner,
                          &error_signs, &kept_still)) {
        return false;
    }
    size_t count = (size_t)PyTuple_GET_SIZE(allowed);
    rule r = {bound, PyMem_New(int64_t, count + 1), count, bytes_are_wrong, may_mend, pad, eos, max_length,
              usual_length, partner, holds_ids, keeps_ignore_index, points_into_partner, empty_is_sign,
              error_signs, {0}, (size_t)PyTuple_GET_SIZE(fillers), kept_still};
    if (!r.allowed) PyErr_NoMemory();
    if (r.filler_count > MAX_FILLERS) PyErr_SetString(PyExc_ValueError, "too many fillers");
    read_numbers(allowed, r.allowed, count);
    read_numbers(fillers, r.fillers, r.filler_count);
    if (!PyErr_Occurred()) scanner_add_rule(s, (span){(const uint8_t *)name, (const uint8_t *)name + name_size}, r);
    PyMem_Free(r.allowed);
    if (s->out_of_memory) PyErr_NoMemory();
    return !PyErr_Occurred();
}

static PyObject *scanner_object_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    const char *kernel_name;
    PyObject *rules, *kinds;
    long long max_events, error_kinds;
    int sample_step, mend;
    if (!PyArg_ParseTuple(args, "sO!O!LLii", &kernel_name, &PyTuple_Type, &rules, &PyTuple_Type, &kinds, &error_kinds,
                          &max_events, &sample_step, &mend)) {
        return NULL;
    }
    options chosen = {kernel_named(kernel_name), max_events, sample_step, (mend_mode)mend, {0}, (uint64_t)error_kinds};
    /* A scanner of columns reports no fault, and gets no kinds. Any other must get them all. */
    for (int i = 0; i < FAULTS && PyTuple_GET_SIZE(kinds) && !PyErr_Occurred(); i++) {
        PyObject *kind = PyTuple_GetItem(kinds, i);
        if (kind) chosen.kind_of[i] = (uint64_t)PyLong_AsLongLong(kind);
    }
    ScannerObject *self = !PyErr_Occurred() ? (ScannerObject *)type->tp_alloc(type, 0) : NULL;
    if (!self) return NULL;
    self->scanner = scanner_new(chosen, (size_t)PyTuple_GET_SIZE(rules));
    bool ok = self->scanner || PyErr_NoMemory();
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(rules); i++) {
        ok = add_rule(self->scanner, PyTuple_GET_ITEM(rules, i));
    }
    if (ok) scanner_link_partners(self->scanner);
    else Py_CLEAR(self);
    return (PyObject *)self;
}

static void scanner_object_free(PyObject *self) {
    scanner_free(((ScannerObject *)self)->scanner);
    Py_XDECREF(((ScannerObject *)self)->searched);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *scan(PyObject *self, PyObject *args) {
    scanner *s = ((ScannerObject *)self)->scanner;
    Py_buffer data;
    Py_ssize_t stop;
    long long record, offset;
    if (!PyArg_ParseTuple(args, "y*nLL", &data, &stop, &record, &offset)) return NULL;
    size_t used;
    s->record = record;
    s->offset = offset;
    Py_BEGIN_ALLOW_THREADS
    used = s->options.kernel->scan_records(s, data.buf, (size_t)data.len, stop < 0 ? 0 : (size_t)stop);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    if (s->out_of_memory) return PyErr_NoMemory();
    return Py_BuildValue("nL", (Py_ssize_t)used, (long long)s->record - record);
}

/* Before any scan. */
static PyObject *set_packing(PyObject *self, PyObject *args) {
    scanner *s = ((ScannerObject *)self)->scanner;
    const uint8_t *name;
    Py_ssize_t size;
    int form, width, is_signed, tensor_type;
    if (!PyArg_ParseTuple(args, "y#iipi", &name, &size, &form, &width, &is_signed, &tensor_type)) return NULL;
    if (width != 1 && width != 2 && width != 4 && width != 8) return PyErr_Format(PyExc_ValueError, "a wrong width");
    feature *f = scanner_feature(s, (span){name, name + size}, false);
    if (f) f->packing = (packing){(packing_form)form, width, is_signed, tensor_type};
    return s->out_of_memory ? PyErr_NoMemory() : Py_BuildValue("");
}

static PyObject *find_header_in(PyObject *self, PyObject *args) {
    Py_buffer data;
    ptrdiff_t found;
    if (!PyArg_ParseTuple(args, "y*", &data)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    found = find_header(((ScannerObject *)self)->scanner->options.kernel, data.buf, (size_t)data.len);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    return PyLong_FromSsize_t(found);
}

/* Takes a tuple of bytes, and gives them as one run of records. */
static PyObject *frame(PyObject *self, PyObject *payloads) {
    Py_ssize_t count = PyTuple_Size(payloads), size = 0;
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        size += PyBytes_Size(PyTuple_GET_ITEM(payloads, i)) + HEADER_BYTES + FOOTER_BYTES;
    }
    PyObject *framed = PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize(NULL, size);
    if (!framed) return NULL;
    uint8_t *at = (uint8_t *)PyBytes_AS_STRING(framed);
    Py_BEGIN_ALLOW_THREADS /* Nobody can change a tuple of bytes. */
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *payload = PyTuple_GET_ITEM(payloads, i);
        at = put_record(((ScannerObject *)self)->scanner->options.kernel->crc32c, at,
                        (const uint8_t *)PyBytes_AS_STRING(payload), (uint64_t)PyBytes_GET_SIZE(payload));
    }
    Py_END_ALLOW_THREADS
    return framed;
}

static PyObject *result(PyObject *self, PyObject *unused) {
    (void)unused;
    results found = results_of(((ScannerObject *)self)->scanner);
    return result_of(&found);
}

/* As `scan`, in a file of `size` bytes, some pieces at a time. It gives the bytes and records of each. */
static PyObject *scan_file(PyObject *self, PyObject *args) {
    enum { PIECE = 1 << 19, PIECES = 32 };
    scanner *s = ((ScannerObject *)self)->scanner;
    source from = {0};
    long long size, stop, record, offset;
    if (!PyArg_ParseTuple(args, "iLLLL", &from.descriptor, &size, &stop, &record, &offset)) return NULL;
    int64_t counts[2 * PIECES];
    size_t count = 0;
    s->record = record;
    s->offset = offset;
    Py_BEGIN_ALLOW_THREADS
    while (count < 2 * PIECES && 0 <= s->offset && s->offset < (stop < size ? stop : size)) {
        size_t wanted = (size_t)(size - s->offset < PIECE ? size - s->offset : PIECE);
        size_t limit = stop - s->offset < PIECE ? (size_t)(stop - s->offset) : PIECE;
        const uint8_t *data = bytes_at(s, &from, s->offset, wanted);
        record = s->record;
        /* The record that a piece cuts is read again, which long ones would make dear. */
        bool is_short = data && wanted > HEADER_BYTES && load64(data) < PIECE / 8;
        size_t used = is_short ? s->options.kernel->scan_records(s, data, wanted, limit) : 0;
        if (!used) break;
        counts[count++] = (int64_t)used;
        counts[count++] = s->record - record;
    }
    Py_END_ALLOW_THREADS
    return s->out_of_memory ? PyErr_NoMemory() : tuple_of(counts, count);
}

typedef struct {
    const char *path;
    Py_ssize_t size;
    long long records; /* 0 unless it was scanned to its end. */
    results found;
} small_file;

/* Each gets a new scanner like this one. */
static PyObject *scan_files(PyObject *self, PyObject *items) {
    scanner *s = ((ScannerObject *)self)->scanner;
    Py_ssize_t count = PyTuple_Size(items);
    small_file *files = count < 0 ? NULL : PyMem_Calloc((size_t)count + 1, sizeof *files);
    if (!files) return count < 0 ? NULL : PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyArg_ParseTuple(PyTuple_GET_ITEM(items, i), "yn", &files[i].path, &files[i].size);
    }
    PyObject *list = PyErr_Occurred() ? NULL : PyList_New(0);
    Py_BEGIN_ALLOW_THREADS
    for (small_file *file = files; list && file < files + count; file++) {
        size_t size = (size_t)file->size;
        const uint8_t *content = whole_file(s, file->path, size);
        scanner *own = content ? scanner_like(s) : NULL;
        if (own && s->search) scanner_search(own, s->search);
        bool is_whole = own && s->options.kernel->scan_records(own, content, size, size) == size;
        if (is_whole && !own->out_of_memory && !own->found.size) {
            file->records = own->record;
            file->found = scanner_finish(own);
        } else {
            scanner_free(own);
        }
    }
    Py_END_ALLOW_THREADS
    for (small_file *file = files; file < files + count; file++) {
        if (list && file->records) append(&list, Py_BuildValue("LN", file->records, result_of(&file->found)));
        else if (list) append(&list, Py_BuildValue(""));
        results_free(&file->found);
    }
    PyMem_Free(files);
    return list;
}

static PyObject *drain(buffer *b) {
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)b->bytes, (Py_ssize_t)b->size);
    b->size = 0;
    return bytes;
}

static PyObject *take_output(PyObject *self, PyObject *unused) {
    (void)unused;
    scanner *s = ((ScannerObject *)self)->scanner;
    return Py_BuildValue("NNN", drain(&s->kept), drain(&s->changes), drain(&s->left));
}

static PyObject *take_found(PyObject *self, PyObject *unused) {
    (void)unused;
    return drain(&((ScannerObject *)self)->scanner->found);
}

static PyMethodDef scanner_methods[] = {
    {"scan", scan, METH_VARARGS, NULL},
    {"scan_file", scan_file, METH_VARARGS, NULL},
    {"set_packing", set_packing, METH_VARARGS, NULL},
    {"frame", frame, METH_O, NULL},
    {"scan_files", scan_files, METH_O, NULL},
    {"find_header", find_header_in, METH_VARARGS, NULL},
    {"count_rows", count_rows_method, METH_VARARGS, NULL},
    {"count_batch", count_batch_method, METH_VARARGS, NULL},
    {"count_indexed", count_indexed_method, METH_VARARGS, NULL},
    {"count_arrow", count_arrow_method, METH_VARARGS, NULL},
    {"count_json", count_json_method, METH_VARARGS, NULL},
    {"search", search_method, METH_O, NULL},
    {"take_found", take_found, METH_NOARGS, NULL},
    {"result", result, METH_NOARGS, NULL},
    {"take_output", take_output, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyTypeObject scanner_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "t2t_guard.auditor.formats._native.Scanner",
    .tp_basicsize = sizeof(ScannerObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_doc = "Checks records. One thread may use it at a time.",
    .tp_new = scanner_object_new,
    .tp_dealloc = scanner_object_free,
    .tp_methods = scanner_methods,
};

static PyObject *kernels(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && kernel_at(i); i++) append(&names, PyUnicode_FromString(kernel_at(i)->name));
    return names;
}

/* Python stops tracking a plain tuple that can be in no cycle, but never a named one. */
static PyObject *untracked(PyObject *module, PyObject *tuple) {
    (void)module;
    if (PyTuple_Check(tuple)) PyObject_GC_UnTrack(tuple);
    Py_INCREF(tuple);
    return tuple;
}

static PyMethodDef module_methods[] = {
    {"decode_entries", decode_entries_function, METH_VARARGS, "Each name, its values, start and end; None if odd."},
    {"decode_varints", decode_varints_function, METH_VARARGS, "A packed run's, up to any that is malformed."},
    {"pass_records", pass_records_function, METH_VARARGS, "The bytes and number of up to so many records, unchecked."},
    {"parse_json", parse_json_function, METH_VARARGS, "See json.h. The lines' starts and the columns, or None."},
    {"word_rows", word_rows_function, METH_VARARGS, "The lines of a repair's log."},
    {"make_sieve", make_sieve_function, METH_O, "Of these fingerprints."},
    {"search_columns", search_columns_function, METH_VARARGS, "See fingerprints.h. The fingerprints, as bytes."},
    {"untracked", untracked, METH_O, "This named tuple. None of its fields may lead back to it."},
    {"kernels", kernels, METH_NOARGS, "The instruction sets that this machine runs, best first."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1,
                                        .m_methods = module_methods};

#if defined(__GNUC__) && !defined(_WIN32)
__attribute__((visibility("default"))) /* PyMODINIT_FUNC says so only from Python 3.9 on. */
#endif
PyMODINIT_FUNC PyInit__native(void) {
    kernels_init();
    if (PyType_Ready(&scanner_type) < 0 || PyType_Ready(&numbers_type) < 0) return NULL;
    PyObject *module = PyModule_Create(&definition);
    Py_INCREF(&scanner_type);
    if (module && PyModule_AddObject(module, "Scanner", (PyObject *)&scanner_type) < 0) Py_CLEAR(module);
    return module;
}
