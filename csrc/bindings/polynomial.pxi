cdef extern from "polynomial/polynomial.h" nogil:
    ctypedef struct fr_recurrence:
        pass
    ctypedef struct fr_basis:
        int64_t degree, terms
        double *scales
        fr_recurrence *steps
    fr_status fr_fit_polynomial(
        fr_run *run, const fr_data *data, const fr_penalty *penalty, const fr_basis *basis,
        double *coef, double *raw, int64_t *rank
    )
    fr_status fr_predict_polynomial(
        fr_run *run, const fr_design *x, const fr_basis *basis, const double *slopes,
        const double *intercepts, int64_t targets, double *out
    )


cdef fr_basis _basis(_Buffer scales, _Buffer steps, int64_t terms):
    return fr_basis(steps.view.shape[1], terms, _doubles(scales), <fr_recurrence *>steps.view.buf)


def fit_polynomial(
    Run run not None, Data data not None, int64_t degree, int64_t terms, double alpha, factor
):
    scales, steps = np.empty(data.design.c.columns), np.empty((data.design.c.columns, degree, 3))
    coef, raw = np.empty((data.c.targets, terms)), np.empty((data.c.targets, terms))
    cdef _Buffer held_scales = _hold_output(scales), held_steps = _hold_output(steps)
    cdef _Buffer in_basis = _hold_output(coef), converted = _hold_output(raw)
    cdef fr_basis basis = _basis(held_scales, held_steps, terms)
    cdef _Buffer factors = _hold(factor)
    cdef fr_penalty penalty = fr_penalty(0, alpha, True, _doubles(factors), NULL, NULL)
    cdef int64_t rank = -1
    with nogil:
        run.check(fr_fit_polynomial(
            &run.c, &data.c, &penalty, &basis, _doubles(in_basis), _doubles(converted), &rank
        ))
    return scales, steps, coef, raw, None if rank < 0 else rank


def predict_polynomial(Run run not None, Design design not None, scales, steps, slopes, intercepts):
    result = np.empty((design.c.rows, len(intercepts)))
    cdef _Buffer held_scales = _hold(scales), held_steps = _hold(steps)
    cdef _Buffer coef = _hold(slopes), constants = _hold(intercepts), out = _hold_output(result)
    cdef fr_basis basis = _basis(held_scales, held_steps, 1 + coef.view.shape[1])
    with nogil:
        run.check(fr_predict_polynomial(
            &run.c, &design.c, &basis, _doubles(coef), _doubles(constants), constants.view.shape[0],
            _doubles(out)
        ))
    return result


cdef extern from "polynomial/bspline.h" nogil:
    ctypedef struct fr_bspline:
        int64_t count, degree
        const double *knots
        const double *x
        int64_t rows
        double *out
    int64_t fr_padded(int64_t count)
    fr_status fr_bspline_basis "fr_bsplines()->basis"(fr_run *run, const fr_bspline *spline)


def bspline_basis(Run run not None, x, knots, int64_t degree):
    cdef int64_t count = len(knots) - degree - 1, rows = len(x)
    result = np.empty((count, fr_padded(rows)))
    cdef _Buffer at = _hold(x), cuts = _hold(knots), out = _hold_output(result)
    cdef fr_bspline spline = fr_bspline(
        count, degree, _doubles(cuts), _doubles(at), rows, _doubles(out)
    )
    with nogil:
        run.check(fr_bspline_basis(&run.c, &spline))
    return result[:, :rows]
