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
        double weight_unit, epsilon, l2, l1, most_decay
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
    ctypedef struct fr_sgd_survey:
        c_bool sparse, intercept
        double penalty_size, batch_rows, past_rows, past_weight, dimension
        int64_t columns, statistic_stride, column_stride, coef_rows
        double *table
        const double *past
        const int64_t *places
        double *coef
        double *axes
    ctypedef struct fr_coordinate_kernels:
        fr_status (*survey)(fr_run *run, fr_sgd_survey *survey) noexcept nogil
    const fr_coordinate_kernels *fr_coordinates()


cdef extern from "sgd/outliers.h" nogil:
    ctypedef struct fr_row_set:
        int64_t *rows
        int64_t count
    fr_status fr_find_outliers(
        fr_run *run, const fr_data *data, const double *table, c_bool thorough, fr_row_set *outlying
    )
    fr_status fr_usual_range(fr_run *run, const fr_data *data, double *ends)


def outlying_rows(Run run not None, Design design not None, weights, table, bint thorough):
    cdef fr_data data = fr_weighted_data(&design.c, _input(weights))
    cdef const double *statistics = _input(table)
    cdef fr_row_set found
    with nogil:
        run.check(fr_find_outliers(&run.c, &data, statistics, thorough, &found))
    return _copied(found.rows, found.count, np.int64)


def usual_range(Run run not None, Design design not None, weights):
    cdef fr_data data = fr_weighted_data(&design.c, _input(weights))
    cdef double[2] ends
    run.check(fr_usual_range(&run.c, &data, ends))
    return ends[0], ends[1]


cdef extern from "sgd/patch.h" nogil:
    ctypedef struct fr_strided:
        double *at
        int64_t row_stride, column_stride
    ctypedef struct fr_patch:
        int64_t rows
        fr_strided whole, part, gainer
        double keep
    ctypedef struct fr_patches:
        const fr_patch *list
        int64_t count, width
        const int64_t *places
        int64_t place_count
    void fr_apply_patches(int threads, fr_patches *patches)


cdef fr_strided _strided(array, int flags=PyBUF_STRIDES):
    if array is None:
        return fr_strided(NULL, 0, 0)
    row_stride, column_stride = array.strides
    return fr_strided(<double *>_items(array, flags), row_stride // 8, column_stride // 8)


def sgd_survey(
    Run run not None, table, double batch_rows, past, places, double past_rows, double past_weight,
    coef, bint sparse, bint intercept, double penalty_size
):
    axes, earlier = np.empty((3, table.shape[1])), _strided(past)
    cdef fr_sgd_survey s = fr_sgd_survey(
        sparse=sparse, intercept=intercept, penalty_size=penalty_size, table=_output(table),
        columns=table.shape[1], batch_rows=batch_rows, places=<int64_t *>_items(places),
        past=earlier.at, statistic_stride=earlier.row_stride, column_stride=earlier.column_stride,
        past_rows=past_rows, past_weight=past_weight, axes=_output(axes), dimension=0,
        coef=_output(coef), coef_rows=0 if coef is None else coef.size // (1 + table.shape[1]),
    )
    with nogil:
        run.check(fr_coordinates().survey(&run.c, &s))
    return axes, s.dimension


def apply_patches(int threads, list patches, places):
    cdef fr_patch[4] listed
    cdef int writable = PyBUF_STRIDES | PyBUF_WRITABLE
    assert len(patches) <= 4
    for k, (whole, part, keep, gainer) in enumerate(patches):
        listed[k] = fr_patch(
            len(whole), _strided(whole, writable), _strided(part),
            _strided(gainer, writable), keep
        )
    cdef fr_patches every = fr_patches(
        &listed[0], len(patches), whole.shape[1], <int64_t *>_items(places), len(places)
    )
    fr_apply_patches(threads, &every)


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
        double l2, double l1, double most_decay, double weight_unit, bint intercept, bint plain
    ):
        cdef fr_sgd_problem *p = &self.c
        self.held = data, standardisation
        p.data, p.outputs, p.l2, p.l1 = &data.c, outputs, l2, l1
        p.loss, p.most_decay = _SGD_LOSSES[loss], most_decay
        p.epsilon, p.weight_unit, p.intercept, p.plain = epsilon, weight_unit, intercept, plain
        p.shift = _input(standardisation)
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
    start = _output(coef)
    cdef fr_sdca_settings s
    s.damping, s.one, s.unit, s.first_class = damping, one, unit, first_class
    s.warm, s.shuffle, s.seed = warm, shuffle, seed
    s.epochs, s.tolerance, s.ceiling, s.floors = epochs, tolerance, ceiling, _input(floors)
    host = (run, observer)
    cdef fr_sgd_report report = _new_sgd_report(host)
    with nogil:
        run.check(fr_sdca(&run.c, &problem.c, &s, start, &report))
    return _copied(report.curve, report.epochs), report.converged


def sgd(
    Run run not None, SgdProblem problem not None, layers, counters, observer, *, double rate,
    double span, double power, bint guarded, str average, double average_from, bint shuffle,
    uint64_t seed, int64_t epochs, int64_t round_epochs, double tolerance, double floor,
    int64_t patience, double ceiling, str stall, validation, int64_t check_rows
):
    cdef int64_t size = layers.size // len(layers)
    cdef fr_sgd_settings s
    cdef fr_sgd_state state
    s.rate, s.span, s.power, s.guarded = rate, span, power, guarded
    s.average = _AVERAGES[average]
    s.stall = _STALLS[stall]
    s.average_from, s.shuffle, s.seed = average_from, shuffle, seed
    s.epochs, s.round, s.patience, s.check_rows = epochs, round_epochs, patience, check_rows
    s.tolerance, s.floor, s.ceiling = tolerance, floor, ceiling
    s.validation = _input(validation)
    state.coef = _output(layers)
    state.lead, state.paid = state.coef + size, state.coef + 2 * size
    state.steps, state.level, state.averaged, state.rate_sum = counters
    host = (run, observer)
    cdef fr_sgd_report report = _new_sgd_report(host)
    with nogil:
        run.check(fr_sgd(&run.c, &problem.c, &s, &state, &report))
    counters = (state.steps, state.level, state.averaged, state.rate_sum)
    curve = _copied(report.curve, report.epochs)
    return counters, curve, report.converged, report.final_loss, (report.shrink, report.lag)
