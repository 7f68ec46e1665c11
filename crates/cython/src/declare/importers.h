#ifndef HOTLOOP_HAS_IMPORTERS
#define HOTLOOP_HAS_IMPORTERS
/* Each fills a pointer and returns 1, or sets an exception and returns 0. */
static inline int hotloop_import(PyObject *module, const char *name, const char *type, void *pointer) {
    PyObject *table = PyObject_GetAttrString(module, "__pyx_capi__");
    PyObject *capsule = table ? PyMapping_GetItemString(table, name) : NULL;
    void *address = capsule && PyCapsule_IsValid(capsule, type) ? PyCapsule_GetPointer(capsule, type) : NULL;
    if (!capsule)
        PyErr_Format(PyExc_ImportError, "%R does not export %s", module, name);
    else if (!address)
        PyErr_Format(PyExc_TypeError, "%s of %R does not have the type %s", name, module, type);
    memcpy(pointer, &address, sizeof address);
    Py_XDECREF(capsule);
    Py_XDECREF(table);
    return address != NULL;
}

static inline int hotloop_import_class(PyObject *module, const char *name, size_t size, PyTypeObject **pointer) {
    PyObject *type = PyObject_GetAttrString(module, name);
    PyObject *found = type && PyType_Check(type) ? PyObject_GetAttrString(type, "__basicsize__") : NULL;
    int fits = found && PyLong_AsSize_t(found) >= size;
    if (type && !fits) {
        PyErr_Format(PyExc_TypeError, "%s of %R is not the class that its header describes", name, module);
        Py_CLEAR(type);
    }
    *pointer = (PyTypeObject *)type;
    Py_XDECREF(found);
    return fits;
}
#endif
