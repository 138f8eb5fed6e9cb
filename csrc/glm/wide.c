#include "glm/wide.h"
#include "glm/fit.h"
#include "optim/newton.h"

#include <math.h>

static const double USUAL_SEARCH = 70; /* evaluations that a fit to wide X takes */
static const double QUICK_WORK = 5e4;  /* cycles for an evaluation, below which X itself is quick */
/* With a smaller pivot, the Gram matrix leaves a row too few digits: in float32 for a start, and in
 * float64 for a fit that no search on X follows. */
static const double LEAST_FLOAT32_PIVOT = 1e-3, EXACT_PIVOT = 1e-7;
static const double LARGEST_VALUE = 1e100; /* whose square can be summed */

bool fr_glm_is_wide(const fr_glm_objective *o) {
    const fr_design *x = o->data->x;
    const double work = o->base.evaluate_work;
    if (!fr_is_dense_array(x)) return false;
    if (!(fr_linalg()->largest(o->columns.radius, x->columns) < LARGEST_VALUE)) return false;
    const double n = (double)x->rows, p = (double)x->columns;
    const double cost =
        (p * fr_dense_gram_work(n, true) + fr_cholesky_work(n)) / work + USUAL_SEARCH * n / p;
    return o->penalty.l2 > 0 && !o->penalty.factor && !o->family.extras && o->base.sensitivity &&
           !o->traits.boundary && work > QUICK_WORK && cost < 0.75 * USUAL_SEARCH;
}

/* Reduces the problem, for an l2 of at most `largest_l2` against the mean. */
static fr_status reduce(fr_run *run, const fr_problem *problem, const fr_columns *columns,
                        double largest_l2, bool in_float32, fr_square *s) {
    const int64_t n = problem->data->x->rows;
    fr_factor *f = &s->factor;
    FR_TRY(fr_factor_init(run, f, n, 0));
    FR_TRY(fr_weigh_rows(run, problem->data, columns, false, largest_l2, &s->rows));
    if (in_float32) FR_TRY(fr_factor_row_gram(run, &s->rows, 0, true, FR_LEAST_PIVOT, f));
    if (!in_float32 || !(f->least_pivot > LEAST_FLOAT32_PIVOT))
        FR_TRY(fr_factor_row_gram(run, &s->rows, 0, false, FR_LEAST_PIVOT, f));
    double *values = fr_doubles(run, n * f->ld);
    FR_TRY(run->status);
    for (int64_t i = 0; i < n; i++) { /* L is the factor's transpose, in the units of X */
        const double size = 1 / f->unit[i] / s->rows.unit;
        for (int64_t j = 0; j <= i; j++) values[i * f->ld + j] = f->r[j * f->ld + i] * size;
    }
    s->run = run, s->design = fr_dense_design(values, false, n, n, f->ld, 1);
    s->data = *problem->data, s->data.x = &s->design;
    s->problem = *problem, s->problem.data = &s->data;
    s->problem.on_means = true; /* else the columns together would stand in for the intercept */
    return FR_OK;
}

fr_status fr_expand_square(const fr_square *s, const double *coef, double *x) {
    const fr_factor *f = &s->factor;
    const int64_t n = f->size, outputs = s->problem.family.outputs;
    const int64_t columns = s->rows.data->x->columns;
    double *duals = fr_doubles(s->run, outputs * n);
    FR_TRY(s->run->status);
    for (int64_t k = 0; k < outputs; k++) {
        fr_copy(coef + k * (1 + n) + 1, duals + k * n, n);
        fr_solve_upper(f, duals + k * n);
        for (int64_t i = 0; i < n; i++) duals[k * n + i] *= f->unit[i];
    }
    FR_TRY(fr_combine_rows(s->run, &s->rows, duals, outputs, x + 1, 1 + columns));
    for (int64_t k = 0; k < outputs; k++, x += 1 + columns)
        x[0] = coef[k * (1 + n)] - fr_dot(x + 1, s->rows.standardisation->shift, columns);
    return FR_OK;
}

fr_status fr_glm_start_from_rows(fr_glm_objective *o, int64_t max_iterations, double *x) {
    fr_run *run = o->base.run;
    fr_allocation *mark = fr_mark(run);
    const fr_problem problem = {o->data, o->family, o->penalty, .intercept = o->intercept};
    const fr_settings settings = {
        .options = {.tolerance = 1e-13, .max_iterations = max_iterations}};
    double *coef = fr_doubles(run, o->family.outputs * (1 + o->data->x->rows));
    fr_square square;
    FR_TRY(reduce(run, &problem, &o->columns, o->penalty.l2, true, &square));
    FR_TRY(fr_fit(run, &square.problem, &settings, coef, &(fr_result){0}));
    FR_TRY(fr_expand_square(&square, coef, x));
    fr_glm_from_user(o, x);
    fr_release(run, mark);
    return FR_OK;
}

fr_status fr_square_for_path(fr_run *run, const fr_problem *problem, double alpha, fr_square *s) {
    const fr_design *x = problem->data->x;
    s->exact = false;
    if (!fr_is_dense_array(x) || x->columns < 2 * x->rows || x->rows > FR_LARGEST_MATRIX / 2 ||
        !(problem->penalty.l2 > 0) || problem->penalty.factor || problem->family.extras)
        return FR_OK;
    FR_TRY(fr_measure_columns(run, problem->data, problem->intercept, &s->columns));
    if (!(fr_linalg()->largest(s->columns.radius, x->columns) < LARGEST_VALUE)) return FR_OK;
    const fr_penalty penalty =
        fr_against_mean(problem->penalty, s->columns.weight / problem->data->weight_unit);
    FR_TRY(reduce(run, problem, &s->columns, alpha * penalty.l2, false, s));
    s->exact = s->factor.least_pivot > EXACT_PIVOT;
    return FR_OK;
}
