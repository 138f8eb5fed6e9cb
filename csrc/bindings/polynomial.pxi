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


cdef fr_basis _basis(scales, steps, int64_t terms):
    return fr_basis(steps.shape[1], terms, <double *>_items(scales), <fr_recurrence *>_items(steps))


def fit_polynomial(
    Run run not None, Data data not None, int64_t degree, int64_t terms, double alpha, factor
):
    scales, steps = np.empty(data.design.c.columns), np.empty((data.design.c.columns, degree, 3))
    coef, raw = np.empty((data.c.targets, terms)), np.empty((data.c.targets, terms))
    cdef fr_basis basis = _basis(scales, steps, terms)
    in_basis, converted = _output(coef), _output(raw)
    cdef fr_penalty penalty = fr_penalty(0, alpha, True, _input(factor), NULL, NULL)
    cdef int64_t rank = -1
    with nogil:
        run.check(fr_fit_polynomial(&run.c, &data.c, &penalty, &basis, in_basis, converted, &rank))
    return scales, steps, coef, raw, None if rank < 0 else rank


def predict_polynomial(Run run not None, Design design not None, scales, steps, slopes, intercepts):
    result = np.empty((design.c.rows, len(intercepts)))
    cdef fr_basis basis = _basis(scales, steps, 1 + slopes.shape[1])
    cdef int64_t targets = len(intercepts)
    coef, constants, out = _input(slopes), _input(intercepts), _output(result)
    with nogil:
        run.check(fr_predict_polynomial(&run.c, &design.c, &basis, coef, constants, targets, out))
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
    cdef fr_bspline spline = fr_bspline(
        count, degree, _input(knots), _input(x), rows, _output(result)
    )
    with nogil:
        run.check(fr_bspline_basis(&run.c, &spline))
    return result[:, :rows]
