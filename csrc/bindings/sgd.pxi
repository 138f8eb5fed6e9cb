cdef extern from "sgd/sgd.h" nogil:
    ctypedef enum fr_sgd_loss:
        FR_SGD_SQUARED, FR_SGD_HUBER, FR_SGD_POISSON, FR_SGD_INSENSITIVE
        FR_SGD_SQUARED_INSENSITIVE, FR_SGD_HINGE, FR_SGD_SQUARED_HINGE, FR_SGD_MODIFIED_HUBER
        FR_SGD_LOG
    ctypedef enum fr_sgd_average:
        FR_AVERAGE_NONE, FR_AVERAGE_ALL, FR_AVERAGE_RECENT
    ctypedef enum fr_sgd_stall:
        FR_STALL_STOP, FR_STALL_DIVIDE, FR_STALL_HALVE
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
        int64_t epochs, round, patience, check_rows
        const double *validation
    ctypedef struct fr_sgd_state:
        double *coef
        double *lead
        double *paid
        double steps, level, averaged, rate_sum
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


cdef extern from "sgd/sdca.h" nogil:
    ctypedef struct fr_sdca_settings:
        double damping, one, unit, tolerance, ceiling
        int64_t first_class, epochs
        c_bool shuffle, warm
        uint64_t seed
        const double *floors
    fr_status fr_sdca(
        fr_run *run, const fr_sgd_problem *problem, const fr_sdca_settings *settings, double *coef,
        fr_sgd_report *report
    )


cdef extern from "sgd/coordinates.h" nogil:
    ctypedef struct fr_sgd_columns:
        const double *table
        int64_t columns
        double rows
    ctypedef struct fr_coordinate_kernels:
        double (*choose)(
            const fr_sgd_columns *all, const fr_sgd_columns *latest, c_bool intercept,
            double penalty_size, double *standardisation
        ) noexcept nogil
        void (*cap_scales)(double *standardisation, int64_t columns, double decay) noexcept nogil
        void (*shrink_early)(
            const fr_sgd_columns *before, const fr_sgd_columns *now, c_bool sparse, int64_t outputs,
            double *coef
        ) noexcept nogil
    const fr_coordinate_kernels *fr_coordinates()


cdef fr_sgd_columns _columns(_Buffer table, double rows) noexcept:
    return fr_sgd_columns(_doubles(table), table.view.shape[1], rows)


def sgd_coordinates(
    table, double rows, latest, double latest_rows, bint intercept, double penalty_size
):
    standardisation = np.empty((3, table.shape[1]))
    cdef _Buffer first = _hold(table), second = _hold(latest), out = _hold_output(standardisation)
    cdef fr_sgd_columns whole = _columns(first, rows), batch
    if latest is not None:
        batch = _columns(second, latest_rows)
    return standardisation, fr_coordinates().choose(
        &whole, NULL if latest is None else &batch, intercept, penalty_size, _doubles(out)
    )


def sgd_cap_scales(standardisation, double decay):
    cdef _Buffer out = _hold_output(standardisation)
    fr_coordinates().cap_scales(_doubles(out), out.view.shape[1], decay)


def sgd_shrink_early(before, double rows_before, now, double rows, bint sparse, coef):
    cdef _Buffer first = _hold(before), second = _hold(now), out = _hold_output(coef)
    cdef fr_sgd_columns a = _columns(first, rows_before), b = _columns(second, rows)
    fr_coordinates().shrink_early(&a, &b, sparse, out.view.shape[0], _doubles(out))


cdef dict _SGD_LOSSES = {
    "squared_error": FR_SGD_SQUARED,
    "huber": FR_SGD_HUBER,
    "poisson": FR_SGD_POISSON,
    "epsilon_insensitive": FR_SGD_INSENSITIVE,
    "squared_epsilon_insensitive": FR_SGD_SQUARED_INSENSITIVE,
    "hinge": FR_SGD_HINGE,
    "squared_hinge": FR_SGD_SQUARED_HINGE,
    "modified_huber": FR_SGD_MODIFIED_HUBER,
    "log_loss": FR_SGD_LOG,
}
cdef dict _AVERAGES = {"none": FR_AVERAGE_NONE, "all": FR_AVERAGE_ALL, "recent": FR_AVERAGE_RECENT}
cdef dict _STALLS = {"stop": FR_STALL_STOP, "divide": FR_STALL_DIVIDE, "halve": FR_STALL_HALVE}


cdef class SgdProblem:
    cdef fr_sgd_problem c
    cdef object held

    def __cinit__(
        self, Data data not None, standardisation, int64_t outputs, str loss, double epsilon,
        double l2, double l1, double weight_unit, bint intercept, bint plain
    ):
        cdef _Buffer axes = _hold(standardisation)
        cdef fr_sgd_problem *p = &self.c
        self.held = data, axes
        p.data, p.outputs, p.l2, p.l1 = &data.c, outputs, l2, l1
        p.loss = _SGD_LOSSES[loss]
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


def sdca(
    Run run not None, SgdProblem problem not None, coef, observer, *, double damping, double one,
    double unit, bint shuffle, uint64_t seed, int64_t epochs, double tolerance, double ceiling,
    floors, bint warm, int64_t first_class
):
    cdef _Buffer lowest = _hold(floors), fit = _hold_output(coef)
    cdef double *start = _doubles(fit)
    cdef fr_sdca_settings s
    s.damping, s.one, s.unit, s.first_class = damping, one, unit, first_class
    s.warm, s.shuffle, s.seed = warm, shuffle, seed
    s.epochs, s.tolerance, s.ceiling, s.floors = epochs, tolerance, ceiling, _doubles(lowest)
    host = (run, observer)
    cdef fr_sgd_report report = _new_sgd_report(host)
    with nogil:
        run.check(fr_sdca(&run.c, &problem.c, &s, start, &report))
    return _copied(report.curve, report.epochs), report.converged


def sgd(
    Run run not None, SgdProblem problem not None, arrays, counters, observer, *, double rate,
    double span, double power, bint guarded, str average, double average_from, bint shuffle,
    uint64_t seed, int64_t epochs, int64_t round_epochs, double tolerance, double floor,
    int64_t patience, double ceiling, str stall, validation, int64_t check_rows
):
    cdef _Buffer held = _hold(validation)
    cdef _Buffer coef = _hold_output(arrays[0]), lead = _hold_output(arrays[1])
    cdef _Buffer paid = _hold_output(arrays[2])
    cdef fr_sgd_settings s
    cdef fr_sgd_state state
    s.rate, s.span, s.power, s.guarded = rate, span, power, guarded
    s.average = _AVERAGES[average]
    s.stall = _STALLS[stall]
    s.average_from, s.shuffle, s.seed = average_from, shuffle, seed
    s.epochs, s.round, s.patience, s.check_rows = epochs, round_epochs, patience, check_rows
    s.tolerance, s.floor, s.ceiling = tolerance, floor, ceiling
    s.validation = _doubles(held)
    state.coef, state.lead, state.paid = _doubles(coef), _doubles(lead), _doubles(paid)
    state.steps, state.level, state.averaged, state.rate_sum = counters
    host = (run, observer)
    cdef fr_sgd_report report = _new_sgd_report(host)
    with nogil:
        run.check(fr_sgd(&run.c, &problem.c, &s, &state, &report))
    counters = (state.steps, state.level, state.averaged, state.rate_sum)
    curve = _copied(report.curve, report.epochs)
    return counters, curve, report.converged, report.final_loss, (report.shrink, report.lag)
