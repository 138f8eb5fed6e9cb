cdef extern from "effects/sample.h" nogil:
    ctypedef struct fr_factor_codes:
        const int32_t *codes
        int64_t levels
    enum:
        FR_ROW_KEPT, FR_ROW_EXCLUDED, FR_ROW_SINGLETON, FR_ROW_SEPARATED
    ctypedef struct fr_effect_rows:
        const fr_factor_codes *factors
        int64_t count, rows
        const double *repeats
        const int8_t *ends
    fr_status fr_drop_exact_fits(
        fr_run *run, const fr_effect_rows *rows, uint8_t *fates, int64_t *sizes
    )
    c_bool fr_is_nested(
        fr_factor_codes factor, const int32_t *clusters, int64_t rows, const uint8_t *fates,
        int32_t *scratch
    )


cdef extern from "effects/within.h" nogil:
    enum: FR_QUAD
    ctypedef struct fr_effects:
        int64_t rows, groups, unknowns
    fr_status fr_group_effects(
        fr_run *run, const fr_factor_codes *factors, int64_t count, int64_t rows,
        const uint8_t *dropped, fr_effects *effects
    )
    void fr_connected_sets(
        const fr_effects *effects, int64_t a, int64_t b, int32_t *labels_a, int32_t *labels_b
    )
    ctypedef enum fr_preconditioning:
        FR_BY_DIAGONAL
    ctypedef struct fr_within_job:
        const double *weights
        int64_t width, iterations
        double *z
        double *coefficients
        double *squares
        double tolerance
        fr_preconditioning preconditioning
        c_bool converged
    fr_status fr_take_within(fr_run *run, const fr_effects *effects, fr_within_job *job)
    fr_status fr_load_columns(
        fr_run *run, const fr_data *data, const uint8_t *dropped, int64_t width, double *z
    )


cdef extern from "effects/schur.h" nogil:
    fr_status fr_schur_matrix(
        fr_run *run, const fr_effects *effects, const double *weights, double *matrix
    )
    fr_status fr_effect_leverages(
        fr_run *run, const fr_effects *effects, const double *weights, const double *inverse,
        double *out
    )


cdef extern from "effects/working.h" nogil:
    ctypedef struct fr_working_step:
        double *z
        int64_t width, target
        double *curvatures
        double *residuals
        const double *combination
        double *step
        const double *source "from"
        double *to
        double share, loss, gain
    fr_status fr_take_working_step(fr_run *run, const fr_problem *problem, fr_working_step *step)


ROW_FATES = {
    "kept": FR_ROW_KEPT,
    "excluded": FR_ROW_EXCLUDED,
    "singleton": FR_ROW_SINGLETON,
    "separated": FR_ROW_SEPARATED,
}


cdef fr_factor_codes *_factor_codes(list factors, list held) except NULL:
    cdef fr_factor_codes *each = <fr_factor_codes *>_room(len(factors) * sizeof(each[0]), held)
    for k, (codes, levels) in enumerate(factors):
        each[k] = fr_factor_codes(<const int32_t *>_address(codes, held), levels)
    return each


def drop_exact_fits(Run run not None, list factors, fates, repeats, ends):
    cdef list held = []
    cdef fr_effect_rows rows = fr_effect_rows(
        _factor_codes(factors, held), len(factors), len(fates),
        <const double *>_address(repeats, held), <const int8_t *>_address(ends, held)
    )
    sizes = np.empty(sum([levels for _, levels in factors]), np.int64)
    cdef _Buffer by_row = _hold_output(fates), out = _hold_output(sizes)
    with nogil:
        run.check(fr_drop_exact_fits(&run.c, &rows, _bytes(by_row), _int64s(out)))
    return sizes


def is_nested(factor, clusters, fates):
    cdef list held = []
    cdef fr_factor_codes codes = _factor_codes([factor], held)[0]
    cdef int32_t *scratch = <int32_t *>_room(codes.levels * sizeof(int32_t), held)
    cdef _Buffer outer = _hold(clusters), by_row = _hold(fates)
    cdef c_bool nested
    with nogil:
        nested = fr_is_nested(codes, _int32s(outer), by_row.view.len, _bytes(by_row), scratch)
    return nested


