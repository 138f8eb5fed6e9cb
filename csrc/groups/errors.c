#include "groups/errors.h"
#include "design/columns.h"
#include "groups/compact.h"
#include "keys/sort.h"
#include "lstsq/least_squares.h"
#include "runtime/parallel.h"

/* In cycles: what every group costs, and a group that is worth all the threads. */
static const double GROUP_WORK = 1e4, LARGE_WORK = 8e6;
enum { BATCH_GROUPS = 8 }; /* in a task, which then stays under a few times LARGE_WORK */

typedef struct {
    const fr_group_errors *errors;
    int64_t *order, *starts; /* see fr_sort_rows */
    double row_work, memory_limit;
} job;

static int64_t size_of(const job *j, int64_t g) { return j->starts[g + 1] - j->starts[g]; }

static bool is_large(const job *j, int64_t g) {
    return (double)size_of(j, g) * j->row_work > LARGE_WORK;
}

static double *gathered(fr_run *run, const double *values, const int64_t *index, int64_t rows) {
    double *out = values ? fr_doubles(run, rows) : NULL;
    for (int64_t i = 0; out && i < rows; i++) out[i] = values[index[i]];
    return out;
}

/* out[0] += |mean' R^-1|^2 and out[1 + j] += |row j of R^-1|^2, a column of R^-1 at a time. */
static fr_status add_variances(fr_run *run, const fr_factor *f, const double *mean, double *out) {
    double *column = fr_doubles(run, f->size);
    FR_TRY(run->status);
    for (int64_t k = 0; k < f->size; k++) {
        if (fr_dropped(f, k)) continue;
        fr_factor leading = *f;
        leading.size = k + 1;
        fr_zero(column, k);
        column[k] = 1;
        fr_solve_upper(&leading, column);
        for (int64_t j = 0; j <= k; j++) out[1 + j] += column[j] * column[j];
        const double along_mean = mean ? fr_dot(mean, column, k + 1) : 0;
        out[0] += along_mean * along_mean;
    }
    return FR_OK;
}

/* The sum of squares that `step`, which has its intercept first, explains. */
static double explained(const fr_factor *f, const double *mean, double weight, const double *step) {
    const double level = mean ? step[0] + fr_dot(mean, step + 1, f->size) : 0;
    double sum = weight * level * level;
    for (int64_t i = 0; i < f->size; i++) {
        const double along = fr_dot(f->r + i * f->ld + i, step + 1 + i, f->size - i);
        sum += along * along;
    }
    return sum;
}

static fr_status solve_group(fr_run *run, const job *j, int64_t g) {
    const fr_group_errors *errors = j->errors;
    const fr_data *all = errors->data;
    const int64_t *index = j->order + j->starts[g], rows = size_of(j, g), *kept = NULL;
    const fr_design in_place = fr_take_rows(all->x, index, rows);
    fr_design x = in_place;
    if (!is_large(j, g))
        FR_TRY(x.ops->sparse ? fr_compact_rows(run, &in_place, &x, &kept)
                             : fr_gather_rows(run, &x));
    const double *weights = gathered(run, all->weights, index, rows);
    const double *y = gathered(run, all->y, index, rows);
    double *step = fr_doubles(run, 1 + x.columns), *variances = fr_doubles(run, 1 + x.columns);
    FR_TRY(run->status);
    if (!rows || (weights && !(fr_linalg()->largest(weights, rows) > 0))) return FR_OK;

    fr_data data = fr_weighted_data(&x, weights);
    fr_columns columns;
    FR_TRY(fr_measure_columns(run, &data, errors->intercept, &columns));
    data.y = y, data.targets = 1, data.measured = &columns;
    const fr_least_squares problem = {.data = &data,
                                      .intercept = errors->intercept,
                                      .method = FR_LS_CHOLESKY,
                                      .cholesky_error = errors->factor_error};
    fr_ls_result found = {0};
    FR_TRY(fr_solve_least_squares(run, &problem, step, &found));

    const fr_factor f = {
        .size = found.cholesky_size, .ld = found.cholesky_ld, .r = (double *)found.cholesky};
    const double weight = columns.weight / data.weight_unit;
    const double *mean = errors->intercept ? columns.mean : NULL;
    FR_TRY(add_variances(run, &f, mean, variances));
    errors->decrements[g] = explained(&f, mean, weight, step);
    double *out = errors->variances + g * (1 + all->x->columns);
    out[0] = errors->intercept ? 1 / weight + variances[0] : 0;
    for (int64_t k = 0; k < x.columns; k++) out[1 + (kept ? kept[k] : k)] = variances[1 + k];
    return FR_OK;
}

/* A group that fails here keeps its zeros, and the caller finds out why. */
static void solve_batch(void *context, int64_t batch, int thread) {
    (void)thread;
    const job *j = context;
    const int64_t end = fr_min(j->errors->count, (batch + 1) * BATCH_GROUPS);
    for (int64_t g = batch * BATCH_GROUPS; g < end; g++) {
        fr_run own = {.threads = 1, .memory_limit = j->memory_limit};
        if (!is_large(j, g)) solve_group(&own, j, g);
        fr_release(&own, NULL);
    }
}

fr_status fr_find_group_errors(fr_run *run, const fr_group_errors *errors) {
    const fr_design *x = errors->data->x;
    job j = {.errors = errors,
             .order = fr_alloc_unset(run, x->rows, sizeof(int64_t)),
             .starts = fr_alloc(run, errors->count + 1, sizeof(int64_t)),
             .row_work = 3 * fr_products_work(x, 1) + fr_gram_work(x, false)};
    FR_TRY(run->status);
    j.memory_limit = (run->memory_limit - run->memory_used) / run->threads;
    FR_TRY(fr_sort_rows(run, errors->codes, x->rows, errors->count, NULL, j.order, j.starts));
    const double work = (double)x->rows * j.row_work + (double)errors->count * GROUP_WORK;
    FR_TRY(fr_parallel_for(run, fr_ceil_div(errors->count, BATCH_GROUPS), work, solve_batch, &j));
    for (int64_t g = 0; g < errors->count; g++) {
        fr_allocation *mark = fr_mark(run);
        if (is_large(&j, g)) FR_TRY(solve_group(run, &j, g));
        fr_release(run, mark);
    }
    return FR_OK;
}
