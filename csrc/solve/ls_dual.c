/* Least squares with more columns than rows. With A the centred rows times the roots of their
 * weights, coef = A'a where (A A' + alpha) a = the centred, weighted y: the shortest solution.
 * A' is a computed design, so its Gram matrix and products come from the usual passes. */
#include "design/formats.h"
#include "linalg/projection.h"
#include "solve/ls_system.h"
#include "solve/predict.h"

#include <math.h>

/* A'a loses digits that no refinement of a can restore; past this, others do better. */
static const double WORST_CONDITION = 1e7;

typedef struct {
    const fr_design *x;
    const double *mean, *root;
    double unit; /* brings the largest column near 1 */
} transpose;

/* Columns of X as rows of `out`, from `rows` rows of X at once, so that whole lines are written. */
FR_INLINE int64_t fill_from(bool single, int rows, const transpose *t, int64_t i, int64_t start,
                            int64_t count, double *restrict out, int64_t ld) {
    const fr_design x = *t->x;
    for (; i + rows <= x.rows; i += rows) {
        int64_t first[FR_PAD];
        double factor[FR_PAD];
        for (int k = 0; k < rows; k++) {
            first[k] = fr_stored_row(&x, i + k) * x.row_stride;
            factor[k] = t->root[i + k] * t->unit;
        }
        for (int64_t j = 0; j < count; j++) {
            const int64_t column = fr_column_start(&x, start + j);
            const double mean = t->mean[start + j];
            FR_UNROLL for (int k = 0; k < rows; k++) {
                double value = fr_value_at(x.values, first[k] + column, single);
                out[j * ld + i + k] = (value - mean) * factor[k];
            }
        }
    }
    return i;
}

static void fill(const void *source, int64_t start, int64_t count, double *out, int64_t ld) {
    const transpose *t = source;
    int64_t done = t->x->single ? fill_from(true, FR_PAD, t, 0, start, count, out, ld)
                                : fill_from(false, FR_PAD, t, 0, start, count, out, ld);
    fill_from(t->x->single, 1, t, done, start, count, out, ld);
}

static void visit_gram(void *context, fr_block *block, double *sum) {
    (void)context;
    block->x->ops->gram(
        block, &(fr_gram){.count = 1, .weights = block->weighted ? block->weight : NULL}, sum);
}

