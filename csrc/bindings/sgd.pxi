from libc.stdint cimport uint64_t


cdef extern from "sgd/sgd.h" nogil:
    ctypedef enum fr_sgd_loss:
        pass
    ctypedef enum fr_sgd_average:
        pass
    ctypedef enum fr_sgd_stall:
        pass
    ctypedef struct fr_sgd_problem:
        const fr_data *data
        double weight_unit, epsilon
        fr_sgd_loss loss
        int64_t scores
        c_bool intercept, plain
        const double *shift
        const double *scale
        const double *l2
        const double *l1
        const double *frequency
    ctypedef struct fr_sgd_settings:
        double rate, span, power, average_from, tolerance, floor, ceiling
        c_bool guarded, shuffle
        fr_sgd_average average
        fr_sgd_stall stall
        uint64_t seed
        int64_t epochs, round, patience, check_rows, visit_count
        const int64_t *visits
        const double *validation
    ctypedef struct fr_sgd_state:
        double *iterate
        double *average
        double *paid
        double steps, level, mass, travel
    ctypedef struct fr_sgd_report:
        c_bool (*observe)(void *host, double objective) noexcept nogil
        void *host
        int64_t epochs
        double *curve
        c_bool converged
        double final_loss, shrink, lag
    fr_status fr_sgd(
        fr_run *run, const fr_sgd_problem *problem, const fr_sgd_settings *settings,
        fr_sgd_state *state, fr_sgd_report *report
    )


SGD_LOSSES = (
    "squared_error", "huber", "poisson", "epsilon_insensitive", "squared_epsilon_insensitive",
    "hinge", "squared_hinge", "modified_huber", "log_loss",
)


def sgd(
    Run run not None, Data data not None, columns, arrays, counters, observer, *, str loss,
    double epsilon, double weight_unit, bint intercept, bint plain, double rate, double span,
    double power, bint guarded, str average, double average_from, bint shuffle, uint64_t seed,
    int64_t epochs, int64_t round_epochs, double tolerance, double floor, int64_t patience,
    double ceiling, str stall, visits, validation, int64_t check_rows
):
    cdef _Buffer by_column = _hold(columns), out = _hold_output(arrays), held = _hold(validation)
    cdef _Buffer listed = _hold(visits)
    cdef const double *column = <const double *>by_column.view.buf
    cdef int64_t width = data.design.c.columns, size = arrays[0].size
    cdef fr_sgd_problem p
    cdef fr_sgd_settings s
    cdef fr_sgd_state state
    cdef fr_sgd_report report
    cdef fr_status status
    p.data, p.scores = &data.c, arrays.shape[1]
    p.loss = <fr_sgd_loss><int>SGD_LOSSES.index(loss)
    p.epsilon, p.weight_unit, p.intercept, p.plain = epsilon, weight_unit, intercept, plain
    p.shift, p.scale, p.l2 = column, column + width, column + 2 * width
    p.l1, p.frequency = column + 3 * width, column + 4 * width
    s.rate, s.span, s.power, s.guarded = rate, span, power, guarded
    s.average = <fr_sgd_average><int>("none", "all", "recent").index(average)
    s.stall = <fr_sgd_stall><int>("stop", "divide", "halve").index(stall)
    s.average_from, s.shuffle, s.seed = average_from, shuffle, seed
    s.epochs, s.round, s.patience, s.check_rows = epochs, round_epochs, patience, check_rows
    s.tolerance, s.floor, s.ceiling = tolerance, floor, ceiling
    s.validation = <const double *>held.view.buf
    s.visits, s.visit_count = <const int64_t *>listed.view.buf, listed.view.len // 8
    state.iterate = <double *>out.view.buf
    state.average, state.paid = state.iterate + size, state.iterate + 2 * size
    state.steps, state.level, state.mass, state.travel = counters
    host = (run, observer)
    memset(&report, 0, sizeof(report))
    if observer is not None:
        report.observe, report.host = _observe, <void *>host
    with nogil:
        status = fr_sgd(&run.c, &p, &s, &state, &report)
    run.check(status)
    counters = (state.steps, state.level, state.mass, state.travel)
    curve = _copied(report.curve, report.epochs)
    return counters, curve, report.converged, report.final_loss, (report.shrink, report.lag)
