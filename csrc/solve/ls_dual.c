/* Least squares with more columns than rows. With A the centred rows times the roots of their
 * weights, coef = A'v where (A A' + alpha) v = the centred, weighted y: the shortest solution. */
#include "linalg/projection.h"
#include "solve/ls_system.h"
#include "solve/weighted_rows.h"

#include <math.h>

/* A'v loses digits that no refinement of v can restore; past this, others do better. */
static const double WORST_CONDITION = 1e7;
/* With so many rows, a Gram matrix in float saves more than its refinement costs. */
enum { ROUGH_ROWS = 256, MOST_PASSES = 8 };
static const double WORST_ROUGH_CONDITION = 1e4, ACCURACY = 1e-13;

/* Alpha, in the unit of A. */
static double penalty(const ls_system *s, const fr_weighted_rows *a) {
    return s->alpha * a->unit * a->unit;
}

static void visit_gram(void *context, fr_block *block, double *sum) {
    const double *weights = block->weighted ? block->weight : NULL;
    block->x->ops->gram(block,
                        &(fr_gram){.count = 1, .weights = weights, .rough = *(bool *)context}, sum);
}

/* The factor is of A A' + alpha, equilibrated. For `rough` see fr_gram. */
static fr_status factor_rows(ls_system *s, const fr_weighted_rows *a, bool rough) {
    const int64_t n = s->data->x->rows, ld = fr_gram_ld(n, 0);
    const fr_design transposed = fr_rows_as_columns(a);
    const double alpha = penalty(s, a), *root = a->root;
    fr_factor *f = &s->factor;
    fr_frame frame;
    fr_data data = fr_weighted_data(&transposed, NULL);

    fr_allocation *mark = fr_mark(s->run);
    fr_pass pass = {.data = &data,
                    .frame = &frame,
                    .use = FR_USE_GRAM,
                    .scores = 1,
                    .row_work = fr_gram_work(&transposed, rough),
                    .context = &rough,
                    .size = fr_gram_size(n, 0),
                    .visit = visit_gram};
    double *gram = fr_alloc_unset(s->run, pass.size, sizeof(double)), trace = 0;
    FR_TRY(fr_identity_frame(s->run, n, &frame));
    FR_TRY(fr_run_pass(s->run, &pass, gram));
    for (int64_t i = 0; i < n; i++) trace += gram[i * ld + i];
    /* Centring makes the roots a null vector. A penalty would leave it barely definite instead;
     * no right side has a part along it, so it may be raised at will. */
    double lift = s->intercept && alpha > 0 ? trace / (double)n / s->weight : 0;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t j = i; j < n; j++)
            f->r[i * f->ld + j] = gram[i * ld + j] + lift * root[i] * root[j];
        f->r[i * f->ld + i] += alpha;
    }
    fr_release(s->run, mark);
    fr_equilibrate(f);
    return fr_cholesky(s->run, f, 1 / (rough ? WORST_ROUGH_CONDITION : WORST_CONDITION) / 100);
}

/* One step of refinement: amounts += F^-1 (y - (A A' + alpha) amounts). Sets `change` to the
 * largest relative length of a correction. */
static fr_status refine(const ls_system *s, const fr_weighted_rows *a, const double *y,
                        double *amounts, double *change) {
    const fr_factor *f = &s->factor;
    const int64_t n = f->size;
    fr_allocation *mark = fr_mark(s->run);
    double *step = fr_doubles(s->run, s->targets * n);
    FR_TRY(fr_rows_gram_product(s->run, a, amounts, s->targets, step));
    *change = 0;
    for (int64_t k = 0; k < s->targets; k++, y += n, amounts += n, step += n) {
        for (int64_t i = 0; i < n; i++) step[i] = y[i] - step[i] - penalty(s, a) * amounts[i];
        fr_factor_solve(f, step);
        fr_axpy(1, step, amounts, n);
        const double length = fr_dot(amounts, amounts, n);
        if (length > 0) *change = fmax(*change, sqrt(fr_dot(step, step, n) / length));
    }
    fr_release(s->run, mark);
    return FR_OK;
}

static void solve_each(const fr_factor *f, const double *right, int64_t targets, double *amounts) {
    fr_copy(right, amounts, targets * f->size);
    for (int64_t k = 0; k < targets; k++) fr_factor_solve(f, amounts + k * f->size);
}

/* Whether a few columns of large values would leave A A' too ill conditioned for float. Those that
 * are each below 1 / rows of the whole are spread over all directions, and hold up the least. */
static bool has_heavy_columns(const ls_system *s, const fr_weighted_rows *a, const fr_columns *x) {
    const double rows = (double)x->x->rows, unit = a->unit;
    double bulk = INFINITY, largest = 0;
    for (int round = 0; round < 4; round++) {
        const double most = bulk / rows;
        bulk = 0;
        for (int64_t j = 0; j < x->x->columns; j++) {
            const double offset = x->mean[j] - x->frame.shift[j];
            const double square = pow(x->deviation[j] * unit, 2) + pow(offset * unit, 2);
            bulk += square <= most ? square : 0;
            largest = square > largest ? square : largest;
        }
    }
    return rows * largest > WORST_ROUGH_CONDITION * (bulk + penalty(s, a) * rows / x->weight);
}

/* With a penalty, tries the Gram matrix in float. */
static fr_status solve_roughly(ls_system *s, const fr_weighted_rows *a, const double *right,
                               double *amounts, bool *solved) {
    fr_factor *f = &s->factor;
    FR_TRY(factor_rows(s, a, true));
    const double condition = fr_inverse_norm(f, 0, amounts);
    if (f->rank < f->size || condition > WORST_ROUGH_CONDITION) return FR_OK;
    solve_each(f, right, s->targets, amounts);
    double before = 1, change;
    for (int pass = 0; pass < MOST_PASSES && !*solved; pass++, before = change) {
        FR_TRY(refine(s, a, right, amounts, &change));
        *solved = change * fmin(1, fmax(8 * change / before, 1e-7 * condition)) <= ACCURACY;
    }
    return FR_OK;
}

