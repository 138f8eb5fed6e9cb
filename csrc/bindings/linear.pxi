from libc.string cimport memset


cdef extern from "lstsq/least_squares.h" nogil:
    ctypedef enum fr_ls_method:
        pass
    ctypedef struct fr_least_squares:
        const fr_data *data
        double alpha
        c_bool intercept
        fr_ls_method method
        double root_error
    ctypedef struct fr_ls_summary:
        int64_t columns, targets
        double *table
        double weight
    fr_status fr_ls_add_rows(
        fr_run *run, const fr_data *data, c_bool intercept, fr_ls_summary *total
    )
    fr_status fr_ls_solve_summary(
        fr_run *run, const fr_ls_summary *summary, double input_rounding, double *slopes,
        c_bool *solved
    )
    ctypedef struct fr_ls_result:
        fr_ls_summary *summary
        c_bool solved
        int64_t rank, root_size, root_ld
        const double *root
        double *low
    fr_status fr_solve_least_squares(
        fr_run *run, const fr_least_squares *problem, double *coef, fr_ls_result *result
    )


cdef extern from "glm/glm.h" nogil:
    ctypedef struct fr_loss:
        pass
    const fr_loss *fr_loss_named(const char *name)
    ctypedef enum fr_link:
        pass
    ctypedef struct fr_family:
        fr_link link
        double parameter

    ctypedef enum fr_solver:
        pass
    ctypedef struct fr_glm:
        const fr_data *data
        const fr_loss *loss
        fr_family family
        int64_t outputs
        double alpha, l1_ratio
        c_bool alpha_is_for_sum, intercept, positive
    ctypedef struct fr_glm_settings:
        fr_solver solver
        fr_options options
        c_bool warm, raw
        double rate
    ctypedef struct fr_glm_result:
        fr_result search
        int64_t rank
        const double *separation
        c_bool longer
    fr_status fr_glm_fit(
        fr_run *run, const fr_glm *model, const fr_glm_settings *settings, double *coef,
        fr_glm_result *result
    )


cdef extern from "glm/cost.h" nogil:
    fr_status fr_glm_cost(fr_run *run, const fr_glm *model, const double *coef, double *value)


cdef extern from "glm/probe.h" nogil:
    fr_status fr_glm_probe(
        fr_run *run, const fr_glm *model, const double *coef, const double *v, c_bool in_float32,
        double *value, double *out
    )


cdef extern from "predict/predict.h" nogil:
    ctypedef enum fr_output:
        FR_PROBABILITIES
        FR_CLASSES
    ctypedef enum fr_decoding:
        pass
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


SOLVERS = ("auto", "newton", "newton-cg", "lbfgs", "bfgs", "dfp", "gd")


cdef class RowSummary:
    cdef fr_ls_summary c
    cdef _Buffer held
    cdef readonly object table

    def __cinit__(self, table, double weight=0):
        self.table, self.held = table, _hold_output(table)
        self.c.table, self.c.weight = <double *>self.held.view.buf, weight
        self.c.columns = self.held.view.shape[0] - 2
        self.c.targets = self.held.view.shape[1] - self.c.columns

    @property
    def weight(self):
        return self.c.weight

    def add(self, Run run not None, Data data not None, bint intercept):
        cdef fr_status status
        with nogil:
            status = fr_ls_add_rows(&run.c, &data.c, intercept, &self.c)
        run.check(status)

    def solve(self, Run run not None, double input_rounding):
        slopes = np.empty((self.c.targets, self.c.columns))
        cdef _Buffer out = _hold_output(slopes)
        cdef c_bool solved = False
        cdef fr_status status
        with nogil:
            status = fr_ls_solve_summary(&run.c, &self.c, input_rounding, _doubles(out), &solved)
        run.check(status)
        return slopes if solved else None


def least_squares(
    Run run not None, Data data not None, double alpha, bint intercept, str method, bint want_root,
    double root_error=0, RowSummary summary=None
):
    cdef fr_least_squares problem
    cdef fr_ls_result result
    cdef fr_status status
    cdef Py_ssize_t i, size
    coef = np.empty((data.c.targets, 1 + data.design.c.columns))
    cdef _Buffer out = _hold_output(coef)
    problem.data, problem.alpha, problem.intercept = &data.c, alpha, intercept
    problem.method = <fr_ls_method><int>("auto", "cholesky", "qr").index(method)
    problem.root_error, result.low = root_error, NULL
    result.summary = NULL if summary is None else &summary.c
    with nogil:
        status = fr_solve_least_squares(&run.c, &problem, <double *>out.view.buf, &result)
    run.check(status)
    if not result.solved:
        return None
    root, size = None, result.root_size
    if want_root:
        root = np.empty((size, size))
        out = _hold_output(root)
        for i in range(size):
            memcpy(
                <double *>out.view.buf + i * size, result.root + i * result.root_ld,
                size * sizeof(double)
            )
    return coef, result.rank, root


