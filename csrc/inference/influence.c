#include "inference/influence.h"
#include "design/columns.h"
#include "linalg/kernels.h"

#include <string.h>

/* Reads X as near to x - mean as its format allows. `rest` is what must then be added. */
static fr_status centre_on(fr_run *run, const fr_data *data, const double *mean,
                           fr_standardisation *standardisation, double **rest) {
    const int64_t columns = data->x->columns;
    const double *shift = mean;
    if (data->x->ops->sparse) {
        fr_columns measured;
        FR_TRY(fr_measure_columns(run, data, true, &measured));
        shift = measured.standardisation.shift;
    }
    *rest = fr_doubles(run, columns);
    FR_TRY(fr_no_standardisation(run, columns, standardisation));
    for (int64_t j = 0; j < columns; j++) {
        standardisation->shift[j] = shift[j], (*rest)[j] = shift[j] - mean[j];
        standardisation->shifted |= shift[j] != 0;
    }
    return FR_OK;
}

/* a[i] basis, as `rank` linear predictors in the coordinates of `centre_on`. */
typedef struct {
    double *coef, *intercept;
    int64_t rank;
    double *out;
} projection;

static fr_status prepare_projection(fr_run *run, const double *basis, int64_t columns,
                                    const double *rest, projection *p) {
    const int64_t rank = p->rank, stride = fr_output_stride(rank);
    p->coef = fr_doubles(run, fr_padded(columns) * stride), p->intercept = fr_doubles(run, rank);
    FR_TRY(run->status);
    fr_copy(basis, p->intercept, rank);
    for (int64_t j = 0; j < columns; j++) {
        fr_copy(basis + (1 + j) * rank, p->coef + j * stride, rank);
        if (rest[j] != 0) fr_axpy(rest[j], p->coef + j * stride, p->intercept, rank);
    }
    return FR_OK;
}

static void measure_block(void *context, fr_block *block, double *sum) {
    (void)sum;
    const projection *job = context;
    double *restrict out = job->out + block->start;
    block->x->ops->linear_predictor(block, job->coef, job->intercept, job->rank, block->arrays);
    fr_zero(out, block->rows);
    for (int64_t k = 0; k < job->rank; k++) {
        const double *restrict z = block->arrays + k * block->ld;
        for (int64_t i = 0; i < block->rows; i++) out[i] += z[i] * z[i];
    }
}

fr_status fr_squared_lengths(fr_run *run, const fr_data *data, const double *mean,
                             const double *basis, int64_t rank, double *out) {
    fr_standardisation standardisation;
    double *rest;
    projection job = {.rank = rank, .out = out};
    FR_TRY(centre_on(run, data, mean, &standardisation, &rest));
    FR_TRY(prepare_projection(run, basis, data->x->columns, rest, &job));
    fr_pass pass = {.data = data,
                    .standardisation = &standardisation,
                    .outputs = rank,
                    .arrays = rank,
                    .row_work = fr_products_work(data->x, rank) / 2 + (double)rank,
                    .context = &job,
                    .visit = measure_block};
    return fr_run_pass(run, &pass, NULL);
}

static void weighted_projection(const projection *job, fr_block *block) {
    block->x->ops->linear_predictor(block, job->coef, job->intercept, job->rank, block->arrays);
    for (int64_t k = 0; block->weighted && k < job->rank; k++) {
        double *z = block->arrays + k * block->ld;
        for (int64_t i = 0; i < block->ld; i++)
            z[i] = block->weight[i] > 0 ? z[i] * (block->weight[i] / block->data->weight_unit) : 0;
    }
}

/* The sum has a row for each column, and then one for the multipliers alone. */
static void multiply_block(void *context, fr_block *block, double *sum) {
    const projection *job = context;
    double *totals = sum + fr_padded(block->x->columns) * fr_output_stride(job->rank);
    if (job->coef)
        weighted_projection(job, block);
    else
        fr_block_targets(block->data, block, block->arrays);
    block->x->ops->transposed(block, block->arrays, job->rank, sum);
    for (int64_t k = 0; k < job->rank; k++)
        totals[k] += fr_block_sum(block, block->arrays + k * block->ld);
}

