cdef extern from "glm/fit.h" nogil:
    ctypedef struct fr_loss:
        pass
    const fr_loss *fr_loss_named(const char *name)
    ctypedef enum fr_link:
        FR_IDENTITY, FR_LOG_LINK, FR_INVERSE, FR_LOGIT, FR_PROBIT, FR_CLOGLOG
    ctypedef struct fr_family:
        const fr_loss *loss
        int64_t outputs, extras
        fr_link link
        double parameter
    ctypedef struct fr_penalty:
        double l1, l2
        c_bool for_sum
        const double *factor
        const double *lower
        const double *upper
    ctypedef struct fr_problem:
        const fr_data *data
        fr_family family
        fr_penalty penalty
        c_bool intercept, firth
    int64_t fr_parameters(const fr_problem *problem)

    ctypedef struct fr_settings:
        fr_solver solver
        fr_options options
        c_bool warm, raw
        double rate
    ctypedef struct fr_result:
        fr_search search
        int64_t rank
        const double *separation
        c_bool norm_unsure
        double duality_gap
    fr_status fr_fit(
        fr_run *run, const fr_problem *problem, const fr_settings *settings, double *coef,
        fr_result *result
    )
    fr_status fr_fit_targets(
        fr_run *run, const fr_problem *problem, const fr_settings *settings, double *coef,
        fr_result *results
    )


cdef extern from "glm/path.h" nogil:
    ctypedef struct fr_path:
        int64_t count
        double *alphas
        c_bool relative
        fr_options options
        const fr_data *held_out
        double *coef
        double *loss
        double *held_out_loss
        double *duality_gap
        int64_t *iterations
        uint8_t *converged
        const double *separation
    fr_status fr_largest_alpha(fr_run *run, const fr_problem *problem, double *alpha)
    fr_status fr_fit_path(fr_run *run, const fr_problem *problem, fr_path *path)


cdef extern from "glm/cost.h" nogil:
    fr_status fr_mean_losses(
        fr_run *run, const fr_problem *problem, const double *coef, int64_t count, double *losses
    )


cdef extern from "glm/firth.h" nogil:
    fr_status fr_firth_tests(
        fr_run *run, const fr_problem *problem, fr_options options, const double *coef,
        double *statistics
    )


cdef extern from "glm/probe.h" nogil:
    fr_status fr_glm_probe(
        fr_run *run, const fr_problem *problem, const double *coef, const double *v,
        c_bool in_float32, double *value, double *out
    )


cdef dict _LINKS = {
    "identity": FR_IDENTITY, "log": FR_LOG_LINK, "inverse": FR_INVERSE, "logit": FR_LOGIT,
    "probit": FR_PROBIT, "cloglog": FR_CLOGLOG,
}


cdef const fr_loss *_loss(str name) except NULL:
    cdef const fr_loss *loss = fr_loss_named(name.encode())
    if loss == NULL:
        raise KeyError(name)
    return loss


cdef fr_link _link(str name) except *:
    return _LINKS[name]


cdef fr_settings _settings(str solver, bint warm, fr_options options):
    return fr_settings(solver=SOLVERS[solver], options=options, warm=warm, raw=False, rate=0)


