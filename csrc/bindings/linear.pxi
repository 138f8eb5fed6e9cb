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


cdef extern from "predict/predict.h" nogil:
    ctypedef enum fr_output:
        FR_LINEAR_PREDICTORS, FR_MEANS, FR_PROBABILITIES, FR_LOG_PROBABILITIES, FR_CLASSES
    ctypedef enum fr_decoding:
        FR_AS_THEY_ARE, FR_RIVALS, FR_VOTES, FR_COUPLED
    int64_t fr_decoded_width(fr_decoding decoding, int64_t outputs)
    ctypedef struct fr_prediction:
        const double *coef
        const double *intercept
        int64_t outputs, label_bytes
        fr_decoding decoding
        fr_output output
        const fr_loss *loss
        const char *labels
        void *out
    fr_status fr_run_prediction(fr_run *run, const fr_design *x, const fr_prediction *p)
    fr_status fr_predict_linked(
        fr_run *run, const fr_design *x, const double *coef, double intercept,
        const double *offset, fr_link link, double *out
    )


cdef dict _LS_METHODS = {"auto": FR_LS_AUTO, "cholesky": FR_LS_CHOLESKY, "qr": FR_LS_QR}
cdef dict _OUTPUTS = {
    "linear": FR_LINEAR_PREDICTORS, "means": FR_MEANS, "probabilities": FR_PROBABILITIES,
    "log": FR_LOG_PROBABILITIES, "classes": FR_CLASSES,
}
cdef dict _DECODINGS = {
    None: FR_AS_THEY_ARE, "rivals": FR_RIVALS, "votes": FR_VOTES, "coupled": FR_COUPLED
}


cdef class LeastSquaresStatistics:
    cdef fr_ls_statistics c
    cdef _Buffer held
    cdef readonly object table

    def __cinit__(self, table, double weight=0):
        self.table, self.held = table, _hold_output(table)
        self.c.table, self.c.weight = _doubles(self.held), weight
        self.c.columns = self.held.view.shape[0] - 2
        self.c.targets = self.held.view.shape[1] - self.c.columns

    @property
    def weight(self):
        return self.c.weight

    def add(self, Run run not None, Data data not None, bint intercept):
        with nogil:
            run.check(fr_ls_add_rows(&run.c, &data.c, intercept, &self.c))

    def solve(self, Run run not None, double input_rounding):
        slopes = np.empty((self.c.targets, self.c.columns))
        cdef _Buffer out = _hold_output(slopes)
        cdef c_bool solved = False
        with nogil:
            run.check(fr_ls_solve_statistics(
                &run.c, &self.c, input_rounding, _doubles(out), &solved
            ))
        return slopes if solved else None


def least_squares(
    Run run not None, Data data not None, double alpha, bint intercept, str method,
    bint want_cholesky, double cholesky_error=0, factor=None
):
    cdef fr_least_squares problem
    cdef fr_ls_result result
    cdef Py_ssize_t i, size
    coef = np.empty((data.c.targets, 1 + data.design.c.columns))
    cdef _Buffer out = _hold_output(coef), factors = _hold(factor)
    problem.penalty_factors = _doubles(factors)
    problem.data, problem.alpha, problem.intercept = &data.c, alpha, intercept
    problem.method = _LS_METHODS[method]
    problem.cholesky_error, result.low = cholesky_error, NULL
    with nogil:
        run.check(fr_solve_least_squares(&run.c, &problem, _doubles(out), &result))
    if not result.solved:
        return None
    cholesky, size = None, result.cholesky_size
    if want_cholesky:
        cholesky = np.empty((size, size))
        out = _hold_output(cholesky)
        for i in range(size):
            memcpy(
                _doubles(out) + i * size, result.cholesky + i * result.cholesky_ld,
                size * sizeof(double)
            )
    return coef, result.rank, cholesky


def predict_linked(
    Run run not None, Design design not None, coef, double intercept, offset, str link
):
    result = np.empty(design.c.rows)
    cdef _Buffer slopes = _hold(coef), offsets = _hold(offset), out = _hold_output(result)
    cdef fr_link chosen = _link(link)
    with nogil:
        run.check(fr_predict_linked(
            &run.c, &design.c, _doubles(slopes), intercept, _doubles(offsets), chosen, _doubles(out)
        ))
    return result


def predict(
    Run run not None, Design design not None, coef, intercept, str kind, str loss=None,
    str decoding=None, labels=None
):
    cdef _Buffer slopes = _hold(coef), intercepts = _hold(intercept), items = _hold(labels)
    cdef fr_prediction p
    memset(&p, 0, sizeof(p))
    p.coef, p.intercept = _doubles(slopes), _doubles(intercepts)
    p.outputs = intercepts.view.len // 8
    p.output = _OUTPUTS[kind]
    p.decoding = _DECODINGS[decoding]
    p.labels, p.label_bytes = <const char *>items.view.buf, items.view.itemsize
    if loss is not None:
        p.loss = _loss(loss)
    cdef int64_t width = max(
        fr_decoded_width(p.decoding, p.outputs), 2 if p.output >= FR_PROBABILITIES else 1
    )
    if p.output != FR_CLASSES:
        result = np.empty((design.c.rows, width))
    elif labels is None:
        result = np.empty(design.c.rows, np.int64)
    elif items.view.len == width * p.label_bytes:
        result = np.empty(design.c.rows, labels.dtype)
    else:
        raise ValueError(f"classes_ has {len(labels)} labels, but the model scores {width}.")
    cdef _Buffer out = _hold_output(result)
    p.out = out.view.buf
    with nogil:
        run.check(fr_run_prediction(&run.c, &design.c, &p))
    return result
