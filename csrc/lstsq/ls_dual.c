/* Least squares with more columns than rows; see dual_system.h. */
#include "linalg/projection.h"
#include "lstsq/dual_system.h"
#include "lstsq/ls_system.h"

#include <math.h>

/* A'v loses digits that no refinement of v can restore; past this, others do better. */
static const double WORST_CONDITION = 1e7;
/* With so many rows, a Gram matrix in float saves more than its refinement costs. */
enum { ROUGH_ROWS = 256, MOST_PASSES = 8 };
static const double WORST_ROUGH_CONDITION = 1e4, ACCURACY = 1e-13;

/* One step of refinement: v += F^-1 (y - (A A' + alpha) v). Sets `change` to the largest relative
 * length of a correction. */
static fr_status refine(const fr_dual *d, double *v, double *change) {
    const int64_t n = d->size;
    const double *y = d->right;
    fr_allocation *mark = fr_mark(d->run);
    double *step = fr_doubles(d->run, d->targets * n);
    FR_TRY(fr_rows_gram_product(d->run, &d->a, v, d->targets, step));
    *change = 0;
    for (int64_t k = 0; k < d->targets; k++, y += n, v += n, step += n) {
        for (int64_t i = 0; i < n; i++) step[i] = y[i] - step[i] - d->alpha * v[i];
        fr_factor_solve(&d->factor, step);
        fr_axpy(1, step, v, n);
        const double length = fr_dot(v, v, n);
        if (length > 0) *change = fmax(*change, sqrt(fr_dot(step, step, n) / length));
    }
    fr_release(d->run, mark);
    return FR_OK;
}

/* Not where a few columns of large values would leave A A' too ill conditioned. Those that are
 * each below 1 / rows of the whole are spread over all directions, and hold up the least. */
static bool suits_float(const fr_dual *d, double alpha) {
    const fr_columns *x = &d->x;
    if (alpha == 0 || d->size < ROUGH_ROWS + 32 * (d->targets - 1) ||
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
    return rows * largest <=
           WORST_ROUGH_CONDITION * (bulk + alpha * unit * unit * rows / x->weight);
}

static fr_status solve_roughly(fr_dual *d, double alpha, double *v, bool *solved) {
    double condition, before = 1, change;
    FR_TRY(fr_dual_gram(d, true));
    FR_TRY(fr_dual_factor(d, alpha, WORST_ROUGH_CONDITION, &condition));
    if (d->factor.rank < d->size || condition > WORST_ROUGH_CONDITION) return FR_OK;
    fr_dual_solve(d, v);
    for (int pass = 0; pass < MOST_PASSES && !*solved; pass++, before = change) {
        FR_TRY(refine(d, v, &change));
        *solved = change * fmin(1, fmax(8 * change / before, 1e-7 * condition)) <= ACCURACY;
    }
    return FR_OK;
}

/* Dependent rows, such as repeats, cannot all be fitted: this removes from the right sides what
 * no coefficients can reach. `confirmed` is false if a dropped row only seemed dependent, as it
 * may beside a column of huge values. */
static fr_status project_targets(fr_dual *d, bool *confirmed) {
    const fr_factor *f = &d->factor;
    const int64_t n = f->size, count = n - f->rank, stride = fr_output_stride(count);
    double *span = fr_doubles(d->run, count * n), *v = span, *images;
    FR_TRY(d->run->status);
    for (int64_t j = 0; j < n; j++) {
        if (!fr_dropped(f, j)) continue;
        fr_null_vector(f, j, v);
        for (int64_t i = 0; i <= j; i++) v[i] *= f->unit[i];
        fr_scale(1 / fr_linalg()->largest(v, n), v, v, n);
        v += n;
    }
    FR_TRY(fr_combine_rows(d->run, &d->a, span, count, &images));
    *confirmed = true;
    for (int64_t j = 0; j < d->x.x->columns; j++) {
        const double allowed = 1e-11 * d->a.unit * (d->x.reach[j] + fabs(d->x.mean[j]));
        for (int64_t k = 0; k < count; k++) *confirmed &= fabs(images[j * stride + k]) <= allowed;
    }
    return *confirmed ? fr_shorten(d->run, span, count, d->right, d->targets, n, 0) : FR_OK;
}

static fr_status solve_precisely(fr_dual *d, double alpha, double *v, bool *solved) {
    double condition, change;
    FR_TRY(fr_dual_gram(d, false));
    FR_TRY(fr_dual_factor(d, alpha, WORST_CONDITION, &condition));
    const int64_t rank = d->factor.rank;
    *solved = (alpha > 0 ? rank == d->size : rank <= d->most_rank) && condition <= WORST_CONDITION;
    if (*solved && rank < d->most_rank) FR_TRY(project_targets(d, solved));
    if (!*solved) return FR_OK;
    fr_dual_solve(d, v);
    return condition > 100 ? refine(d, v, &change) : FR_OK;
}

fr_status ls_solve_dual(const ls_system *s, double *coef, fr_ls_result *result) {
    fr_dual d;
    bool solved = false;
    double *v = fr_doubles(s->run, s->targets * s->data->x->rows);
    FR_TRY(fr_dual_init(s->run, s->data, s->intercept, s->alpha, &d));
    if (suits_float(&d, s->alpha)) FR_TRY(solve_roughly(&d, s->alpha, v, &solved));
    if (!solved) FR_TRY(solve_precisely(&d, s->alpha, v, &solved));
    if (!solved) return FR_OK;
    FR_TRY(fr_dual_coefficients(&d, v, d.targets, coef));
    const fr_factor *f = &d.factor;
    const double unit = d.a.unit * sqrt(s->data->weight_unit);
    for (int64_t i = 0; i < d.size; i++) {
        for (int64_t j = i; j < d.size; j++) f->r[i * f->ld + j] /= f->unit[j] * unit;
    }
    result->solved = true, result->rank = fr_min(d.most_rank, f->rank);
    result->root = f->r, result->root_size = d.size, result->root_ld = f->ld;
    return FR_OK;
}
