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
        double weight_unit, epsilon, l2, l1
        fr_sgd_loss loss
        int64_t outputs
        c_bool intercept, plain
        const double *shift
        const double *scale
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
        double *coef
        double *lead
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


cdef extern from "sgd/dual.h" nogil:
    ctypedef struct fr_dual_settings:
        double damping, one, unit, tolerance, ceiling
        const int64_t *visits
        int64_t first_class, visit_count, last, epochs
        c_bool shuffle, warm, trusting
        uint64_t seed
        const double *floors
    fr_status fr_dual_ascent(
        fr_run *run, const fr_sgd_problem *problem, const fr_dual_settings *settings, double *coef,
        double *objectives, fr_sgd_report *report
    )


cdef extern from "sgd/coordinates.h" nogil:
    ctypedef struct fr_sgd_survey:
        const double *table
        int64_t columns
        double rows
    ctypedef struct fr_coordinate_kernels:
        double (*choose)(
            const fr_sgd_survey *all, const fr_sgd_survey *latest, c_bool intercept,
            double penalty_size, double *standardisation
        ) noexcept nogil
        void (*steady)(double *standardisation, int64_t columns, double stiffness) noexcept nogil
        void (*temper)(
            const fr_sgd_survey *before, const fr_sgd_survey *now, c_bool sparse, int64_t outputs,
            double *coef
        ) noexcept nogil
    const fr_coordinate_kernels *fr_coordinates()


cdef fr_sgd_survey _survey(_Buffer table, double rows) noexcept:
    return fr_sgd_survey(_doubles(table), table.view.shape[1], rows)


def sgd_frame(table, double rows, latest, double latest_rows, bint intercept, double penalty_size):
    standardisation = np.empty((3, table.shape[1]))
    cdef _Buffer first = _hold(table), second = _hold(latest), out = _hold_output(standardisation)
    cdef fr_sgd_survey whole = _survey(first, rows), batch
    if latest is not None:
        batch = _survey(second, latest_rows)
    return standardisation, fr_coordinates().choose(
        &whole, NULL if latest is None else &batch, intercept, penalty_size, _doubles(out)
    )


def sgd_steady(standardisation, double stiffness):
    cdef _Buffer out = _hold_output(standardisation)
    fr_coordinates().steady(_doubles(out), out.view.shape[1], stiffness)


def sgd_temper(before, double rows_before, now, double rows, bint sparse, coef):
    cdef _Buffer first = _hold(before), second = _hold(now), out = _hold_output(coef)
    cdef fr_sgd_survey a = _survey(first, rows_before), b = _survey(second, rows)
    fr_coordinates().temper(&a, &b, sparse, out.view.shape[0], _doubles(out))


SGD_LOSSES = (
    "squared_error", "huber", "poisson", "epsilon_insensitive", "squared_epsilon_insensitive",
    "hinge", "squared_hinge", "modified_huber", "log_loss",
)


cdef class SgdProblem:
    cdef fr_sgd_problem c
    cdef object held

    def __cinit__(
        self, Data data not None, standardisation, int64_t outputs, str loss, double epsilon,
        double l2,
        double l1, double weight_unit, bint intercept, bint plain
    ):
        cdef _Buffer axes = _hold(standardisation)
        cdef fr_sgd_problem *p = &self.c
        self.held = data, axes
        p.data, p.outputs, p.l2, p.l1 = &data.c, outputs, l2, l1
        p.loss = <fr_sgd_loss><int>SGD_LOSSES.index(loss)
        p.epsilon, p.weight_unit, p.intercept, p.plain = epsilon, weight_unit, intercept, plain
        p.shift = _doubles(axes)
        p.scale = p.shift + data.design.c.columns
        p.frequency = p.scale + data.design.c.columns


cdef fr_sgd_report _new_sgd_report(tuple host) noexcept:
    cdef fr_sgd_report report
    memset(&report, 0, sizeof(report))
    if host[1] is not None:
        report.observe, report.host = _observe, <void *>host
    return report


def dual_ascent(
    Run run not None, SgdProblem problem not None, coef, objectives, observer, *, double damping,
    double one, double unit, visits, int64_t last, bint shuffle, uint64_t seed, int64_t epochs,
    double tolerance, double ceiling, floors, bint warm, bint trusting, int64_t first_class
):
    cdef _Buffer listed = _hold(visits), lowest = _hold(floors)
    cdef _Buffer fit = _hold_output(coef), reached = _hold_output(objectives)
    cdef double *start = _doubles(fit)
    cdef double *values = _doubles(reached)
    cdef fr_dual_settings s
    cdef fr_status status
    s.damping, s.one, s.unit, s.first_class = damping, one, unit, first_class
    s.warm, s.trusting, s.shuffle, s.seed = warm, trusting, shuffle, seed
    s.visits, s.visit_count, s.last = <const int64_t *>listed.view.buf, listed.view.len // 8, last
    s.epochs, s.tolerance, s.ceiling, s.floors = epochs, tolerance, ceiling, _doubles(lowest)
    host = (run, observer)
    cdef fr_sgd_report report = _new_sgd_report(host)
    with nogil:
        status = fr_dual_ascent(&run.c, &problem.c, &s, start, values, &report)
    run.check(status)
    return _copied(report.curve, report.epochs), report.converged


def sgd(
    Run run not None, SgdProblem problem not None, arrays, counters, observer, *, double rate,
    double span, double power, bint guarded, str average, double average_from, bint shuffle,
    uint64_t seed, int64_t epochs, int64_t round_epochs, double tolerance, double floor,
    int64_t patience, double ceiling, str stall, visits, validation, int64_t check_rows
):
    cdef _Buffer held = _hold(validation), listed = _hold(visits)
    cdef _Buffer coef = _hold_output(arrays[0]), lead = _hold_output(arrays[1])
    cdef _Buffer paid = _hold_output(arrays[2])
    cdef fr_sgd_settings s
    cdef fr_sgd_state state
    cdef fr_status status
    s.rate, s.span, s.power, s.guarded = rate, span, power, guarded
    s.average = <fr_sgd_average><int>("none", "all", "recent").index(average)
    s.stall = <fr_sgd_stall><int>("stop", "divide", "halve").index(stall)
    s.average_from, s.shuffle, s.seed = average_from, shuffle, seed
    s.epochs, s.round, s.patience, s.check_rows = epochs, round_epochs, patience, check_rows
    s.tolerance, s.floor, s.ceiling = tolerance, floor, ceiling
    s.validation = <const double *>held.view.buf
    s.visits, s.visit_count = <const int64_t *>listed.view.buf, listed.view.len // 8
    state.coef, state.lead, state.paid = _doubles(coef), _doubles(lead), _doubles(paid)
    state.steps, state.level, state.mass, state.travel = counters
    host = (run, observer)
    cdef fr_sgd_report report = _new_sgd_report(host)
    with nogil:
        status = fr_sgd(&run.c, &problem.c, &s, &state, &report)
    run.check(status)
    counters = (state.steps, state.level, state.mass, state.travel)
    curve = _copied(report.curve, report.epochs)
    return counters, curve, report.converged, report.final_loss, (report.shrink, report.lag)
