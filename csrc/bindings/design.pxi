from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
)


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


cdef class _Buffer:
    """Holds an array's memory in place. A typed memoryview costs ten times as much to make."""
    cdef Py_buffer view

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef _Buffer _hold(array, int flags=PyBUF_C_CONTIGUOUS):
    cdef _Buffer held = _Buffer.__new__(_Buffer)
    if array is not None:
        PyObject_GetBuffer(array, &held.view, flags)
    return held


cdef _Buffer _hold_output(array):
    return _hold(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)


cdef inline double *_doubles(_Buffer held) noexcept nogil:
    return <double *>held.view.buf


cdef inline int64_t *_int64s(_Buffer held) noexcept nogil:
    return <int64_t *>held.view.buf


cdef inline int32_t *_int32s(_Buffer held) noexcept nogil:
    return <int32_t *>held.view.buf


cdef inline uint8_t *_bytes(_Buffer held) noexcept nogil:
    return <uint8_t *>held.view.buf


cdef class Design:
    cdef fr_design c
    cdef object held

    @property
    def entries(self):
        return self.c.rows * self.c.row_entries

    def inherit(self, rounding):
        cdef _Buffer held = _hold(rounding)
        self.held, self.c.rounding = (self.held, held), _doubles(held)

    def take(self, rows):
        cdef Design part = Design.__new__(Design)
        cdef _Buffer index = _hold(rows)
        part.held = (self, index)
        part.c = fr_take_rows(&self.c, _int64s(index), index.view.shape[0])
        return part


def input_rounding(Design design not None):
    return fr_input_rounding(&design.c)


def dense_design(X):
    cdef Design design = Design.__new__(Design)
    cdef _Buffer held = _hold(X, PyBUF_STRIDES)
    cdef Py_ssize_t item = held.view.itemsize
    design.held = held
    design.c = fr_dense_design(
        held.view.buf, item == 4, held.view.shape[0], held.view.shape[1],
        held.view.strides[0] // item, held.view.strides[1] // item
    )
    return design


cdef Design _compressed(shape, data, indices, indptr):
    cdef Design design = Design.__new__(Design)
    cdef _Buffer values = _hold(data), within = _hold(indices), starts = _hold(indptr)
    design.held = (values, within, starts)
    design.c.rows, design.c.columns = shape
    design.c.values = values.view.buf
    design.c.indices = within.view.buf
    design.c.starts = starts.view.buf
    design.c.float32 = values.view.itemsize == 4
    design.c.long_indices = within.view.itemsize == 8
    design.c.room = min(values.view.shape[0], within.view.shape[0])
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
    cdef _Buffer marks = _hold_output(np.empty(1 if by_column else shape[1], np.int64))
    with nogil:
        check = fr_sparse_design(&design.c, design.c.room, _int64s(marks), &line)
    return design, _SPARSE_CHECKS[check], line


cdef class Data:
    cdef fr_data c
    cdef Design design
    cdef _Buffer y, weights, offset
    cdef fr_columns columns
    cdef Run columns_owner

    def __cinit__(self, Design design not None, y, weights, offset=None):
        self.design, self.y, self.weights = design, _hold(y), _hold(weights)
        with nogil:
            self.c = fr_weighted_data(&design.c, _doubles(self.weights))
        self.offset = _hold(offset)
        self.c.offset = _doubles(self.offset)
        self.c.y = self.y.view.buf
        self.c.y_bytes = self.y.view.itemsize == 1
        self.c.targets = self.y.view.shape[1] if self.y.view.ndim == 2 else 1

    def measure(self, Run run not None, bint centre):
        self.c.measured, self.columns_owner = NULL, run
        with nogil:
            run.check(fr_measure_columns(&run.c, &self.c, centre, &self.columns))
        self.c.measured = &self.columns
        return _copied(self.columns.mean, self.design.c.columns)