def load_columns(Run run not None, Data data not None, dropped):
    cdef int64_t width = (data.design.c.columns // FR_QUAD + 1) * FR_QUAD
    columns = np.empty((data.design.c.rows, width))
    cdef _Buffer out = _hold_output(columns), skipped = _hold(dropped)
    with nogil:
        run.check(fr_load_columns(&run.c, &data.c, _bytes(skipped), width, _doubles(out)))
    return columns


def take_working_step(
    Run run not None, Problem problem not None, z, int64_t target, vectors, combination,
    double share, source, to
):
    cdef list held = []
    cdef fr_working_step s
    s.z, s.width, s.target, s.share = <double *>_address(z, held), z.shape[1], target, share
    s.curvatures = <double *>_address(vectors[0], held)
    s.residuals = <double *>_address(vectors[1], held)
    s.step = <double *>_address(vectors[2], held)
    s.combination = <const double *>_address(combination, held)
    s.source, s.to = <const double *>_address(source, held), <double *>_address(to, held)
    with nogil:
        run.check(fr_take_working_step(&run.c, &problem.c, &s))
    return s.loss, s.gain


cdef class Effects:
    cdef fr_effects c
    cdef Run owner
    cdef list levels
    cdef fr_preconditioning preconditioning
    cdef readonly int64_t iterations

    def __cinit__(self, Run run not None, list factors, dropped):
        cdef list held = []
        cdef fr_factor_codes *each = _factor_codes(factors, held)
        cdef const uint8_t *skipped = <const uint8_t *>_address(dropped, held)
        cdef int64_t count = len(factors), rows = len(factors[0][0])
        with nogil:
            run.check(fr_group_effects(&run.c, each, count, rows, skipped, &self.c))
        self.owner, self.levels = run, [levels for _, levels in factors]
        self.preconditioning = FR_BY_DIAGONAL

    def connected_sets(self, int64_t a, int64_t b):
        labels = np.empty(self.levels[a], np.int32), np.empty(self.levels[b], np.int32)
        cdef _Buffer first = _hold_output(labels[0]), second = _hold_output(labels[1])
        with nogil:
            fr_connected_sets(&self.c, a, b, _int32s(first), _int32s(second))
        return labels

    def take_within(self, Run run not None, columns, coefficients, weights, double tolerance):
        squares = np.empty((3, columns.shape[1]))
        cdef _Buffer z = _hold_output(columns), sums = _hold_output(coefficients)
        cdef _Buffer by_row = _hold(weights), out = _hold_output(squares)
        cdef fr_within_job job
        job.z, job.width, job.coefficients = _doubles(z), z.view.shape[1], _doubles(sums)
        job.weights, job.squares, job.tolerance = _doubles(by_row), _doubles(out), tolerance
        job.preconditioning, job.iterations = self.preconditioning, self.iterations
        with nogil:
            run.check(fr_take_within(&run.c, &self.c, &job))
        self.preconditioning, self.iterations = job.preconditioning, job.iterations
        return squares, job.converged

    def schur_matrix(self, Run run not None, weights):
        matrix = np.empty((self.c.unknowns, self.c.unknowns))
        cdef _Buffer by_row = _hold(weights), out = _hold_output(matrix)
        with nogil:
            run.check(fr_schur_matrix(&run.c, &self.c, _doubles(by_row), _doubles(out)))
        return matrix

    def leverages(self, Run run not None, weights, inverse):
        result = np.zeros(self.c.rows)
        cdef _Buffer by_row = _hold(weights), matrix = _hold(inverse), out = _hold_output(result)
        with nogil:
            run.check(fr_effect_leverages(
                &run.c, &self.c, _doubles(by_row), _doubles(matrix), _doubles(out)
            ))
        return result
