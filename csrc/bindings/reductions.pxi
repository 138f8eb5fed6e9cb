ctypedef double (*_reduction)(const double *x, int64_t count) noexcept nogil


cdef extern from "linalg/kernels.h" nogil:
    ctypedef struct fr_linalg_kernels:
        double (*dot)(const double *x, const double *y, int64_t count) noexcept nogil
        _reduction sum, largest
    const fr_linalg_kernels *fr_linalg()
    double fr_length(const double *x, int64_t count)


cdef object _as_doubles(values, const double **x, int64_t *count):
    """Points at any array's entries as contiguous, aligned float64. That may take a copy, so the
    pointer lasts as long as the result."""
    cdef _Floats view
    if _view_packed(values, &view):
        x[0], count[0] = <const double *>view.values, view.rows * view.columns
        return values
    array = np.array(values, np.float64, order="C")
    x[0], count[0] = _input(array), array.size
    return array


def dot(a, b):
    cdef const double *x
    cdef const double *y
    cdef int64_t count, other_count
    cdef double result
    _held = _as_doubles(a, &x, &count), _as_doubles(b, &y, &other_count)
    if other_count != count:
        raise ValueError("The two arrays differ in size.")
    with nogil:
        result = fr_linalg().dot(x, y, count)
    return result


cdef double _reduced(_reduction reduce, values) except? -1:
    cdef const double *x
    cdef int64_t count
    _held = _as_doubles(values, &x, &count)
    with nogil:
        return reduce(x, count)


def total(values):
    return _reduced(fr_linalg().sum, values)


def largest_size(values):
    return _reduced(fr_linalg().largest, values)


def row_lengths(matrix):
    cdef const double *x
    cdef int64_t i, count, rows, columns
    array = _as_doubles(matrix, &x, &count)
    rows, columns = array.shape
    result = np.empty(rows)
    cdef double *out = _output(result)
    with nogil:
        for i in range(rows):
            out[i] = fr_length(x + i * columns, columns)
    return result
