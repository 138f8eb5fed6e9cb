cdef extern from "design/columns.h" nogil:
    ctypedef enum fr_integer:
        FR_INT8, FR_INT16, FR_INT32, FR_INT64, FR_UINT8, FR_UINT16, FR_UINT32, FR_UINT64
    ctypedef struct fr_design:
        const void *ops
        fr_integer integer
        int64_t room
        int64_t rows, columns
        double row_entries, row_pairs
        const double *rounding
        const void *values
        const void *starts
        const void *indices
        c_bool float32, long_indices, by_column, coordinates
    ctypedef struct fr_columns:
        double *mean
    ctypedef struct fr_data:
        const fr_design *x
        const fr_columns *measured
        const void *y
        int64_t targets
        c_bool y_bytes
        double weight_unit
        const double *offset
    fr_design fr_dense_design(
        const void *values, c_bool float32, int64_t rows, int64_t columns,
        int64_t row_stride, int64_t column_stride
    )
    fr_design fr_take_rows(const fr_design *x, const int64_t *index, int64_t count)
    ctypedef enum fr_sparse_check:
        FR_SPARSE_VALID, FR_SPARSE_BAD_STARTS, FR_SPARSE_BAD_INDEX, FR_SPARSE_NOT_CANONICAL
    fr_sparse_check fr_sparse_design(fr_design *x, int64_t stored, int64_t *marks, int64_t *line)
    double fr_input_rounding(const fr_design *x)
    fr_data fr_weighted_data(const fr_design *x, const double *weights)
    fr_status fr_measure_columns(fr_run *run, const fr_data *data, c_bool centre, fr_columns *out)


cdef class Design:
    cdef fr_design c
    cdef object held

    @property
    def entries(self):
        return self.c.rows * self.c.row_entries

    def inherit(self, rounding):
        self.held, self.c.rounding = (self.held, rounding), _input(rounding)

    def take(self, rows):
        cdef Design part = Design.__new__(Design)
        part.c, part.held = fr_take_rows(&self.c, <int64_t *>_items(rows), len(rows)), (self, rows)
        return part


def input_rounding(Design design not None):
    return fr_input_rounding(&design.c)


def dense_design(X):
    cdef Design design = Design.__new__(Design)
    cdef Py_buffer view
    PyObject_GetBuffer(X, &view, PyBUF_STRIDES)
    design.held, design.c = X, fr_dense_design(
        view.buf, view.itemsize == 4, view.shape[0], view.shape[1],
        view.strides[0] // view.itemsize, view.strides[1] // view.itemsize
    )
    PyBuffer_Release(&view)
    return design


cdef Design _compressed(shape, data, indices, indptr):
    cdef Design design = Design.__new__(Design)
    design.held = (data, indices, indptr)
    design.c.rows, design.c.columns = shape
    design.c.values, design.c.float32 = _items(data), data.itemsize == 4
    design.c.indices, design.c.long_indices = _items(indices), indices.itemsize == 8
    design.c.starts, design.c.room = _items(indptr), min(len(data), len(indices))
    design.c.row_entries = <double>design.c.room / design.c.rows
    return design


cdef dict _SPARSE_CHECKS = {
    FR_SPARSE_VALID: "valid",
    FR_SPARSE_BAD_STARTS: "indptr",
    FR_SPARSE_BAD_INDEX: "indices",
    FR_SPARSE_NOT_CANONICAL: "not canonical",
}


def sparse_design(shape, bint by_column, data, indices, indptr):
    cdef Design design = _compressed(shape, data, indices, indptr)
    cdef int64_t line = 0
    cdef int check
    design.c.by_column = by_column
    room = np.empty(1 if by_column else shape[1], np.int64)
    marks = <int64_t *>_items(room)
    with nogil:
        check = fr_sparse_design(&design.c, design.c.room, marks, &line)
    return design, _SPARSE_CHECKS[check], line


cdef class Data:
    cdef fr_data c
    cdef Design design
    cdef tuple held
    cdef fr_columns columns
    cdef Run columns_owner

    def __cinit__(self, Design design not None, y, weights, offset=None):
        self.design, self.held, by_row = design, (y, weights, offset), _input(weights)
        with nogil:
            self.c = fr_weighted_data(&design.c, by_row)
        self.c.y, self.c.offset = _items(y), _input(offset)
        self.c.y_bytes = y is not None and y.itemsize == 1
        self.c.targets = y.shape[1] if y is not None and y.ndim == 2 else 1

    def measure(self, Run run not None, bint centre):
        self.c.measured, self.columns_owner = NULL, run
        with nogil:
            run.check(fr_measure_columns(&run.c, &self.c, centre, &self.columns))
        self.c.measured = &self.columns
        return _copied(self.columns.mean, self.design.c.columns)
