cdef extern from "keys/keys.h" nogil:
    fr_status fr_code_keys(
        fr_run *run, const void *items, int64_t rows, int64_t size, int32_t *codes,
        const int64_t **first, int64_t *distinct
    )
    fr_status fr_recode_keys(fr_run *run, int32_t *codes, int64_t rows, const int32_t *table)


cdef extern from "keys/sort.h" nogil:
    fr_status fr_sort_rows(
        fr_run *run, const int32_t *codes, int64_t rows, int64_t groups, const c_bool *wanted,
        int64_t *order, int64_t *starts
    )


cdef extern from "groups/fit.h" nogil:
    enum:
        FR_GROUP_FITTED, FR_GROUP_DEFERRED, FR_GROUP_NO_WEIGHT, FR_GROUP_ONE_CLASS
        FR_GROUP_SEPARATED, FR_GROUP_ITERATION_LIMIT, FR_GROUP_STALLED, FR_GROUP_NOT_FINITE
    ctypedef struct fr_groups:
        const fr_problem *model
        fr_settings settings
        c_bool labels, balanced
        double power
        int64_t count
        const int32_t *codes
        double *coef
        uint8_t *outcomes
        int64_t *iterations
        int64_t *sizes
    fr_status fr_fit_groups(fr_run *run, const fr_groups *groups)


cdef extern from "groups/predict.h" nogil:
    ctypedef struct fr_group_prediction:
        const fr_design *x
        const int32_t *codes
        int64_t outputs
        const double *coef
        const double *intercept
        const double *offset
        fr_output output
        fr_link link
        void *out
    fr_status fr_predict_groups(fr_run *run, const fr_group_prediction *prediction)


cdef extern from "groups/errors.h" nogil:
    ctypedef struct fr_group_errors:
        const fr_data *data
        c_bool intercept
        double factor_error
        int64_t count
        const int32_t *codes
        double *variances
        double *decrements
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


def code_keys(Run run not None, items):
    codes = np.empty(len(items), np.int32)
    cdef _Buffer held = _hold(items), out = _hold_output(codes)
    cdef const int64_t *found = NULL
    cdef int64_t distinct = 0
    with nogil:
        run.check(fr_code_keys(
            &run.c, held.view.buf, held.view.shape[0], held.view.itemsize, _int32s(out), &found,
            &distinct
        ))
    first = np.empty(distinct, np.int64)
    out = _hold_output(first)
    memcpy(out.view.buf, found, distinct * sizeof(int64_t))
    return codes, first


def code_objects(list items not None):
    codes = np.empty(len(items), np.int32)
    cdef _Buffer held = _hold_output(codes)
    cdef dict seen = {}
    cdef list first = []
    cdef Py_ssize_t row
    for row in range(held.view.shape[0]):
        item = items[row]
        code = seen.get(item)
        if code is None:
            code = seen[item] = len(first)
            first.append(row)
        _int32s(held)[row] = code
    return codes, np.array(first, np.int64)


def recode_keys(Run run not None, codes, table):
    cdef _Buffer out = _hold_output(codes), lookup = _hold(table)
    with nogil:
        run.check(fr_recode_keys(&run.c, _int32s(out), out.view.shape[0], _int32s(lookup)))


def sort_rows(Run run not None, codes, int64_t groups):
    order, starts = np.empty(len(codes), np.int64), np.empty(groups + 1, np.int64)
    cdef _Buffer held = _hold(codes), rows = _hold_output(order), firsts = _hold_output(starts)
    with nogil:
        run.check(fr_sort_rows(
            &run.c, _int32s(held), held.view.shape[0], groups, NULL, _int64s(rows), _int64s(firsts)
        ))
    return order, starts


def fit_groups(
    Run run not None, Problem model not None, codes, int64_t count, str solver, double tol,
    int64_t max_iter, bint labels, bint balanced, double power
):
    cdef fr_groups groups
    memset(&groups, 0, sizeof(groups))
    groups.model, groups.count = &model.c, count
    groups.labels, groups.balanced, groups.power = labels, balanced, power
    groups.settings.solver = SOLVERS[solver]
    groups.settings.options.tolerance = tol
    groups.settings.options.max_iterations = max_iter
    coef = np.zeros((groups.count, *model.shape))
    outcomes, iterations = np.zeros(groups.count, np.uint8), np.zeros(groups.count, np.int64)
    sizes = np.empty(count, np.int64)
    cdef _Buffer members = _hold(codes), rows = _hold_output(sizes), out = _hold_output(coef)
    cdef _Buffer ends = _hold_output(outcomes), counts = _hold_output(iterations)
    groups.codes, groups.sizes = _int32s(members), _int64s(rows)
    groups.coef = _doubles(out)
    groups.outcomes, groups.iterations = _bytes(ends), _int64s(counts)
    with nogil:
        run.check(fr_fit_groups(&run.c, &groups))
    return coef, outcomes, iterations, sizes


def predict_groups(
    Run run not None, Design design not None, codes, coef, intercept, offset, str kind, str link
):
    cdef fr_output output = _OUTPUTS[kind]
    cdef fr_group_prediction p
    p.x, p.outputs = &design.c, intercept.shape[1]
    p.output, p.link = output, _link(link)
    if output == FR_CLASSES:
        result = np.empty(design.c.rows, np.int64)
    else:
        result = np.empty((design.c.rows, max(p.outputs, 2 if output >= FR_PROBABILITIES else 1)))
    cdef _Buffer groups = _hold(codes), slopes = _hold(coef), intercepts = _hold(intercept)
    cdef _Buffer offsets = _hold(offset), out = _hold_output(result)
    p.codes, p.offset = _int32s(groups), _doubles(offsets)
    p.coef, p.intercept = _doubles(slopes), _doubles(intercepts)
    p.out = out.view.buf
    with nogil:
        run.check(fr_predict_groups(&run.c, &p))
    return result


def group_errors(
    Run run not None, Data data not None, codes, int64_t count, bint intercept, double factor_error
):
    variances, decrements = np.zeros((count, 1 + data.design.c.columns)), np.zeros(count)
    cdef _Buffer members = _hold(codes), out = _hold_output(variances)
    cdef _Buffer gains = _hold_output(decrements)
    cdef fr_group_errors errors = fr_group_errors(
        &data.c, intercept, factor_error, count, _int32s(members), _doubles(out),
        _doubles(gains)
    )
    with nogil:
        run.check(fr_find_group_errors(&run.c, &errors))
    return variances, decrements
