cdef extern from "optim/minimize_function.h" nogil:
    ctypedef struct fr_function_callbacks:
        int64_t size
        void *host
        c_bool has_gradient
        c_bool (*evaluate)(void *, const double *, double *, double *) noexcept nogil
        c_bool (*hessian)(void *, const double *, double *, int64_t) noexcept nogil
        c_bool (*product)(void *, const double *, const double *, double *) noexcept nogil
    ctypedef struct fr_function_settings:
        fr_solver solver
        fr_options options
        double rate, gradient_tolerance
        double *inverse_hessian
    fr_status fr_minimize_function(
        fr_run *run, const fr_function_callbacks *f, const fr_function_settings *settings,
        double *x, fr_search *result
    )


cdef class _Minimization:
    cdef Run run
    cdef Py_ssize_t size
    cdef object evaluate, hessian, product, observer
    cdef fr_search result

    cdef int store(self, array, double *out, Py_ssize_t rows, int64_t ld) except -1:
        values = _input(array)
        cdef Py_ssize_t i
        for i in range(rows):
            memcpy(out + i * ld, values + i * self.size, self.size * 8)
        return 0

    cdef tuple point(self):
        cdef fr_point at = self.result.at
        return _copied(at.x, self.size), at.value, _copied(at.gradient, self.size)

    def observe(self, _value):
        self.observer(*self.point())


cdef c_bool _evaluate_function(
    void *host, const double *x, double *value, double *gradient
) noexcept with gil:
    cdef _Minimization call = <_Minimization>host
    try:
        value[0], derivatives = call.evaluate(_copied(x, call.size))
        if gradient and derivatives is not None:
            call.store(derivatives, gradient, 1, 0)
    except BaseException as error:
        call.run.error = error
        return True
    return False


cdef c_bool _function_hessian(void *host, const double *x, double *h, int64_t ld) noexcept with gil:
    cdef _Minimization call = <_Minimization>host
    try:
        call.store(call.hessian(_copied(x, call.size)), h, call.size, ld)
    except BaseException as error:
        call.run.error = error
        return True
    return False


cdef c_bool _function_product(
    void *host, const double *x, const double *v, double *out
) noexcept with gil:
    cdef _Minimization call = <_Minimization>host
    try:
        call.store(call.product(_copied(x, call.size), _copied(v, call.size)), out, 1, 0)
    except BaseException as error:
        call.run.error = error
        return True
    return False


def minimize(
    Run run not None, start, evaluate, bint has_gradient, hessian, product, str method, double tol,
    double gtol, double rate, int64_t max_iter, observer
):
    cdef fr_function_callbacks f
    cdef fr_function_settings settings
    cdef _Minimization call = _Minimization.__new__(_Minimization)
    x = np.array(start, np.float64)
    call.run, call.size, call.observer = run, len(x), observer
    call.evaluate, call.hessian, call.product = evaluate, hessian, product
    memset(&f, 0, sizeof(f))
    f.size, f.host, f.has_gradient = call.size, <void *>call, has_gradient
    f.evaluate = _evaluate_function
    if hessian is not None:
        f.hessian = _function_hessian
    if product is not None:
        f.product = _function_product
    memset(&settings, 0, sizeof(settings))
    settings.solver = SOLVERS[method]
    settings.rate, settings.gradient_tolerance = rate, gtol
    host = (run, None if observer is None else call.observe)
    settings.options = _options(tol, max_iter, host)
    inverse = np.empty((len(x), len(x))) if method in ("bfgs", "dfp") else None
    out, settings.inverse_hessian = _output(x), _output(inverse)
    with nogil:
        run.check(fr_minimize_function(&run.c, &f, &settings, out, &call.result))
    return {**_described(&call.result), "point": call.point(), "inverse_hessian": inverse}
