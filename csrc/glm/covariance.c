#include "glm/covariance.h"

/* Passes over X that working sets take for the null model, for a fit, and for each further one. */
static const double NULL_PASSES = 4, FIRST_PASSES = 20, FURTHER_PASSES = 3;
/* The last of those where X is wide: its sets stay small, and alphas share their passes. */
static const double WIDE_PASSES = 0.5;
static const double PASS_OVERHEAD = 3e4; /* cycles */
enum { MOST_COLUMNS = 4096 };            /* beyond which a working set's matrix is far smaller */

bool fr_covariance_pays(const fr_run *run, const fr_problem *problem, int64_t solves) {
    const fr_data *data = problem->data;
    const fr_design *x = data->x;
    const double rows = (double)x->rows, square = (double)x->columns * (double)x->columns;
    if (!problem->family.loss->quadratic || data->offset || data->y_bytes) return false;
    if (x->columns > MOST_COLUMNS || 8 * square * (run->threads + 5) > run->memory_limit / 2)
        return false;
    const bool few_in_use = problem->penalty.l1 > 0 && x->columns > x->rows;
    const double further = few_in_use ? WIDE_PASSES : FURTHER_PASSES;
    double passes = (double)data->targets * (FIRST_PASSES + further * (double)(solves - 1));
    if (!solves) passes = NULL_PASSES;
    return rows * fr_gram_work(x, false) + 20 * square <=
           passes * (rows * fr_products_work(x, 1) + PASS_OVERHEAD);
}

/* Where the system's factor holds each of the sums; see ls_normal_equations. */
static double *row_of(const ls_system *s, int64_t column) {
    return s->factor.r + (1 + column) * s->factor.ld + 1;
}
static double *sums_of(const ls_system *s) { return row_of(s, -1); }
static double cross(const ls_system *s, int64_t column, int64_t target) {
    return row_of(s, column)[s->width - 1 + target];
}

/* Turns sums into means, and sums of products into covariances. */
static void centre(ls_system *s) {
    const int64_t columns = s->width - 1, all = columns + s->targets;
    double *mean = sums_of(s);
    fr_scale(1 / s->weight, mean, mean, all);
    for (int64_t j = 0; j < columns; j++) {
        double *row = row_of(s, j), raw = row[j] / s->weight;
        fr_scale(1 / s->weight, row + j, row + j, all - j);
        fr_axpy(-mean[j], mean + j, row + j, all - j);
        if (!(row[j] > 1e-14 * raw)) row[j] = 0; /* a constant column */
    }
    for (int64_t k = 0; k < s->targets; k++) {
        double variance = pow(s->y_norm[k], 2) / s->weight - pow(mean[columns + k], 2);
        s->y_norm[k] = sqrt(fmax(variance, 0));
    }
}

fr_status fr_new_covariance(fr_run *run, const fr_problem *problem, fr_covariance **out) {
    const fr_data *data = problem->data;
    const int64_t columns = data->x->columns;
    fr_covariance *c = *out = fr_alloc(run, 1, sizeof *c);
    double *mean = fr_doubles(run, columns), *deviation = fr_doubles(run, columns);
    FR_TRY(run->status);
    ls_system *s = &c->system;
    *s = ls_system_of(run, data, problem->intercept, 0);
    FR_TRY(ls_allocate(s));
    FR_TRY(ls_standardise(s, false));
    FR_TRY(ls_checked_normal_equations(s, false));
    centre(s);
    for (int64_t j = 0; j < columns; j++) {
        const double scale = s->standardisation.scale[j], root = sqrt(row_of(s, j)[j]);
        mean[j] = s->standardisation.shift[j] + sums_of(s)[j] / scale;
        deviation[j] = root / scale;
        s->factor.unit[j] = root > 0 ? 1 / root : 0;
    }
    for (int64_t j = 0; j < columns; j++) { /* to columns of unit variance */
        double *row = row_of(s, j);
        for (int64_t i = j; i < columns; i++) row[i] *= s->factor.unit[i];
        fr_scale(s->factor.unit[j], row + j, row + j, columns + s->targets - j);
    }
    c->columns = (fr_columns){.standardisation = s->standardisation,
                              .mean = mean,
                              .deviation = deviation,
                              .radius = deviation,
                              .weight = s->weight,
                              .weight_squares = s->weight * s->weight / (double)data->x->rows};
    return FR_OK;
}

static fr_status evaluate(fr_objective *base, const double *x, double *value, double *gradient) {
    const fr_glm_objective *o = (const fr_glm_objective *)base;
    const ls_system *s = &o->covariance->system;
    const int64_t columns = s->width - 1, k = o->covariance->target;
    const double y_unit = 1 / s->y_standardisation.scale[k], *b = x + 1;
    double *derivatives = gradient + 1;
    for (int64_t j = 0; j < columns; j++) derivatives[j] = -cross(s, j, k) * y_unit;
    const double linear = fr_dot(derivatives, b, columns);
    for (int64_t j = 0, any = fr_linalg()->largest(b, columns) > 0; any && j < columns; j++) {
        const double *row = row_of(s, j) + j;
        derivatives[j] += fr_dot(row, b + j, columns - j);
        if (b[j] != 0) fr_axpy(b[j], row + 1, derivatives + j + 1, columns - j - 1);
    }
    gradient[0] = x[0] - o->null_model[0];
    const double squares = pow(s->y_norm[k] * y_unit, 2) + linear + fr_dot(derivatives, b, columns);
    *value = (fmax(squares, 0) + gradient[0] * gradient[0]) / 2 + 0 * squares; /* keeps a NaN */
    return FR_OK;
}

static fr_status hessian(fr_objective *base, const double *x, int64_t stride, bool in_float32,
                         fr_factor *h) {
    (void)x, (void)stride, (void)in_float32;
    const ls_system *s = &((const fr_glm_objective *)base)->covariance->system;
    fr_zero(h->r, h->size);
    h->r[0] = 1;
    for (int64_t j = 1; j < h->size; j++)
        fr_copy(row_of(s, j - 1) + j - 1, h->r + j * h->ld + j, h->size - j);
    return FR_OK;
}

fr_status fr_covariance_objective(const fr_covariance *c, const fr_problem *problem,
                                  fr_glm_objective *o) {
    const ls_system *s = &c->system;
    const int64_t k = c->target;
    const double y_unit = 1 / s->y_standardisation.scale[k];
    double mean = s->y_standardisation.shift[k] + sums_of(s)[s->width - 1 + k] * y_unit;
    const double mean_square = mean * mean + pow(s->y_norm[k] * y_unit, 2);
    const fr_loss_traits traits = problem->family.loss->start(problem->family, &mean, mean_square);
    FR_TRY(fr_glm_init_from(s->run, problem, &c->columns, traits, o));
    o->covariance = c, o->null_model[0] = mean;
    o->base = (fr_objective){s->run, s->width, evaluate, hessian,
                             .evaluate_work = (double)s->width * (double)s->width};
    return FR_OK;
}
