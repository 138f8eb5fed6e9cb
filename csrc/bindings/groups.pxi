cdef extern from "groups/fit.h" nogil:
    enum:
        FR_GROUP_FITTED, FR_GROUP_DEFERRED, FR_GROUP_NO_WEIGHT, FR_GROUP_ONE_CLASS
        FR_GROUP_SEPARATED, FR_GROUP_ITERATION_LIMIT, FR_GROUP_STALLED, FR_GROUP_NOT_FINITE
    ctypedef struct fr_groups:
        const fr_problem *model
        fr_settings settings
        c_bool labels, balanced
        int64_t count
        const int32_t *codes
        double *coef
        uint8_t *outcomes
        int64_t *iterations
        int64_t *sizes
    fr_status fr_fit_groups(fr_run *run, const fr_groups *groups)


cdef extern from "groups/errors.h" nogil:
    ctypedef struct fr_group_errors:
        const fr_data *data
        c_bool intercept
        double factor_error
        int64_t count
        const int32_t *codes
        double *variances
        double *decrements
        double *robust
        double *undefined
        double *traces
        const double *repeats
        int power
        double full_leverage
    fr_status fr_find_group_errors(fr_run *run, const fr_group_errors *errors)


GROUP_OUTCOMES = {
    "fitted": FR_GROUP_FITTED,
    "deferred": FR_GROUP_DEFERRED,
    "no weight": FR_GROUP_NO_WEIGHT,
    "one class": FR_GROUP_ONE_CLASS,
    "separated": FR_GROUP_SEPARATED,
    "iteration limit": FR_GROUP_ITERATION_LIMIT,
    "stalled": FR_GROUP_STALLED,
    "not finite": FR_GROUP_NOT_FINITE,
}


def fit_groups(
    Run run not None, Problem model not None, codes, int64_t count, str solver, double tol,
    int64_t max_iter, bint labels, bint balanced
):
    coef, outcomes = np.zeros((count, *model.shape)), np.zeros(count, np.uint8)
    iterations, sizes = np.zeros(count, np.int64), np.empty(count, np.int64)
    cdef fr_groups groups = fr_groups(
        &model.c, _settings(solver, False, _options(tol, max_iter, (run, None))), labels, balanced,
        count, <int32_t *>_items(codes), _output(coef), <uint8_t *>_items(outcomes),
        <int64_t *>_items(iterations), <int64_t *>_items(sizes)
    )
    with nogil:
        run.check(fr_fit_groups(&run.c, &groups))
    return coef, outcomes, iterations, sizes


def group_errors(
    Run run not None, Data data not None, codes, int64_t count, bint intercept, double factor_error,
    power, repeats, double full_leverage
):
    shape = count, 1 + data.design.c.columns
    variances, decrements = np.zeros(shape), np.zeros(count)
    robust = undefined = traces = None
    if power is not None:
        robust, undefined, traces = np.zeros(shape), np.zeros(shape), np.zeros(count)
    cdef fr_group_errors errors = fr_group_errors(
        &data.c, intercept, factor_error, count, <const int32_t *>_items(codes),
        _output(variances), _output(decrements), _output(robust), _output(undefined),
        _output(traces), _input(repeats), power or 0, full_leverage
    )
    with nogil:
        run.check(fr_find_group_errors(&run.c, &errors))
    return variances, decrements, robust, undefined, traces