/* The multipliers are the weighted a[i] basis or, without a basis, the targets. */
static fr_status sum_multiples(fr_run *run, const fr_data *data, const double *mean,
                               const double *basis, int64_t count, double *out) {
    const int64_t columns = data->x->columns;
    const int64_t stride = fr_output_stride(count), products = fr_padded(columns) * stride;
    fr_standardisation standardisation;
    double *rest, *sum = fr_doubles(run, products + fr_padded(count));
    projection job = {.rank = count};
    FR_TRY(run->status);
    FR_TRY(centre_on(run, data, mean, &standardisation, &rest));
    if (basis) FR_TRY(prepare_projection(run, basis, columns, rest, &job));
    fr_pass pass = {.data = data,
                    .standardisation = &standardisation,
                    .outputs = count,
                    .arrays = count,
                    .row_work = fr_products_work(data->x, count) / (basis ? 1 : 2) + (double)count,
                    .size = products + fr_padded(count),
                    .context = &job,
                    .visit = multiply_block};
    FR_TRY(fr_run_pass(run, &pass, sum));
    for (int64_t k = 0; k < count; k++, out += 1 + columns) {
        out[0] = sum[products + k];
        for (int64_t j = 0; j < columns; j++) out[1 + j] = sum[j * stride + k] + rest[j] * out[0];
    }
    return FR_OK;
}

fr_status fr_column_sums(fr_run *run, const fr_data *data, const double *mean, double *out) {
    return sum_multiples(run, data, mean, NULL, data->targets, out);
}

fr_status fr_gram_products(fr_run *run, const fr_data *data, const double *mean,
                           const double *basis, int64_t rank, double *out) {
    return sum_multiples(run, data, mean, basis, rank, out);
}

typedef struct {
    const int32_t *codes;
    const double *rest;
    double *out;
} clusters;

static void add_block(void *context, fr_block *block, double *sum) {
    (void)sum;
    const clusters *job = context;
    const int64_t columns = block->x->columns, ld = fr_padded(columns);
    double *y = block->arrays, *rows = y + block->ld;
    fr_block_targets(block->data, block, y);
    block->x->ops->rows(block, y, rows, ld);
    for (int64_t i = 0; i < block->rows; i++) {
        if (y[i] == 0) continue;
        double *restrict own = job->out + job->codes[block->start + i] * (1 + columns);
        own[0] += y[i];
        for (int64_t j = 0; j < columns; j++) own[1 + j] += rows[i * ld + j] + y[i] * job->rest[j];
    }
}

fr_status fr_cluster_sums(fr_run *run, const fr_data *data, const double *mean,
                          const int32_t *codes, double *out) {
    fr_standardisation standardisation;
    double *rest;
    FR_TRY(centre_on(run, data, mean, &standardisation, &rest));
    fr_pass pass = {.data = data,
                    .standardisation = &standardisation,
                    .use = FR_USE_ROWS,
                    .outputs = 1,
                    .arrays = 1 + fr_padded(data->x->columns),
                    .row_work = 10 + 2 * (double)data->x->columns,
                    .context = &(clusters){codes, rest, out},
                    .visit = add_block};
    /* Any block may add to any cluster, and a copy of the sums for each thread could outgrow X. */
    pass.in_order = true;
    return fr_run_pass(run, &pass, NULL);
}

typedef struct {
    projection whitening;
    int64_t outputs, size, ld; /* g has `size` entries, and rows of them lie `ld` apart */
    int64_t window, next;      /* `next` is the oldest of the `recent` gradients */
    double *recent, *running;  /* [window][ld], and their sum */
} meat_job;

/* Adds the outer products of `count` rows to the upper triangle. */
static void add_outer_products(const meat_job *job, const double *rows, int64_t count,
                               double *sum) {
    enum { STRIP = 6 * FR_PAD }; /* rows of the triangle at a time */
    const int64_t ld = job->ld;
    for (int64_t j = 0; j < job->size; j += STRIP)
        fr_multiply(1, rows + j, 1, ld, rows + j, ld, sum + j * (ld + 1), ld,
                    fr_min(STRIP, job->size - j), job->size - j, count);
}