cdef class Problem:
    cdef fr_problem c
    cdef Data data
    cdef list held
    cdef readonly tuple shape

    def __cinit__(
        self, Data data not None, str loss, int64_t outputs=1, int64_t extras=0,
        str link="identity", double parameter=0, bint intercept=True, double l1=0, double l2=0,
        bint for_sum=False, factor=None, lower=None, upper=None, bint firth=False
    ):
        self.data, self.shape, self.held = data, (outputs, 1 + data.design.c.columns), []
        self.c.data, self.c.intercept, self.c.firth = &data.c, intercept, firth
        self.c.family.loss, self.c.family.link = _loss(loss), _link(link)
        self.c.family.outputs, self.c.family.extras = outputs, extras
        self.c.family.parameter = parameter
        self.c.penalty.l1, self.c.penalty.l2, self.c.penalty.for_sum = l1, l2, for_sum
        self.c.penalty.factor = self.per_column(factor)
        self.c.penalty.lower, self.c.penalty.upper = self.per_column(lower), self.per_column(upper)

    cdef const double *per_column(self, values) except? NULL:
        if values is None:
            return NULL
        columns = self.data.design.c.columns
        self.held.append(np.ascontiguousarray(values, np.float64).reshape(columns))
        return _input(self.held[len(self.held) - 1])

    cdef object joined(self, coef, extras):
        """A new array of the parameters, as the engine holds them."""
        parameters = np.zeros(fr_parameters(&self.c))
        cdef Py_ssize_t size = len(parameters) - self.c.family.extras
        if coef is not None:
            parameters[:size] = np.ravel(coef)
        if self.c.family.extras:
            parameters[size:] = np.nan if extras is None else extras
        return parameters

    cdef object per_coefficient(self, const double *values):
        if values == NULL:
            return None
        return _copied(values, self.shape[0] * self.shape[1]).reshape(self.shape)

    cdef dict described(self, const fr_result *result, parameters):
        cdef Py_ssize_t size = len(parameters) - self.c.family.extras
        cdef dict found = _described(&result.search)
        found["coef"], found["extras"] = parameters[:size].reshape(self.shape), parameters[size:]
        found["rank"] = None if result.rank < 0 else result.rank
        found["separation"] = self.per_coefficient(result.separation)
        found["norm_unsure"] = result.norm_unsure
        found["nearly_singular"] = result.search.nearly_singular
        found["duality_gap"] = result.duality_gap
        return found

    def fit(
        self, Run run not None, start, str solver, double tol, int64_t max_iter, observer,
        double rate=0, bint raw=False, extras=None
    ):
        parameters, host = self.joined(start, extras), (run, observer)
        settings = _settings(solver, start is not None, _options(tol, max_iter, host))
        settings.rate, settings.raw = rate, raw
        out = _output(parameters)
        cdef fr_result result
        with nogil:
            run.check(fr_fit(&run.c, &self.c, &settings, out, &result))
        return self.described(&result, parameters)

    def fit_targets(self, Run run not None, start, double tol, int64_t max_iter, observer):
        cdef int64_t k, targets = self.data.c.targets
        coef, host = np.zeros((targets, self.shape[1])), (run, observer)
        if start is not None:
            coef[...] = start
        settings = _settings("auto", start is not None, _options(tol, max_iter, host))
        room = np.zeros(targets * sizeof(fr_result), np.uint8)
        out, results = _output(coef), <fr_result *>_items(room)
        with nogil:
            run.check(fr_fit_targets(&run.c, &self.c, &settings, out, results))
        return [self.described(&results[k], coef[k]) for k in range(targets)]

    def largest_alpha(self, Run run not None):
        cdef double alpha = 0
        with nogil:
            run.check(fr_largest_alpha(&run.c, &self.c, &alpha))
        return alpha

    def path(
        self, Run run not None, alphas, double tol, int64_t max_iter, observer=None, *,
        bint relative=False, Data held_out=None, bint keep_coef=True
    ):
        cdef fr_path path
        count, size = len(alphas), self.shape[0] * self.shape[1]
        parameters = np.zeros((count, fr_parameters(&self.c))) if keep_coef else None
        found = {
            "alphas": np.array(alphas, np.float64),
            "loss": np.empty(count),
            "held_out_loss": None if held_out is None else np.empty(count),
            "duality_gap": np.zeros(count),
            "iterations": np.zeros(count, np.int64),
            "converged": np.zeros(count, bool),
        }
        host = (run, observer)
        memset(&path, 0, sizeof(path))
        path.count, path.relative, path.options = count, relative, _options(tol, max_iter, host)
        path.alphas, path.coef = _output(found["alphas"]), _output(parameters)
        path.loss, path.held_out_loss = _output(found["loss"]), _output(found["held_out_loss"])
        path.duality_gap = _output(found["duality_gap"])
        path.iterations = <int64_t *>_items(found["iterations"])
        path.converged = <uint8_t *>_items(found["converged"])
        if held_out is not None:
            path.held_out = &held_out.c
        with nogil:
            run.check(fr_fit_path(&run.c, &self.c, &path))
        found["coef"] = parameters[:, :size].reshape(count, *self.shape) if keep_coef else None
        found["extras"] = parameters[:, size:] if keep_coef else None
        found["separation"] = self.per_coefficient(path.separation)
        return found

    def cost(self, Run run not None, coef, extras=None):
        cdef double value = 0
        parameters = self.joined(coef, extras)
        at = _input(parameters)
        with nogil:
            run.check(fr_mean_losses(&run.c, &self.c, at, 1, &value))
        return value

    def firth_tests(self, Run run not None, coef, double tol, int64_t max_iter):
        parameters, statistics = self.joined(coef, None), np.empty(self.shape[1])
        options = _options(tol, max_iter, (run, None))
        at, out = _input(parameters), _output(statistics)
        with nogil:
            run.check(fr_firth_tests(&run.c, &self.c, options, at, out))
        return statistics

    def probe(self, Run run not None, parameters, v, bint in_float32):
        cdef double value = 0
        result = np.zeros((4 + parameters.size, parameters.size))
        at, along, out = _input(parameters), _input(v), _output(result)
        with nogil:
            run.check(fr_glm_probe(&run.c, &self.c, at, along, in_float32, &value, out))
        return value, result