/* f = A A' + alpha, equilibrated and factored. */
static fr_status factor_rows(const ls_system *s, const fr_design *a, double alpha,
                             const double *root, fr_factor *f) {
    const int64_t n = a->columns, ld = fr_gram_ld(n, 0);
    fr_frame frame;
    fr_data data = fr_weighted_data(a, NULL);
    FR_TRY(fr_factor_init(s->run, f, n, 0));
    fr_allocation *mark = fr_mark(s->run);
    fr_pass pass = {.data = &data,
                    .frame = &frame,
                    .use = FR_USE_GRAM,
                    .scores = 1,
                    .row_work = fr_gram_work(a, false),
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
    return fr_cholesky(s->run, f, 1 / WORST_CONDITION / 100);
}

/* out = A'a, for `count` vectors a, with the results `ld` apart. */
static fr_status expand(const ls_system *s, const fr_design *a, const double *amounts,
                        int64_t count, double *out, int64_t ld) {
    fr_allocation *mark = fr_mark(s->run);
    double *zeros = fr_doubles(s->run, count), *by_column = fr_doubles(s->run, a->rows * count);
    FR_TRY(s->run->status);
    FR_TRY(fr_predict(s->run, a, amounts, zeros, count, NULL, FR_SCORES, by_column));
    for (int64_t k = 0; k < count; k++) {
        for (int64_t j = 0; j < a->rows; j++) out[k * ld + j] = by_column[j * count + k];
    }
    fr_release(s->run, mark);
    return FR_OK;
}

typedef struct {
    const double *amounts; /* [row of X][stride] */
    const double *zeros;
    int64_t targets;
} product_job;

static void visit_product(void *context, fr_block *block, double *sum) {
    const product_job *job = context;
    double *z = block->arrays;
    block->x->ops->scores(block, job->amounts, job->zeros, job->targets, z);
    for (int64_t k = 0; k < job->targets; k++)
        fr_zero(z + k * block->ld + block->rows, block->ld - block->rows);
    block->x->ops->transposed(block, z, job->targets, sum);
}

/* One step of refinement: amounts += F^-1 (y - (A A' + alpha) amounts). Overwrites y. */
static fr_status refine(const ls_system *s, const fr_design *a, double alpha, const fr_factor *f,
                        double *y, double *amounts) {
    const int64_t n = a->columns, targets = s->targets, stride = fr_score_stride(targets);
    fr_frame frame;
    fr_data data = fr_weighted_data(a, NULL);
    double *by_row = fr_doubles(s->run, fr_padded(n) * stride);
    double *sum = fr_doubles(s->run, fr_padded(n) * stride);
    product_job job = {by_row, fr_doubles(s->run, targets), targets};
    FR_TRY(fr_identity_frame(s->run, n, &frame));
    for (int64_t at = 0; at < targets * n; at++) by_row[at % n * stride + at / n] = amounts[at];
    fr_pass pass = {.data = &data,
                    .frame = &frame,
                    .scores = targets,
                    .arrays = targets,
                    .row_work = 2 * fr_products_work(a, targets),
                    .size = fr_padded(n) * stride,
                    .context = &job,
                    .visit = visit_product};
    FR_TRY(fr_run_pass(s->run, &pass, sum));
    for (int64_t at = 0; at < targets * n; at++)
        y[at] -= sum[at % n * stride + at / n] + alpha * amounts[at];
    for (int64_t k = 0; k < targets; k++) fr_factor_solve(f, y + k * n);
    fr_axpy(1, y, amounts, targets * n);
    return FR_OK;
}

/* Dependent rows, such as repeats, cannot all be fitted: this removes from the right sides what
 * no coefficients can reach. `confirmed` is false if a dropped row only seemed dependent, as it
 * may beside a column of huge values. */
static fr_status project_targets(const ls_system *s, const fr_design *a, const transpose *t,
                                 const fr_columns *x, double *right, bool *confirmed) {
    const fr_factor *f = &s->factor;
    const int64_t n = f->size, count = n - f->rank;
    double *span = fr_doubles(s->run, count * n), *v = span;
    double *images = fr_doubles(s->run, count * a->rows);
    FR_TRY(s->run->status);
    for (int64_t j = 0; j < n; j++) {
        if (!fr_dropped(f, j)) continue;
        fr_null_vector(f, j, v);
        for (int64_t i = 0; i <= j; i++) v[i] *= f->unit[i];
        fr_scale(1 / fr_linalg()->largest(v, n), v, v, n);
        v += n;
    }
    FR_TRY(expand(s, a, span, count, images, a->rows));
    *confirmed = true;
    for (int64_t at = 0; at < count * a->rows; at++) {
        int64_t j = at % a->rows;
        *confirmed &= fabs(images[at]) <= 1e-11 * t->unit * (x->reach[j] + fabs(x->mean[j]));
    }
    return *confirmed ? fr_shorten(s->run, span, count, right, s->targets, n, 0) : FR_OK;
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

    transpose t = {data->x, x.frame.shift, root, unit};
    fr_design a = fr_computed_design(fill, &t, columns, n);
    const double alpha = s->alpha * unit * unit;
    fr_factor *f = &s->factor;
    FR_TRY(factor_rows(s, &a, alpha, root, f));
    double condition = fr_inverse_norm(f, 0, amounts);
    if ((s->alpha > 0 ? f->rank < n : f->rank > rank) || condition > WORST_CONDITION) return FR_OK;

    for (int64_t k = 0; k < targets; k++) {
        for (int64_t i = 0; i < n; i++) {
            double centred = ((const double *)data->y)[i * targets + k] - y.frame.shift[k];
            right[k * n + i] = centred * root[i] * y.frame.scale[k];
        }
    }
    bool confirmed = true;
    if (f->rank < rank) FR_TRY(project_targets(s, &a, &t, &x, right, &confirmed));
    if (!confirmed) return FR_OK;
    fr_copy(right, amounts, targets * n);
    for (int64_t k = 0; k < targets; k++) fr_factor_solve(f, amounts + k * n);
    if (condition > 100) FR_TRY(refine(s, &a, alpha, f, right, amounts));
    FR_TRY(expand(s, &a, amounts, targets, coef + 1, s->width));
    for (int64_t k = 0; k < targets; k++, coef += s->width) {
        fr_scale(unit / y.frame.scale[k], coef + 1, coef + 1, columns);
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