/* Moves the window on by the gradient g, and writes its sum to `out`, which may be g. */
static void slide(meat_job *job, const double *g, double *out) {
    double *restrict oldest = job->recent + job->next * job->ld, *restrict running = job->running;
    for (int64_t j = 0; j < job->ld; j++) running[j] += g[j] - oldest[j], oldest[j] = g[j];
    for (int64_t j = 0; j < job->ld; j++) out[j] = running[j];
    job->next = job->next + 1 < job->window ? job->next + 1 : 0;
}

static void add_gradients(void *context, fr_block *block, double *sum) {
    meat_job *job = context;
    const projection p = job->whitening;
    const int64_t ld = block->ld, extras = block->data->targets - job->outputs;
    double *rows = block->arrays, *t = rows + job->ld * ld, *g = t + p.rank * ld;
    double *y = g + job->outputs * p.rank * ld; /* the extras are then moved to its start */
    if (p.rank) block->x->ops->linear_predictor(block, p.coef, p.intercept, p.rank, t);
    fr_block_targets(block->data, block, y);
    for (int64_t k = 0; k < job->outputs * p.rank; k++) {
        const double *restrict factor = y + k / p.rank * ld, *restrict from = t + k % p.rank * ld;
        double *restrict to = g + k * ld;
        for (int64_t i = 0; i < ld; i++) {
            const double product = factor[i] * from[i];
            to[i] = factor[i] != 0 ? product : 0; /* a row without a gradient may hold anything */
        }
    }
    memmove(y, y + job->outputs * ld, (size_t)(extras * ld) * sizeof *y);
    fr_zero(g + job->size * ld, (job->ld - job->size) * ld);
    fr_linalg()->transpose(g, ld, rows, job->ld, job->ld, block->rows);
    int64_t count = job->window > 1 ? 0 : block->rows;
    for (int64_t i = 0; job->window > 1 && i < block->rows; i++) {
        if (block->weight[i] > 0) slide(job, rows + i * job->ld, rows + count++ * job->ld);
    }
    add_outer_products(job, rows, count, sum);
}

fr_status fr_sandwich_meat(fr_run *run, const fr_data *data, const fr_meat *meat, double *out) {
    const int64_t size = meat->outputs * meat->rank + data->targets - meat->outputs;
    const int64_t ld = fr_padded(size);
    meat_job job = {.whitening = {.rank = meat->rank},
                    .outputs = meat->outputs,
                    .size = size,
                    .ld = ld,
                    .window = meat->window,
                    .recent = fr_doubles(run, meat->window * ld),
                    .running = fr_doubles(run, ld)};
    fr_standardisation standardisation;
    double *rest, *sum = fr_doubles(run, size * ld), *last = fr_doubles(run, ld);
    FR_TRY(run->status);
    if (!size) return FR_OK;
    FR_TRY(centre_on(run, data, meat->mean, &standardisation, &rest));
    FR_TRY(prepare_projection(run, meat->basis, data->x->columns, rest, &job.whitening));
    const fr_pass pass = {.data = data,
                          .standardisation = &standardisation,
                          .outputs = fr_max(meat->rank, 1),
                          .arrays = meat->rank + 2 * ld + meat->outputs,
                          .row_work = fr_products_work(data->x, meat->rank) / 2 +
                                      fr_dense_gram_work((double)size, false),
                          .size = size * ld,
                          .context = &job,
                          .visit = add_gradients,
                          .in_order = meat->window > 1};
    FR_TRY(fr_run_pass(run, &pass, sum));
    for (int64_t k = 1; k < meat->window; k++) { /* the windows that reach past the last row */
        fr_zero(last, ld);
        slide(&job, last, last);
        add_outer_products(&job, last, 1, sum);
        FR_TRY(fr_poll(run));
    }
    for (int64_t j = 0; j < size; j++) {
        for (int64_t k = j; k < size; k++) out[j * size + k] = out[k * size + j] = sum[j * ld + k];
    }
    return FR_OK;
}
