cdef extern from "optim/minimize.h" nogil:
    ctypedef enum fr_solver:
        FR_AUTO, FR_NEWTON, FR_NEWTON_CG, FR_LBFGS, FR_BFGS, FR_DFP, FR_GD
    ctypedef struct fr_options:
        double tolerance
        int64_t max_iterations
        c_bool (*observe)(void *host, double value) noexcept nogil
        void *host
    ctypedef struct fr_point:
        double *x
        double *gradient
        double value
    ctypedef enum fr_outcome:
        FR_CONVERGED, FR_ITERATION_LIMIT, FR_STALLED, FR_DIVERGED
    ctypedef struct fr_search:
        fr_outcome outcome
        c_bool nearly_singular
        int64_t iterations, evaluations
        double value, gap, working_rate
        fr_point at
        double *curve


SOLVERS = {
    "auto": FR_AUTO, "newton": FR_NEWTON, "newton-cg": FR_NEWTON_CG, "lbfgs": FR_LBFGS,
    "bfgs": FR_BFGS, "dfp": FR_DFP, "gd": FR_GD,
}
cdef dict _OUTCOMES = {
    FR_CONVERGED: "converged", FR_ITERATION_LIMIT: "iteration limit", FR_STALLED: "stalled",
    FR_DIVERGED: "diverged",
}


cdef object _copied(const double *values, Py_ssize_t count):
    array = np.empty(count)
    cdef _Buffer out = _hold_output(array)
    if count:
        memcpy(out.view.buf, values, count * sizeof(double))
    return array


cdef c_bool _observe(void *host, double value) noexcept with gil:
    run, observer = <tuple>host
    try:
        observer(value)
    except BaseException as error:
        (<Run>run).error = error
        return True
    return False


cdef void _set_options(fr_options *options, double tol, int64_t max_iter, tuple host) noexcept:
    """`host` is (run, observer or None), and must outlive the search."""
    options.tolerance = tol
    options.max_iterations = max_iter
    if host[1] is not None:
        options.observe = _observe
        options.host = <void *>host


cdef dict _described(const fr_search *result):
    return {
        "outcome": _OUTCOMES[result.outcome],
        "curve": _copied(result.curve, result.iterations),
        "evaluations": result.evaluations,
        "gap": result.gap,
        "working_rate": result.working_rate,
    }
