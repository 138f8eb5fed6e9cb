# The memory of contiguous arrays, or NULL for None. A pointer lasts as long as its array, so the
# array must be an argument or have a name. A typed memoryview would cost ten times as much.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer


cdef void *_items(array, int flags=PyBUF_C_CONTIGUOUS) except? NULL:
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, flags)
    cdef void *items = view.buf
    PyBuffer_Release(&view)
    return items


cdef inline const double *_input(array) except? NULL:
    return <const double *>_items(array)


cdef inline double *_output(array) except? NULL:
    return <double *>_items(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)


cdef object _copied(const void *values, Py_ssize_t count, dtype=None):
    """A new array of float64, or of another type of that size."""
    array = np.empty(count, dtype)
    if count:
        memcpy(_output(array), values, count * sizeof(double))
    return array
