cdef extern from "predict/residuals.h" nogil:
    fr_status fr_r_squared(
        fr_run *run, const double *y, const double *predicted, const double *weights,
        int64_t rows, int64_t targets, double *result
    )


cdef void _make_raw(Design design, str kind, int64_t size):
    cdef int first = FR_INT8 if kind == "i" else FR_UINT8
    design.c.ops = NULL
    if kind != "f":
        design.c.float32 = False
        design.c.integer = <fr_integer><int>(first + (size > 1) + (size > 2) + (size > 4))


def integer_design(X):
    cdef Design design = dense_design(X)
    _make_raw(design, X.dtype.kind, X.itemsize)
    return design


def unchecked_design(shape, data, indices, places, bint coordinates):
    cdef Design design = _compressed(shape, data, indices, places)
    _make_raw(design, data.dtype.kind, data.itemsize)
    design.c.coordinates = coordinates
    return design


cdef inline bint _is_row(row):
    return type(row) is list or type(row) is tuple


def from_lists(list rows):
    if not rows or not _is_row(rows[0]) or not rows[0]:
        return None
    cdef Py_ssize_t i, count = len(rows), columns = len(rows[0])
    result = np.empty((count, columns))
    cdef _Buffer held = _hold_output(result)
    cdef double *out = <double *>held.view.buf
    if len(rows) != count:
        return None
    for i in range(count):
        row = rows[i]
        if not _is_row(row) or len(row) != columns:
            return None
        for value in row:
            if type(value) is not float and type(value) is not int:
                return None
            out[0] = value
            out += 1
    return result


def r_squared(Run run not None, y, predicted, weights):
    cdef _Buffer known = _hold(y), fitted = _hold(predicted), by_row = _hold(weights)
    cdef int64_t rows = known.view.shape[0]
    cdef double result = 0
    cdef fr_status status
    with nogil:
        status = fr_r_squared(
            &run.c, <const double *>known.view.buf, <const double *>fitted.view.buf,
            <const double *>by_row.view.buf, rows, known.view.len // 8 // rows, &result
        )
    run.check(status)
    return result
