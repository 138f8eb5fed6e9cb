cdef extern from "solve/leave_one_out.h" nogil:
    ctypedef struct fr_ridge_family:
        const fr_data *data
        c_bool intercept
        int64_t size, fits
        const double *basis
        const double *gains
        const double *amounts
    fr_status fr_leave_one_out(
        fr_run *run, const fr_ridge_family *family, double *squares, double *residuals
    )


def leave_one_out(
    Run run not None, Data data not None, bint intercept, basis, gains, amounts, bint want_residuals
):
    cdef fr_ridge_family family
    cdef fr_status status
    squares = np.empty((data.c.targets, len(gains)))
    residuals = np.empty((data.design.c.rows, *squares.shape)) if want_residuals else None
    cdef _Buffer a = _hold(basis), b = _hold(gains), c = _hold(amounts)
    cdef _Buffer sums = _hold_output(squares), rows = _hold_output(residuals)
    family.data, family.intercept = &data.c, intercept
    family.fits, family.size = gains.shape
    family.basis = <const double *>a.view.buf
    family.gains = <const double *>b.view.buf
    family.amounts = <const double *>c.view.buf
    with nogil:
        status = fr_leave_one_out(&run.c, &family, <double *>sums.view.buf, <double *>rows.view.buf)
    run.check(status)
    return squares, residuals
