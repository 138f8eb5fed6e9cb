from libc.math cimport INFINITY

# Multiplications, up to which a prediction is too short to share out, or to let other threads run.
cdef int64_t _FEW_PRODUCTS = 2**14

cdef dict _INTEGERS = {
    "i": {1: FR_INT8, 2: FR_INT16, 4: FR_INT32, 8: FR_INT64},
    "u": {1: FR_UINT8, 2: FR_UINT16, 4: FR_UINT32, 8: FR_UINT64},
    "b": {1: FR_UINT8},
}


cdef _make_raw(Design design, str kind, size):
    design.c.ops = NULL
    if kind != "f":
        design.c.float32, design.c.integer = False, _INTEGERS[kind][size]


def integer_design(X):
    cdef Design design = dense_design(X)
    _make_raw(design, X.dtype.kind, X.itemsize)
    return design


def unchecked_design(shape, data, indices, places, bint coordinates):
    cdef Design design = _compressed(shape, data, indices, places)
    _make_raw(design, data.dtype.kind, data.itemsize)
    design.c.coordinates = coordinates
    return design


cdef object _few_as_floats(X):
    """A short list of rows, or a small array of integers, as float64. None for anything else."""
    if type(X) is list:
        is_short = X and _is_row(X[0]) and len(X) * len(X[0]) <= _FEW_PRODUCTS
        return from_lists(X) if is_short else None
    if type(X) is _ARRAY and X.size <= _FEW_PRODUCTS and X.dtype.kind in "iub":
        return X.astype(np.float64)
    return None


def predict_few(X, columns, coef, intercept, classes, str kind, str link, str decoding):
    cdef _Floats x, slopes, intercepts
    if not _view_floats(X, &x):
        X = _few_as_floats(X)
        if not _view_floats(X, &x):
            return None
    if x.dimensions != 2 or not _view_packed(coef, &slopes):
        return None
    if slopes.columns != x.columns or columns != x.columns:
        return None
    if x.rows * x.columns * slopes.rows > _FEW_PRODUCTS:
        return None
    if classes is not None and classes != max(slopes.rows, 2):
        return None

    cdef fr_prediction p
    cdef double only_intercept
    memset(&p, 0, sizeof(p))
    p.coef, p.outputs = <const double *>slopes.values, slopes.rows
    if isinstance(intercept, float) and p.outputs == 1:
        only_intercept = intercept
        p.intercept = &only_intercept
    elif _view_packed(intercept, &intercepts) and intercepts.rows * intercepts.columns == p.outputs:
        p.intercept = <const double *>intercepts.values
    else:
        return None
    result = _set_output(&p, x.rows, kind, link, decoding, None)

    cdef fr_design design = _design_of(&x)
    cdef fr_run run
    memset(&run, 0, sizeof(run))
    run.threads, run.memory_limit = 1, INFINITY
    cdef fr_status status = fr_predict(&run, &design, &p)
    fr_release(&run, NULL)
    return result if status == FR_OK else None


cdef inline bint _is_row(row):
    return type(row) is list or type(row) is tuple


def from_lists(list rows):
    if not rows or not _is_row(rows[0]) or not rows[0]:
        return None
    cdef Py_ssize_t i, count = len(rows), columns = len(rows[0])
    result = np.empty((count, columns))
    out = _output(result)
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
