/* Least squares with more columns than rows. With A as in row_gram.h, the minimum-norm solution is
 * A'v, where (A A' + alpha) v = the centred y times the roots of the weights. */
#include "linalg/projection.h"
#include "lstsq/ls_system.h"
#include "lstsq/row_gram.h"

#include <math.h>

/* A'v loses digits that no refinement of v can restore; past this, other methods do better. */
static const double WORST_CONDITION = 1e7;
/* Up to this, refinement from a float32 factor gains three digits a pass. */
static const double WORST_FLOAT32_CONDITION = 1e4;
/* Up to this, a float64 factor needs no refinement to reach ACCURACY. */
static const double MILD_CONDITION = 100, ACCURACY = 1e-13;
/* With so many rows, and more for each further target, float32 saves more than refining costs. */
enum { FLOAT32_ROWS = 256, ROWS_PER_TARGET = 32, MOST_PASSES = 8 };

typedef struct {
    fr_run *run;
    int64_t size, targets;
    int64_t most_rank; /* that A can have */
    double alpha;
    fr_columns x, y;
    fr_weighted_rows a;
    double *right, *v; /* [target][row], times the scales of y */
    fr_factor factor;
    double condition;
} dual_system;

static fr_status set_up(const ls_system *s, dual_system *d) {
    const int64_t n = s->data->x->rows, targets = s->targets;
    const double *y = s->data->y;
    *d = (dual_system){s->run, n, targets, -s->intercept, .alpha = s->alpha};
    FR_TRY(fr_measure_columns(s->run, s->data, s->intercept, &d->x));
    FR_TRY(fr_measure_targets(s->run, s->data, s->intercept, &d->y));
    FR_TRY(fr_weigh_rows(s->run, s->data, &d->x, true, s->alpha, &d->a));
    d->right = fr_doubles(s->run, targets * n), d->v = fr_doubles(s->run, targets * n);
    FR_TRY(fr_factor_init(s->run, &d->factor, n, 0));
    const fr_standardisation *of_y = &d->y.standardisation;
    for (int64_t i = 0; i < n; i++) {
        d->most_rank += d->a.root[i] > 0;
        for (int64_t k = 0; k < targets; k++)
            d->right[k * n + i] =
                (y[i * targets + k] - of_y->shift[k]) * d->a.root[i] * of_y->scale[k];
    }
    return FR_OK;
}

/* Drops the rows that would take the condition number far past `worst`. */
static fr_status factor(dual_system *d, bool in_float32, double worst) {
    FR_TRY(fr_factor_row_gram(d->run, &d->a, d->alpha, in_float32, 0.01 / worst, &d->factor));
    d->condition = fr_inverse_norm(&d->factor, 0, d->v);
    return FR_OK;
}

static void solve(const dual_system *d) {
    fr_copy(d->right, d->v, d->targets * d->size);
    for (int64_t k = 0; k < d->targets; k++) fr_factor_solve(&d->factor, d->v + k * d->size);
}

/* One step of refinement: v += F^-1 (y - (A A' + alpha) v). Sets `change` to the largest relative
 * length of a correction. */
static fr_status refine(const dual_system *d, double *change) {
    const int64_t n = d->size;
    const double *y = d->right, alpha = d->alpha * d->a.unit * d->a.unit;
    fr_allocation *mark = fr_mark(d->run);
    double *v = d->v, *step = fr_doubles(d->run, d->targets * n);
    FR_TRY(fr_row_gram_product(d->run, &d->a, v, d->targets, step));
    *change = 0;
    for (int64_t k = 0; k < d->targets; k++, y += n, v += n, step += n) {
        for (int64_t i = 0; i < n; i++) step[i] = y[i] - step[i] - alpha * v[i];
        fr_factor_solve(&d->factor, step);
        fr_axpy(1, step, v, n);
        const double length = fr_dot(v, v, n);
        if (length > 0) *change = fmax(*change, sqrt(fr_dot(step, step, n) / length));
    }
    fr_release(d->run, mark);
    return FR_OK;
}

/* Estimates the condition number from the columns' variances. The largest eigenvalue of A A' is
 * about rows times the largest variance. The least is held up by the penalty, and by the columns
 * that are each under 1 / rows of their total, since those are spread over all directions. */
