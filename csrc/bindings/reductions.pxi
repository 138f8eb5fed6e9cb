ctypedef double (*_reduction)(const double *x, int64_t count) noexcept nogil


cdef extern from "linalg/kernels.h" nogil:
    ctypedef struct fr_linalg_kernels:
        double (*dot)(const double *x, const double *y, int64_t count) noexcept nogil
        _reduction sum, largest
    const fr_linalg_kernels *fr_linalg()
    double fr_length(const double *x, int64_t count)


cdef object _contiguous = np.ascontiguousarray, _FLOAT64 = np.dtype(np.float64)


cdef object _as_doubles(values):
    """Any array as contiguous, aligned float64, which may take a copy."""
    array = _contiguous(values, _FLOAT64)
    return array.copy() if <size_t>_input(array) % sizeof(double) else array


def dot(a, b):
    left = _as_doubles(a)
    right = left if b is a else _as_doubles(b)
    cdef const double *x = _input(left)
    cdef const double *y = _input(right)
    cdef int64_t count = left.size
    cdef double result
    if right.size != count:
        raise ValueError("The two arrays differ in size.")
    with nogil:
        result = fr_linalg().dot(x, y, count)
    return result


cdef double _reduced(_reduction reduce, values) except? -1:
    array = _as_doubles(values)
    cdef const double *x = _input(array)
    cdef int64_t count = array.size
    with nogil:
        return reduce(x, count)


def total(values):
    return _reduced(fr_linalg().sum, values)


def largest_size(values):
    return _reduced(fr_linalg().largest, values)


def row_lengths(matrix):
    array = _as_doubles(matrix)
    cdef int64_t i, rows, columns
    rows, columns = array.shape
    result = np.empty(rows)
    cdef const double *x = _input(array)
    cdef double *out = _output(result)
    with nogil:
        for i in range(rows):
            out[i] = fr_length(x + i * columns, columns)
    return result