/* Dependent rows, such as repeats, cannot all be fitted: this removes from the right sides what
 * no coefficients can reach. `confirmed` is false if a dropped row only seemed dependent, as it
 * may beside a column of huge values. */
static fr_status project_targets(const ls_system *s, const fr_weighted_rows *a, const fr_columns *x,
                                 double *right, bool *confirmed) {
    const fr_factor *f = &s->factor;
    const int64_t n = f->size, count = n - f->rank;
    double *span = fr_doubles(s->run, count * n), *v = span;

    FR_TRY(s->run->status);
    for (int64_t j = 0; j < n; j++) {
        if (!fr_dropped(f, j)) continue;
        fr_null_vector(f, j, v);
        for (int64_t i = 0; i <= j; i++) v[i] *= f->unit[i];
        fr_scale(1 / fr_linalg()->largest(v, n), v, v, n);
        v += n;
    }
    double *images;
    FR_TRY(fr_combine_rows(s->run, a, span, count, &images));
    *confirmed = true;
    for (int64_t j = 0; j < s->data->x->columns; j++) {
        const double allowed = 1e-11 * a->unit * (x->reach[j] + fabs(x->mean[j]));
        for (int64_t k = 0; k < count; k++)
            *confirmed &= fabs(images[j * fr_score_stride(count) + k]) <= allowed;
    }
    return *confirmed ? fr_shorten(s->run, span, count, right, s->targets, n, 0) : FR_OK;
}

/* `rank` is the most that A can have. May overwrite `right`. */
static fr_status solve_precisely(ls_system *s, const fr_weighted_rows *a, const fr_columns *x,
                                 int64_t rank, double *right, double *amounts, bool *solved) {
    fr_factor *f = &s->factor;
    FR_TRY(factor_rows(s, a, false));
    double condition = fr_inverse_norm(f, 0, amounts), change;
    *solved = (s->alpha > 0 ? f->rank == f->size : f->rank <= rank) && condition <= WORST_CONDITION;
    if (*solved && f->rank < rank) FR_TRY(project_targets(s, a, x, right, solved));
    if (!*solved) return FR_OK;
    solve_each(f, right, s->targets, amounts);
    return condition > 100 ? refine(s, a, right, amounts, &change) : FR_OK;
}

fr_status ls_solve_dual(ls_system *s, double *coef, fr_ls_result *result) {
    const fr_data *data = s->data;
    const int64_t n = data->x->rows, columns = data->x->columns, targets = s->targets;
    fr_columns x, y;

    FR_TRY(fr_measure_columns(s->run, data, s->intercept, &x));
    FR_TRY(fr_measure_targets(s->run, data, s->intercept, &y));
    double *root = fr_doubles(s->run, n), *right = fr_doubles(s->run, targets * n);
    double *amounts = fr_doubles(s->run, targets * n), unit = INFINITY;
    FR_TRY(s->run->status);
    s->weight = x.weight;
    int64_t rank = -s->intercept;
    for (int64_t i = 0; i < n; i++) {
        root[i] = data->weights ? sqrt(data->weights[i] * data->weight_unit) : 1;
        rank += root[i] > 0;
    }
    for (int64_t j = 0; j < columns; j++) {
        if (x.reach[j] > 0 || x.mean[j] != x.frame.shift[j]) unit = fmin(unit, x.frame.scale[j]);
    }
    if (s->alpha > 0) unit = fmin(unit, fr_unit_for(sqrt(s->alpha)));
    if (!isfinite(unit)) unit = 1;

    const fr_weighted_rows a = {data, &x.frame, root, unit};
    fr_factor *f = &s->factor;
    FR_TRY(fr_factor_init(s->run, f, n, 0));

    for (int64_t k = 0; k < targets; k++) {
        for (int64_t i = 0; i < n; i++) {
            double centred = ((const double *)data->y)[i * targets + k] - y.frame.shift[k];
            right[k * n + i] = centred * root[i] * y.frame.scale[k];
        }
    }
    bool solved = false;
    if (penalty(s, &a) > 0 && n >= ROUGH_ROWS + 32 * (targets - 1) && 2 * columns >= 3 * n &&
        !has_heavy_columns(s, &a, &x))
        FR_TRY(solve_roughly(s, &a, right, amounts, &solved));
    if (!solved) FR_TRY(solve_precisely(s, &a, &x, rank, right, amounts, &solved));
    if (!solved) return FR_OK;
    double *slopes;
    FR_TRY(fr_combine_rows(s->run, &a, amounts, targets, &slopes));
    for (int64_t k = 0; k < targets; k++, coef += s->width) {
        const double factor = unit / y.frame.scale[k];
        for (int64_t j = 0; j < columns; j++)
            coef[1 + j] = slopes[j * fr_score_stride(targets) + k] * factor;
        coef[0] = y.frame.shift[k] - fr_dot(coef + 1, x.frame.shift, columns);
    }
    for (int64_t i = 0; i < n; i++) {
        double *row = f->r + i * f->ld;
        for (int64_t j = i; j < n; j++) row[j] /= f->unit[j] * unit * sqrt(data->weight_unit);
    }
    result->solved = true, result->rank = fr_min(rank, f->rank);
    result->root = f->r, result->root_size = n, result->root_ld = f->ld;
    return FR_OK;
}
