#include "inference/influence.h"
#include "design/columns.h"
#include "linalg/kernels.h"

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

typedef struct {
    const double *coef, *intercept;
    int64_t rank;
    double *out;
} lengths;

static void measure_block(void *context, fr_block *block, double *sum) {
    (void)sum;
    const lengths *job = context;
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
    const int64_t columns = data->x->columns, stride = fr_output_stride(rank);
    fr_standardisation standardisation;
    double *rest, unused;
    double *coef = fr_doubles(run, fr_padded(columns) * stride), *intercept = fr_doubles(run, rank);
    FR_TRY(run->status);
    FR_TRY(centre_on(run, data, mean, &standardisation, &rest));
    fr_copy(basis, intercept, rank);
    for (int64_t j = 0; j < columns; j++) {
        fr_copy(basis + (1 + j) * rank, coef + j * stride, rank);
        if (rest[j] != 0) fr_axpy(rest[j], coef + j * stride, intercept, rank);
    }
    fr_pass pass = {.data = data,
                    .standardisation = &standardisation,
                    .outputs = rank,
                    .arrays = rank,
                    .row_work = fr_products_work(data->x, rank) / 2 + (double)rank,
                    .size = 1,
                    .context = &(lengths){coef, intercept, rank, out},
                    .visit = measure_block};
    return fr_run_pass(run, &pass, &unused);
}

/* The sum has a row for each column, and then one for the targets alone. */
static void multiply_block(void *context, fr_block *block, double *sum) {
    (void)context;
    const int64_t targets = block->data->targets;
    double *totals = sum + fr_padded(block->x->columns) * fr_output_stride(targets);
    fr_block_targets(block->data, block, block->arrays);
    block->x->ops->transposed(block, block->arrays, targets, sum);
    for (int64_t k = 0; k < targets; k++)
        totals[k] += fr_block_sum(block, block->arrays + k * block->ld);
}

fr_status fr_column_sums(fr_run *run, const fr_data *data, const double *mean, double *out) {
    const int64_t columns = data->x->columns, targets = data->targets;
    const int64_t stride = fr_output_stride(targets), products = fr_padded(columns) * stride;
    fr_standardisation standardisation;
    double *rest, *sum = fr_doubles(run, products + fr_padded(targets));
    FR_TRY(run->status);
    FR_TRY(centre_on(run, data, mean, &standardisation, &rest));
    fr_pass pass = {.data = data,
                    .standardisation = &standardisation,
                    .outputs = targets,
                    .arrays = targets,
                    .row_work = fr_products_work(data->x, targets) / 2 + (double)targets,
                    .size = products + fr_padded(targets),
                    .visit = multiply_block};
    FR_TRY(fr_run_pass(run, &pass, sum));
    for (int64_t k = 0; k < targets; k++, out += 1 + columns) {
        out[0] = sum[products + k];
        for (int64_t j = 0; j < columns; j++) out[1 + j] = sum[j * stride + k] + rest[j] * out[0];
    }
    return FR_OK;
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
    double *rest, unused;
    FR_TRY(centre_on(run, data, mean, &standardisation, &rest));
    fr_pass pass = {.data = data,
                    .standardisation = &standardisation,
                    .use = FR_USE_ROWS,
                    .outputs = 1,
                    .arrays = 1 + fr_padded(data->x->columns),
                    .row_work = 10 + 2 * (double)data->x->columns,
                    .size = 1,
                    .context = &(clusters){codes, rest, out},
                    .visit = add_block};
    /* Any block may add to any cluster, and a copy of the sums for each thread could outgrow X. */
    pass.in_order = true;
    return fr_run_pass(run, &pass, &unused);
}