cdef const fr_loss *_loss(str name) except NULL:
    cdef const fr_loss *loss = fr_loss_named(name.encode())
    if loss == NULL:
        raise KeyError(name)
    return loss


cdef fr_link _link(str name) except *:
    return <fr_link><int>("identity", "log", "inverse", "logit", "probit", "cloglog").index(name)


cdef class Glm:
    cdef fr_glm c
    cdef Data data
    cdef readonly tuple shape

    def __cinit__(
        self, Data data not None, str loss, int64_t outputs, double alpha, bint alpha_is_for_sum,
        bint intercept, double l1_ratio=0, bint positive=False
    ):
        self.data, self.shape = data, (outputs, 1 + data.design.c.columns)
        self.c.data, self.c.loss, self.c.outputs = &data.c, _loss(loss), outputs
        self.c.alpha, self.c.alpha_is_for_sum = alpha, alpha_is_for_sum
        self.c.intercept, self.c.l1_ratio, self.c.positive = intercept, l1_ratio, positive

    def set_family(self, str link, double parameter):
        self.c.family.link, self.c.family.parameter = _link(link), parameter

    def fit(
        self, Run run not None, start, str solver, double tol, int64_t max_iter, observer,
        double rate=0, bint raw=False
    ):
        cdef fr_glm_settings settings
        cdef fr_glm_result result
        cdef fr_status status
        coef = np.zeros(self.shape) if start is None else np.array(start, np.float64, order="C")
        cdef _Buffer out = _hold_output(coef)
        host = (run, observer)
        memset(&settings, 0, sizeof(settings))
        settings.solver = <fr_solver><int>SOLVERS.index(solver)
        settings.warm = start is not None
        settings.rate, settings.raw = rate, raw
        _set_options(&settings.options, tol, max_iter, host)
        with nogil:
            status = fr_glm_fit(&run.c, &self.c, &settings, <double *>out.view.buf, &result)
        run.check(status)
        described = _described(&result.search)
        described["coef"] = coef
        described["rank"] = None if result.rank < 0 else result.rank
        described["longer"] = result.longer
        described["separation"] = _copied(result.separation, coef.size) if result.separation else None
        return described

    def cost(self, Run run not None, coef):
        cdef double value = 0
        cdef fr_status status
        cdef _Buffer at = _hold(coef)
        with nogil:
            status = fr_glm_cost(&run.c, &self.c, <const double *>at.view.buf, &value)
        run.check(status)
        return value

    def probe(self, Run run not None, coef, v, bint in_float32):
        cdef double value = 0
        cdef fr_status status
        result = np.zeros((4 + coef.size, coef.size))
        cdef _Buffer at = _hold(coef), along = _hold(v), out = _hold_output(result)
        with nogil:
            status = fr_glm_probe(
                &run.c, &self.c, <const double *>at.view.buf, <const double *>along.view.buf,
                in_float32, &value, <double *>out.view.buf
            )
        run.check(status)
        return value, result


def predict_linked(
    Run run not None, Design design not None, coef, double intercept, offset, str link
):
    result = np.empty(design.c.rows)
    cdef _Buffer slopes = _hold(coef), offsets = _hold(offset), out = _hold_output(result)
    cdef fr_link chosen = _link(link)
    cdef fr_status status
    with nogil:
        status = fr_predict_linked(
            &run.c, &design.c, <const double *>slopes.view.buf, intercept,
            <const double *>offsets.view.buf, chosen, <double *>out.view.buf
        )
    run.check(status)
    return result


def predict(
    Run run not None, Design design not None, coef, intercept, str kind, str loss=None,
    str decoding=None, labels=None
):
    cdef _Buffer slopes = _hold(coef), intercepts = _hold(intercept), items = _hold(labels)
    cdef fr_prediction p
    cdef fr_status status
    memset(&p, 0, sizeof(p))
    p.coef, p.intercept = <const double *>slopes.view.buf, <const double *>intercepts.view.buf
    p.outputs = intercepts.view.len // 8
    p.output = <fr_output><int>("scores", "means", "probabilities", "log", "classes").index(kind)
    p.decoding = <fr_decoding><int>(None, "rivals", "votes", "coupled").index(decoding)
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
        status = fr_run_prediction(&run.c, &design.c, &p)
    run.check(status)
    return result
