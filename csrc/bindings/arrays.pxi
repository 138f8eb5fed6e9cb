# The memory of contiguous arrays, or NULL for None. A pointer lasts as long as its array, so the
# array must be an argument or have a name. A typed memoryview would cost ten times as much.

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_RECORDS_RO, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release,
    PyObject_GetBuffer
)

cdef object _ARRAY = np.ndarray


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


cdef void *_room(size_t size, list held) except NULL:
    """Zeroed bytes, which last as long as `held` does."""
    room = np.zeros(size // 8 + 1, np.int64)
    held.append(room)
    return _items(room)


cdef object _copied(const void *values, Py_ssize_t count, dtype=None):
    """A new array of float64, or of another type of that size."""
    array = np.empty(count, dtype)
    if count:
        memcpy(_output(array), values, count * sizeof(double))
    return array


ctypedef struct _Floats:
    const void *values
    c_bool float32
    int dimensions
    int64_t rows, columns, row_stride, column_stride  # a vector is one row


cdef bint _view_floats(array, _Floats *out) except -1:
    """Whether it is an aligned vector or matrix of float32 or float64, and not empty."""
    cdef Py_buffer view
    if type(array) is not _ARRAY:
        return False
    try:
        PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    except ValueError:  # times have no format
        return False
    # NumPy puts a prefix before the format of an array that is misaligned or byte-swapped.
    cdef bint fits = view.format[0] in b"fd" and 1 <= view.ndim <= 2 and view.len > 0
    cdef int last = view.ndim - 1
    if fits:
        out.values, out.float32, out.dimensions = view.buf, view.itemsize == 4, view.ndim
        out.rows, out.columns = view.shape[0] if last else 1, view.shape[last]
        out.row_stride = view.strides[0] // view.itemsize if last else out.columns
        out.column_stride = view.strides[last] // view.itemsize
    PyBuffer_Release(&view)
    return fits


cdef bint _view_packed(array, _Floats *out) except -1:
    """The same for contiguous float64."""
    return (
        _view_floats(array, out) and not out.float32
        and out.column_stride == 1 and out.row_stride == out.columns
    )
