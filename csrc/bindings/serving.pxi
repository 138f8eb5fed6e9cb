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
