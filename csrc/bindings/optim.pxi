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
        int64_t iterations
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


cdef c_bool _observe(void *host, double value) noexcept with gil:
    run, observer = <tuple>host
    try:
        observer(value)
    except BaseException as error:
        (<Run>run).error = error
        return True
    return False


cdef fr_options _options(double tol, int64_t max_iter, tuple host) noexcept:
    """`host` is (run, observer or None), and must outlive the search."""
    cdef fr_options options
    memset(&options, 0, sizeof(options))
    options.tolerance, options.max_iterations = tol, max_iter
    if host[1] is not None:
        options.observe, options.host = _observe, <void *>host
    return options


cdef dict _described(const fr_search *result):
    return {
        "outcome": _OUTCOMES[result.outcome],
        "curve": _copied(result.curve, result.iterations),
        "gap": result.gap,
        "working_rate": result.working_rate,
    }
