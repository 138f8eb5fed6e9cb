cdef extern from "lstsq/least_squares.h" nogil:
    ctypedef enum fr_ls_method:
        FR_LS_AUTO, FR_LS_CHOLESKY, FR_LS_QR
    ctypedef struct fr_least_squares:
        const fr_data *data
        double alpha
        const double *penalty_factors
        c_bool intercept
        fr_ls_method method
        double cholesky_error
    ctypedef struct fr_ls_result:
        c_bool solved
        int64_t rank, cholesky_size, cholesky_ld
        const double *cholesky
        double *low
    fr_status fr_solve_least_squares(
        fr_run *run, const fr_least_squares *problem, double *coef, fr_ls_result *result
    )


cdef extern from "lstsq/sufficient_statistics.h" nogil:
    ctypedef struct fr_ls_statistics:
        int64_t columns, targets
        double *table
        double weight
    fr_status fr_ls_add_rows(
        fr_run *run, const fr_data *data, c_bool intercept, fr_ls_statistics *total
    )
    fr_status fr_ls_solve_statistics(
        fr_run *run, const fr_ls_statistics *statistics, double input_rounding, double *slopes,
        c_bool *solved
    )


cdef dict _LS_METHODS = {"auto": FR_LS_AUTO, "cholesky": FR_LS_CHOLESKY, "qr": FR_LS_QR}


cdef fr_design _design_of(const _Floats *x) noexcept:
    return fr_dense_design(x.values, x.float32, x.rows, x.columns, x.row_stride, x.column_stride)


cdef class LeastSquaresStatistics:
    cdef fr_ls_statistics c
    cdef readonly object table

    def __cinit__(self, table, double weight=0):
        self.table, self.c.table, self.c.weight = table, _output(table), weight
        self.c.columns = len(table) - 2
        self.c.targets = table.shape[1] - self.c.columns

    @property
    def weight(self):
        return self.c.weight

    def add(self, Run run not None, Data data not None, bint intercept):
        with nogil:
            run.check(fr_ls_add_rows(&run.c, &data.c, intercept, &self.c))

    def solve(self, Run run not None, double input_rounding):
        slopes = np.empty((self.c.targets, self.c.columns))
        out = _output(slopes)
        cdef c_bool solved = False
        with nogil:
            run.check(fr_ls_solve_statistics(&run.c, &self.c, input_rounding, out, &solved))
        return slopes if solved else None


def least_squares(
    Run run not None, Data data not None, double alpha, bint intercept, str method,
    bint want_cholesky, double cholesky_error=0, factor=None
):
    cdef fr_least_squares problem = fr_least_squares(
        &data.c, alpha, _input(factor), intercept, _LS_METHODS[method], cholesky_error
    )
    coef = np.empty((data.c.targets, 1 + data.design.c.columns))
    return _solve_least_squares(run, &problem, coef, want_cholesky)


def least_squares_of_arrays(Run run not None, X, y, bint intercept):
    cdef _Floats x, target
    if not (_view_floats(X, &x) and _view_packed(y, &target)):
        return None
    if x.dimensions != 2 or target.dimensions != 1 or target.columns != x.rows:
        return None
    cdef fr_design design = _design_of(&x)
    cdef fr_data data = fr_weighted_data(&design, NULL)
    data.y, data.targets = target.values, 1
    cdef fr_least_squares problem = fr_least_squares(&data, 0, NULL, intercept, FR_LS_AUTO, 0)
    return _solve_least_squares(run, &problem, np.empty(1 + x.columns), True)


cdef tuple _solve_least_squares(Run run, const fr_least_squares *problem, coef, bint want_cholesky):
    cdef fr_ls_result result
    out, result.low = _output(coef), NULL
    with nogil:
        run.check(fr_solve_least_squares(&run.c, problem, out, &result))
    if not result.solved:
        return None
    cdef Py_ssize_t i, size = result.cholesky_size if want_cholesky else 0
    cholesky = np.empty((size, size)) if want_cholesky else None
    out = _output(cholesky)
    for i in range(size):
        memcpy(out + i * size, result.cholesky + i * result.cholesky_ld, size * sizeof(double))
    return coef, result.rank, cholesky