static bool suits_float32(const dual_system *d) {
    const fr_columns *x = &d->x;
    if (d->alpha == 0 || d->size < FLOAT32_ROWS + ROWS_PER_TARGET * (d->targets - 1) ||
        2 * x->x->columns < 3 * d->size)
        return false;
    const double rows = (double)d->size, unit = d->a.unit;
    double bulk = INFINITY, largest = 0;
    for (int round = 0; round < 4; round++) {
        const double most = bulk / rows;
        bulk = 0;
        for (int64_t j = 0; j < x->x->columns; j++) {
            const double offset = x->mean[j] - x->standardisation.shift[j];
            const double square = pow(x->deviation[j] * unit, 2) + pow(offset * unit, 2);
            bulk += square <= most ? square : 0;
            largest = square > largest ? square : largest;
        }
    }
    const double least = bulk + d->alpha * unit * unit * rows / x->weight;
    return rows * largest <= WORST_FLOAT32_CONDITION * least;
}

static fr_status solve_in_float32(dual_system *d, bool *solved) {
    double before = 1, change;
    FR_TRY(factor(d, true, WORST_FLOAT32_CONDITION));
    if (d->factor.rank < d->size || d->condition > WORST_FLOAT32_CONDITION) return FR_OK;
    solve(d);
    for (int pass = 0; pass < MOST_PASSES && !*solved; pass++, before = change) {
        FR_TRY(refine(d, &change));
        /* The next correction would be smaller by the factor just seen, with a margin. */
        const double contraction = fmax(8 * change / before, LS_FLOAT32_ROUNDING * d->condition);
        *solved = change * fmin(1, contraction) <= ACCURACY;
    }
    return FR_OK;
}

/* Dependent rows, such as repeats, cannot all be fitted: this removes from the right sides what
 * no coefficients can reach. `confirmed` is false if a dropped row only seemed dependent, as it
 * may beside a column of huge values. */
static fr_status project_targets(dual_system *d, bool *confirmed) {
    const double rounding = 1e-11; /* of a null vector, relative to the size of a column */
    const fr_factor *f = &d->factor;
    const int64_t n = f->size, count = n - f->rank, columns = d->x.x->columns;
    double *span = fr_doubles(d->run, count * n), *v = span,
           *images = fr_doubles(d->run, count * columns);
    FR_TRY(d->run->status);
    for (int64_t j = 0; j < n; j++) {
        if (!fr_dropped(f, j)) continue;
        fr_null_vector(f, j, v);
        for (int64_t i = 0; i <= j; i++) v[i] *= f->unit[i];
        fr_scale(1 / fr_linalg()->largest(v, n), v, v, n);
        v += n;
    }
    FR_TRY(fr_combine_rows(d->run, &d->a, span, count, images, columns));
    *confirmed = true;
    for (int64_t j = 0; j < columns; j++) {
        const double allowed = rounding * d->a.unit * (d->x.radius[j] + fabs(d->x.mean[j]));
        for (int64_t k = 0; k < count; k++) *confirmed &= fabs(images[k * columns + j]) <= allowed;
    }
    return *confirmed ? fr_project_out(d->run, span, count, d->right, d->targets, n, 0) : FR_OK;
}

static fr_status solve_in_float64(dual_system *d, bool *solved) {
    double change;
    FR_TRY(factor(d, false, WORST_CONDITION));
    const int64_t rank = d->factor.rank;
    *solved =
        d->condition <= WORST_CONDITION && (d->alpha > 0 ? rank == d->size : rank <= d->most_rank);
    if (*solved && rank < d->most_rank) FR_TRY(project_targets(d, solved));
    if (!*solved) return FR_OK;
    solve(d);
    return d->condition > MILD_CONDITION ? refine(d, &change) : FR_OK;
}

fr_status ls_solve_wide(const ls_system *s, double *coef, fr_ls_result *result) {
    const int64_t columns = s->width - 1;
    dual_system d;
    bool solved = false;
    FR_TRY(set_up(s, &d));
    if (suits_float32(&d)) FR_TRY(solve_in_float32(&d, &solved));
    if (!solved) FR_TRY(solve_in_float64(&d, &solved));
    if (!solved) return FR_OK;

    FR_TRY(fr_combine_rows(s->run, &d.a, d.v, s->targets, coef + 1, s->width));
    for (int64_t k = 0; k < s->targets; k++, coef += s->width) {
        fr_scale(d.a.unit / d.y.standardisation.scale[k], coef + 1, coef + 1, columns);
        coef[0] =
            d.y.standardisation.shift[k] - fr_dot(coef + 1, d.x.standardisation.shift, columns);
    }
    const fr_factor *f = &d.factor;
    const double unit = d.a.unit * sqrt(s->data->weight_unit);
    for (int64_t i = 0; i < d.size; i++) {
        for (int64_t j = i; j < d.size; j++) f->r[i * f->ld + j] /= f->unit[j] * unit;
    }
    result->solved = true, result->rank = fr_min(d.most_rank, f->rank);
    result->cholesky = f->r, result->cholesky_size = d.size, result->cholesky_ld = f->ld;
    return FR_OK;
}
