cdef extern from "glm/lasso.h" nogil:
    ctypedef struct fr_strength:
        double l1, l2
        c_bool positive
    ctypedef struct fr_lasso:
        fr_result result
        double duality_gap
    fr_status fr_lasso_init(
        fr_run *run, const fr_data *data, c_bool intercept, int64_t solves, fr_lasso *s
    )
    fr_status fr_lasso_threshold(fr_lasso *s, c_bool positive, double *l1)
    fr_status fr_lasso_fit(
        fr_lasso *s, int64_t target, fr_strength strength, c_bool warm, const fr_options *options,
        double *coef
    )
    fr_status fr_lasso_path(
        fr_lasso *s, fr_strength unit, const double *alphas, int64_t count,
        const fr_options *options, const fr_data *held_out, double *errors, int64_t *unfinished
    )


cdef class Lasso:
    cdef fr_lasso c
    cdef Run run
    cdef Data data
    cdef bint positive

    def __cinit__(
        self, Run run not None, Data data not None, bint intercept, bint positive, int64_t solves
    ):
        cdef fr_status status
        self.run, self.data, self.positive = run, data, positive
        with nogil:
            status = fr_lasso_init(&run.c, &data.c, intercept, solves, &self.c)
        run.check(status)

    def threshold(self):
        cdef double l1 = 0
        cdef fr_status status
        with nogil:
            status = fr_lasso_threshold(&self.c, self.positive, &l1)
        self.run.check(status)
        return l1

    def fit(
        self, int64_t target, double l1, double l2, start, double tol, int64_t max_iter, observer
    ):
        cdef fr_strength strength = fr_strength(l1, l2, self.positive)
        cdef fr_options options
        cdef fr_status status
        cdef bint warm = start is not None
        coef = np.zeros((1, 1 + self.data.design.c.columns))
        if warm:
            coef[...] = start
        cdef _Buffer out = _hold_output(coef)
        host = (self.run, observer)
        memset(&options, 0, sizeof(options))
        _set_options(&options, tol, max_iter, host)
        with nogil:
            status = fr_lasso_fit(&self.c, target, strength, warm, &options, <double *>out.view.buf)
        self.run.check(status)
        described = _described(&self.c.result)
        described.update(coef=coef, rank=None, separation=None, duality_gap=self.c.duality_gap)
        return described

    def path(self, alphas, double l1_ratio, Data held_out not None, double tol, int64_t max_iter):
        cdef fr_strength unit = fr_strength(l1_ratio, 1 - l1_ratio, self.positive)
        cdef fr_options options
        cdef fr_status status
        cdef int64_t unfinished = 0
        errors = np.empty(len(alphas))
        cdef _Buffer grid = _hold(alphas), out = _hold_output(errors)
        memset(&options, 0, sizeof(options))
        _set_options(&options, tol, max_iter, (self.run, None))
        with nogil:
            status = fr_lasso_path(
                &self.c, unit, <const double *>grid.view.buf, grid.view.shape[0], &options,
                &held_out.c, <double *>out.view.buf, &unfinished
            )
        self.run.check(status)
        return errors, unfinished
