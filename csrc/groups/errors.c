#include "groups/errors.h"
#include "design/columns.h"
#include "design/copy.h"
#include "keys/sort.h"
#include "lstsq/least_squares.h"
#include "runtime/parallel.h"

#include <math.h>

/* In cycles: what every group costs, and a group that is worth all the threads. */
static const double GROUP_WORK = 1e4, LARGE_WORK = 8e6;
enum { BATCH_GROUPS = 8 }; /* in a task, which then stays under a few times LARGE_WORK */
enum { FEW_COLUMNS = 32 }; /* up to which dense kernels are quicker on a small sparse group */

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

/* A group's factor F of (A'WA)^-1 = F F', in rows of `ld`. Column 0 is for the intercept, and the
 * others hold R^-1 under the row -mean' R^-1. So t = a F is a row's whitened form. */
typedef struct {
    double *entries;
    int64_t size, ld;
} inverse_factor;

static fr_status invert(fr_run *run, const fr_gram_factor *gram, int64_t size,
                        inverse_factor *out) {
    const int64_t ld = fr_output_stride(size);
    const fr_factor f = {.size = size, .ld = size, .r = gram->factor};
    double *column = fr_doubles(run, size);
    *out = (inverse_factor){fr_doubles(run, (1 + fr_padded(size - 1)) * ld), size, ld};
    FR_TRY(run->status);
    for (int64_t k = 0; k < size; k++) {
        if (fr_dropped(&f, k)) continue;
        fr_null_vector(&f, k, column); /* which is column k of the inverse, times the pivot */
        column[0] -= fr_dot(gram->centre, column + 1, k);
        for (int64_t j = 0; j <= k; j++) out->entries[j * ld + k] = column[j] / f.r[k * size + k];
    }
    return FR_OK;
}

typedef struct {
    const fr_group_errors *errors;
    inverse_factor factor;
    double *at_shift;      /* t of the row from which the pass measures x */
    const double *repeats; /* of the group's rows */
} sandwich;

/* The sum is the robust variances, the undefined variances, and the trace. */
static void add_sandwich(void *context, fr_block *block, double *sum) {
    const sandwich *s = context;
    const inverse_factor f = s->factor;
    const int64_t ld = block->ld, rows = block->rows;
    double *restrict lengths = block->arrays, *restrict meat = lengths + ld;
    double *t = meat + ld, *moves = t + f.size * ld;
    block->x->ops->linear_predictor(block, f.entries + f.ld, s->at_shift, f.size, t);
    fr_zero(moves, f.size * ld);
    fr_multiply(1, f.entries, f.ld, 1, t, ld, moves, ld, f.size, ld, f.size);
    fr_zero(lengths, ld);
    for (const double *part = t; part < t + f.size * ld; part += ld) {
        for (int64_t i = 0; i < ld; i++) lengths[i] += part[i] * part[i];
    }
    const double *y = (const double *)block->data->y + block->start;
    for (int64_t i = 0, row = block->start; i < rows; i++, row++) {
        const double weight = block->data->weights ? block->data->weights[row] : 1;
        if (!(weight > 0)) { /* such a row may hold anything */
            for (int64_t j = 0; j < f.size; j++) moves[j * ld + i] = 0;
            meat[i] = 0;
            continue;
        }
        const double each = s->repeats ? weight / s->repeats[row] : weight;
        const double leverage = each * lengths[i];
        meat[i] = (weight * y[i]) * (each * y[i]);
        if (s->errors->power && leverage > s->errors->full_leverage) {
            for (int64_t j = 0; j < f.size; j++)
                sum[f.size + j] += moves[j * ld + i] * moves[j * ld + i] / lengths[i];
        } else {
            for (int k = 0; k < s->errors->power; k++) meat[i] /= 1 - leverage;
        }
        sum[2 * f.size] += meat[i] * lengths[i];
    }
    for (int64_t j = 0; j < f.size; j++, moves += ld) {
        for (int64_t i = 0; i < rows; i++) moves[i] *= moves[i];
        sum[j] += fr_dot(moves, meat, rows);
    }
}

static fr_status sum_sandwich(fr_run *run, const fr_data *data, sandwich s, double *sum) {
    const inverse_factor f = s.factor;
    fr_columns columns;
    s.at_shift = fr_doubles(run, f.size);
    FR_TRY(fr_measure_columns(run, data, s.errors->intercept, &columns));
    s.at_shift[0] = f.entries[0];
    for (int64_t j = 0; s.errors->intercept && j < f.size - 1; j++) {
        const double rest = columns.standardisation.shift[j] - columns.mean[j];
        fr_axpy(rest, f.entries + (1 + j) * f.ld, s.at_shift, f.size);
    }
    const fr_pass pass = {.data = data,
                          .standardisation = &columns.standardisation,
                          .outputs = f.size,
                          .arrays = 2 + 2 * f.size,
                          .row_work = fr_products_work(data->x, f.size) +
                                      fr_dense_gram_work((double)f.size, false),
                          .size = 2 * f.size + 1,
                          .context = &s,
                          .visit = add_sandwich};
    return fr_run_pass(run, &pass, sum);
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
    if (kept && x.columns <= FEW_COLUMNS) FR_TRY(fr_expand_rows(run, &x));
    const double *weights = gathered(run, all->weights, index, rows);
    const double *y = gathered(run, all->y, index, rows);
    const double *repeats = gathered(run, errors->repeats, index, rows);
    const int64_t size = 1 + x.columns;
    double *sums = fr_doubles(run, 2 * size + 1);
    fr_gram_factor gram = {fr_doubles(run, size), true, fr_doubles(run, size * size),
                           fr_doubles(run, size), 0};
    FR_TRY(run->status);
    if (!rows || (weights && !(fr_linalg()->largest(weights, rows) > 0))) return FR_OK;

    fr_data data = fr_weighted_data(&x, weights);
    data.y = y, data.targets = 1;
    inverse_factor inverse;
    FR_TRY(fr_factor_gram(run, &data, errors->intercept, errors->factor_error, &gram));
    FR_TRY(invert(run, &gram, size, &inverse));
    if (errors->robust) {
        FR_TRY(sum_sandwich(run, &data, (sandwich){errors, inverse, NULL, repeats}, sums));
        errors->traces[g] = sums[2 * size];
    }
    errors->decrements[g] = fr_dot(gram.projection, gram.projection, size);
    for (int64_t k = 0; k < size; k++) {
        const int64_t at = g * (1 + all->x->columns) + (k && kept ? 1 + kept[k - 1] : k);
        const double *row = inverse.entries + k * inverse.ld;
        errors->variances[at] = fr_dot(row, row, size);
        if (errors->robust) errors->robust[at] = sums[k], errors->undefined[at] = sums[size + k];
    }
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
