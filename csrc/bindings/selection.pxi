cdef extern from "lstsq/leave_one_out.h" nogil:
    ctypedef struct fr_ridge_systems:
        int64_t unknowns, targets, count
        const double *cholesky
        const double *right
        c_bool plain
        const double *normal
        const double *shifts
    ctypedef struct fr_ridge_path:
        int64_t unknowns, targets, ld, fits
        double *conditions
    fr_status fr_ridge_path_init(fr_run *run, const fr_ridge_systems *systems, fr_ridge_path *f)
    fr_status fr_ridge_path_solve(
        fr_run *run, const fr_ridge_path *f, double *solutions, double *diagonals
    )
    fr_status fr_ridge_solve_each(
        fr_run *run, const fr_ridge_systems *systems, double worst, double *solutions,
        double *diagonals, double *condition
    )
    fr_status fr_leave_one_out(
        fr_run *run, const fr_data *data, c_bool intercept, const fr_ridge_path *path,
        double *squares, double *residuals
    )


cdef extern from "lstsq/row_gram.h" nogil:
    ctypedef struct fr_weighted_rows:
        double unit
    fr_status fr_weigh_rows(
        fr_run *run, const fr_data *data, const fr_columns *columns, c_bool weighted, double alpha,
        fr_weighted_rows *a
    )
    fr_design fr_rows_as_columns(const fr_weighted_rows *a)


cdef class RowsAsColumns(Design):
    cdef fr_weighted_rows rows

    def __cinit__(self, Run run not None, Data data not None, bint centre, double alpha):
        if data.c.measured == NULL:
            data.measure(run, centre)
        run.check(fr_weigh_rows(&run.c, &data.c, &data.columns, True, alpha, &self.rows))
        self.rows.unit = data.c.weight_unit ** -0.5
        self.c, self.held = fr_rows_as_columns(&self.rows), (run, data)


cdef fr_ridge_systems _ridge_systems(cholesky, right, bint plain, normal, shifts) except *:
    targets, unknowns = right.shape
    return fr_ridge_systems(
        unknowns, targets, len(shifts), _input(cholesky), _input(right), plain, _input(normal),
        _input(shifts)
    )


def ridge_solve_each(Run run not None, cholesky, right, normal, shifts, double worst):
    cdef fr_ridge_systems systems = _ridge_systems(cholesky, right, True, normal, shifts)
    cdef double condition
    found = np.empty((systems.targets + 1, systems.count, systems.unknowns))
    solutions, diagonals = _output(found), _output(found[systems.targets])
    with nogil:
        run.check(fr_ridge_solve_each(&run.c, &systems, worst, solutions, diagonals, &condition))
    return found, condition


cdef class RidgePath:
    cdef fr_ridge_path c
    cdef Run run
    cdef readonly object conditions

    def __cinit__(self, Run run not None, cholesky, right, bint plain, normal, shifts):
        cdef fr_ridge_systems systems = _ridge_systems(cholesky, right, plain, normal, shifts)
        with nogil:
            run.check(fr_ridge_path_init(&run.c, &systems, &self.c))
        self.run, self.conditions = run, _copied(self.c.conditions, self.c.fits)

    def solve(self, bint want_diagonals):
        found = np.zeros((self.c.targets + want_diagonals, self.c.fits, self.c.ld))
        solutions = _output(found)
        diagonals = _output(found[self.c.targets]) if want_diagonals else NULL
        with nogil:
            self.run.check(fr_ridge_path_solve(&self.run.c, &self.c, solutions, diagonals))
        return found[:, :, :self.c.unknowns]

    def leave_one_out(self, Data data not None, bint intercept, bint want_residuals):
        squares = np.empty((self.c.targets, self.c.fits))
        residuals = np.empty((data.design.c.rows, *squares.shape)) if want_residuals else None
        sums, rows = _output(squares), _output(residuals)
        with nogil:
            self.run.check(fr_leave_one_out(&self.run.c, &data.c, intercept, &self.c, sums, rows))
        return squares, residuals
