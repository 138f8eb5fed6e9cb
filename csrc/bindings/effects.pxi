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
        double least_curvature, share, loss, gain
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
        each[k] = fr_factor_codes(<int32_t *>_items(codes), levels)
    return each


def drop_exact_fits(Run run not None, list factors, fates, repeats, ends):
    cdef list held = []
    cdef fr_effect_rows rows = fr_effect_rows(
        _factor_codes(factors, held), len(factors), len(fates), _input(repeats),
        <int8_t *>_items(ends)
    )
    sizes = np.empty(sum([levels for _, levels in factors]), np.int64)
    by_row, out = <uint8_t *>_output(fates), <int64_t *>_items(sizes)
    with nogil:
        run.check(fr_drop_exact_fits(&run.c, &rows, by_row, out))
    return sizes


def is_nested(factor, clusters, fates):
    cdef fr_factor_codes codes = fr_factor_codes(<int32_t *>_items(factor[0]), factor[1])
    room = np.empty(codes.levels, np.int32)
    outer, scratch = <int32_t *>_items(clusters), <int32_t *>_items(room)
    by_row, rows = <uint8_t *>_items(fates), <int64_t>len(fates)
    with nogil:
        nested = fr_is_nested(codes, outer, rows, by_row, scratch)
    return nested


def load_columns(Run run not None, Data data not None, dropped):
    cdef int64_t width = (data.design.c.columns // FR_QUAD + 1) * FR_QUAD
    columns = np.empty((data.design.c.rows, width))
    skipped, out = <uint8_t *>_items(dropped), _output(columns)
    with nogil:
        run.check(fr_load_columns(&run.c, &data.c, skipped, width, out))
    return columns


def take_working_step(
    Run run not None, Problem problem not None, z, int64_t target, vectors, combination,
    double share, source, to, double least_curvature
):
    cdef fr_working_step s
    s.z, s.width, s.target, s.share = _output(z), z.shape[1], target, share
    s.curvatures, s.residuals = _output(vectors[0]), _output(vectors[1])
    s.step, s.combination = _output(vectors[2]), _input(combination)
    s.source, s.to, s.least_curvature = _input(source), _output(to), least_curvature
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
        each, skipped = _factor_codes(factors, held), <uint8_t *>_items(dropped)
        cdef int64_t count = len(factors), rows = len(factors[0][0])
        with nogil:
            run.check(fr_group_effects(&run.c, each, count, rows, skipped, &self.c))
        self.owner, self.levels = run, [levels for _, levels in factors]
        self.preconditioning = FR_BY_DIAGONAL

    def connected_sets(self, int64_t a, int64_t b):
        labels = np.empty(self.levels[a], np.int32), np.empty(self.levels[b], np.int32)
        first, second = <int32_t *>_items(labels[0]), <int32_t *>_items(labels[1])
        with nogil:
            fr_connected_sets(&self.c, a, b, first, second)
        return labels

    def take_within(self, Run run not None, columns, coefficients, weights, double tolerance):
        squares = np.empty((3, columns.shape[1]))
        cdef fr_within_job job
        job.z, job.width, job.weights = _output(columns), columns.shape[1], _input(weights)
        job.coefficients, job.squares = _output(coefficients), _output(squares)
        job.tolerance = tolerance
        job.preconditioning, job.iterations = self.preconditioning, self.iterations
        with nogil:
            run.check(fr_take_within(&run.c, &self.c, &job))
        self.preconditioning, self.iterations = job.preconditioning, job.iterations
        return squares, job.converged

    def schur_matrix(self, Run run not None, weights):
        matrix = np.empty((self.c.unknowns, self.c.unknowns))
        by_row, out = _input(weights), _output(matrix)
        with nogil:
            run.check(fr_schur_matrix(&run.c, &self.c, by_row, out))
        return matrix

    def leverages(self, Run run not None, weights, inverse):
        result = np.zeros(self.c.rows)
        by_row, matrix, out = _input(weights), _input(inverse), _output(result)
        with nogil:
            run.check(fr_effect_leverages(&run.c, &self.c, by_row, matrix, out))
        return result
