cdef extern from "quantile/quantile.h" nogil:
    ctypedef struct fr_quantile:
        const fr_data *data
        double quantile
        c_bool intercept
        const double *l1
        double tolerance
    ctypedef struct fr_quantile_result:
        double *coef
        double *dual
        int64_t iterations
        c_bool optimal, dependent_columns
    fr_status fr_quantile_fit(fr_run *run, const fr_quantile *problem, fr_quantile_result *result)


def fit_quantile(
    Run run not None, Data data not None, double quantile, bint intercept, l1, dual,
    double tolerance
):
    coef = np.empty(1 + data.design.c.columns)
    cdef fr_quantile problem = fr_quantile(&data.c, quantile, intercept, _input(l1), tolerance)
    cdef fr_quantile_result result
    result.coef, result.dual = _output(coef), _output(dual)
    with nogil:
        run.check(fr_quantile_fit(&run.c, &problem, &result))
    return coef, result.iterations, result.optimal, result.dependent_columns
