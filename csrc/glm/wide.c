#include "glm/wide.h"
#include "lstsq/row_gram.h"

#include <math.h>

static const double USUAL_SEARCH = 70; /* evaluations that a fit to wide X takes */
static const double TRIFLING_WORK =
    5e4; /* cycles for an evaluation, below which X itself is quick */
/* A row whose pivot is below the first depends on the others. Below the second, float32 has left it
 * too few digits. */
static const double LEAST_PIVOT = 1e-13, LEAST_FLOAT32_PIVOT = 1e-3;

bool fr_glm_is_wide(const fr_glm_objective *o) {
    const fr_design *x = o->data->x;
    const double work = o->base.evaluate_work;
    if (!fr_is_dense_array(x)) return false;
    if (!(fr_linalg()->largest(o->columns.reach, x->columns) < 1e100)) return false;
    const double n = (double)x->rows, p = (double)x->columns;
    const double cost =
        (p * fr_dense_gram_work(n, true) + fr_cholesky_work(n)) / work + USUAL_SEARCH * n / p;
    return o->penalty.l2 > 0 && !o->penalty.factor && !o->family.extras && o->base.sensitivity &&
           !o->traits.boundary && work > TRIFLING_WORK && cost < 0.75 * USUAL_SEARCH;
}

/* Writes [output][1 + rows] coefficients for L, which is the factor's in the units of X. */
static fr_status fit_square(const fr_glm_objective *o, const fr_factor *f, double unit,
                            int64_t max_iterations, double *coef) {
    const int64_t n = f->size;
    double *values = fr_doubles(o->base.run, n * f->ld);
    FR_TRY(o->base.run->status);
    for (int64_t i = 0; i < n; i++) {
        const double size = 1 / f->unit[i] / unit;
        for (int64_t j = 0; j <= i; j++) values[i * f->ld + j] = f->r[j * f->ld + i] * size;
    }
    fr_design square = fr_dense_design(values, false, n, n, f->ld, 1);
    fr_data data = *o->data;
    data.x = &square;
    /* Off their means, the columns together would stand in for the intercept. */
    const fr_problem model = {&data, o->family, o->penalty, o->intercept, .on_means = true};
    fr_settings settings = {.options = {.tolerance = 1e-13, .max_iterations = max_iterations}};
    return fr_fit(o->base.run, &model, &settings, coef, &(fr_result){0});
}

/* x = the user's coefficients that give the linear predictor of `coef` on L. */
static fr_status expand(const fr_glm_objective *o, const fr_weighted_rows *a, const fr_factor *f,
                        const double *coef, double *x) {
    fr_run *run = o->base.run;
    const int64_t n = f->size, outputs = o->family.outputs, stride = fr_output_stride(outputs);
    double *duals = fr_doubles(run, outputs * n), *slopes;
    FR_TRY(run->status);
    for (int64_t k = 0; k < outputs; k++) {
        fr_copy(coef + k * (1 + n) + 1, duals + k * n, n);
        fr_solve_upper(f, duals + k * n);
        for (int64_t i = 0; i < n; i++) duals[k * n + i] *= f->unit[i];
    }
    FR_TRY(fr_combine_rows(run, a, duals, outputs, &slopes));
    for (int64_t k = 0; k < outputs; k++, x += o->width) {
        for (int64_t j = 1; j < o->width; j++) x[j] = slopes[(j - 1) * stride + k];
        x[0] = coef[k * (1 + n)] - fr_dot(x + 1, a->standardisation->shift, o->width - 1);
    }
    return FR_OK;
}

fr_status fr_glm_start_from_rows(fr_glm_objective *o, int64_t max_iterations, double *x) {
    fr_run *run = o->base.run;
    const fr_data *data = o->data;
    const int64_t n = data->x->rows;
    fr_allocation *mark = fr_mark(run);
    double *coef = fr_doubles(run, o->family.outputs * (1 + n));
    fr_factor f;
    fr_weighted_rows a;
    FR_TRY(fr_factor_init(run, &f, n, 0));
    FR_TRY(fr_weigh_rows(run, data, &o->columns, false, o->penalty.l2, &a));
    FR_TRY(fr_factor_row_gram(run, &a, 0, true, LEAST_PIVOT, &f));
    if (!(f.least_pivot > LEAST_FLOAT32_PIVOT))
        FR_TRY(fr_factor_row_gram(run, &a, 0, false, LEAST_PIVOT, &f));
    FR_TRY(fit_square(o, &f, a.unit, max_iterations, coef));
    FR_TRY(expand(o, &a, &f, coef, x));
    fr_glm_from_user(o, x);
    fr_release(run, mark);
    return FR_OK;
}
