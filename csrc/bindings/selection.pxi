cdef extern from "lstsq/leave_one_out.h" nogil:
    ctypedef struct fr_ridge_systems:
        int64_t unknowns, targets, count
        const double *root
        const double *right
        c_bool plain
        const double *normal
        const double *shifts
    ctypedef struct fr_ridge_family:
        int64_t unknowns, targets, ld, fits
        double *conditions
    fr_status fr_ridge_family_init(fr_run *run, const fr_ridge_systems *systems, fr_ridge_family *f)
    fr_status fr_ridge_family_solve(
        fr_run *run, const fr_ridge_family *f, double *solutions, double *diagonals
    )
    fr_status fr_leave_one_out(
        fr_run *run, const fr_data *data, c_bool intercept, const fr_ridge_family *family,
        double *squares, double *residuals
    )


cdef extern from "lstsq/dual_leave_one_out.h" nogil:
    ctypedef struct fr_dual_path:
        int64_t count
        const double *alphas
        double *conditions
        double *residuals
        double *coef
        c_bool solved
    c_bool fr_suits_dual(const fr_design *x)
    fr_status fr_dual_leave_one_out(
        fr_run *run, const fr_data *data, c_bool intercept, fr_dual_path *path
    )


def dual_leave_one_out(Run run not None, Data data not None, bint intercept, alphas):
    if not fr_suits_dual(data.c.x):
        return None
    cdef fr_dual_path path
    cdef fr_status status
    path.count = len(alphas)
    conditions = np.empty(path.count)
    residuals = np.empty((data.c.x.rows, data.c.targets, path.count))
    coef = np.empty((path.count, data.c.targets, 1 + data.c.x.columns))
    cdef _Buffer a = _hold(alphas), b = _hold_output(conditions)
    cdef _Buffer c = _hold_output(residuals), d = _hold_output(coef)
    path.alphas, path.conditions = _doubles(a), _doubles(b)
    path.residuals, path.coef = _doubles(c), _doubles(d)
    with nogil:
        status = fr_dual_leave_one_out(&run.c, &data.c, intercept, &path)
    run.check(status)
    return (residuals, coef, conditions) if path.solved else None


cdef class RidgeFamily:
    cdef fr_ridge_family c
    cdef Run run
    cdef readonly object conditions

    def __cinit__(self, Run run not None, root, right, bint plain, normal, shifts):
        cdef fr_ridge_systems systems
        cdef fr_status status
        cdef _Buffer a = _hold(root), b = _hold(right), c = _hold(normal), d = _hold(shifts)
        systems.targets, systems.unknowns = right.shape
        systems.root, systems.right = <const double *>a.view.buf, <const double *>b.view.buf
        systems.normal, systems.shifts = <const double *>c.view.buf, <const double *>d.view.buf
        systems.plain, systems.count = plain, len(shifts)
        with nogil:
            status = fr_ridge_family_init(&run.c, &systems, &self.c)
        run.check(status)
        self.run, self.conditions = run, _copied(self.c.conditions, self.c.fits)

    def solve(self, bint want_diagonals):
        cdef fr_status status
        found = np.zeros((self.c.targets + want_diagonals, self.c.fits, self.c.ld))
        cdef _Buffer out = _hold_output(found)
        cdef double *solutions = <double *>out.view.buf
        cdef double *diagonals = solutions + self.c.targets * self.c.fits * self.c.ld
        with nogil:
            status = fr_ridge_family_solve(
                &self.run.c, &self.c, solutions, diagonals if want_diagonals else NULL
            )
        self.run.check(status)
        return found[:, :, :self.c.unknowns]

    def leave_one_out(self, Data data not None, bint intercept, bint want_residuals):
        cdef fr_status status
        squares = np.empty((self.c.targets, self.c.fits))
        residuals = np.empty((data.design.c.rows, *squares.shape)) if want_residuals else None
        cdef _Buffer sums = _hold_output(squares), rows = _hold_output(residuals)
        with nogil:
            status = fr_leave_one_out(
                &self.run.c, &data.c, intercept, &self.c, <double *>sums.view.buf,
                <double *>rows.view.buf
            )
        self.run.check(status)
        return squares, residuals
