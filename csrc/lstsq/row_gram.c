#include "lstsq/row_gram.h"
#include "design/formats.h"
#include "design/transposed.h"

#include <math.h>

fr_status fr_weigh_rows(fr_run *run, const fr_data *data, const fr_columns *c, bool weighted,
                        double alpha, fr_weighted_rows *a) {
    const int64_t rows = data->x->rows, columns = data->x->columns;
    const double *shift = c->standardisation.shift;
    *a = (fr_weighted_rows){data, &c->standardisation, fr_doubles(run, rows), 1, 0};
    FR_TRY(run->status);
    for (int64_t i = 0; i < rows; i++) {
        const double weight = fr_weight_of(data, i);
        a->root[i] = weighted ? sqrt(weight) : weight > 0;
    }
    double largest = sqrt(alpha), squares = 0;
    for (int64_t j = 0; j < columns; j++) {
        const double size = c->radius[j] + fabs(c->mean[j] - shift[j]);
        largest = size > largest ? size : largest;
    }
    if (largest > 0) a->unit = fr_unit_for(largest);
    /* This constant gives the roots the mean of the other eigenvalues. */
    for (int64_t j = 0; c->centred && alpha > 0 && j < columns; j++)
        squares += pow(c->deviation[j] * a->unit, 2);
    a->constant = sqrt(squares / (double)rows) / a->unit;
    return FR_OK;
}

/* Columns of X as rows of `out`, from `rows` rows of X at once, so that whole lines are written. */
FR_INLINE int64_t fill_from(bool float32, int rows, const fr_weighted_rows *a, int64_t i,
                            int64_t start, int64_t count, double *restrict out, int64_t ld) {
    const fr_design x = *a->data->x;
    for (; i + rows <= x.rows; i += rows) {
        int64_t first[FR_PAD];
        double factor[FR_PAD];
        for (int k = 0; k < rows; k++) {
            first[k] = fr_stored_row(&x, i + k) * x.row_stride;
            factor[k] = a->root[i + k] * a->unit;
        }
        for (int64_t j = 0; j < count; j++) {
            const int64_t column = fr_column_start(&x, start + j);
            const double mean = a->standardisation->shift[start + j];
            const int64_t ahead = fr_stored_row(&x, fr_min(i + rows + j % rows, x.rows - 1));
            __builtin_prefetch((const char *)x.values +
                               (ahead * x.row_stride + column) * (float32 ? 4 : 8));
            FR_UNROLL for (int k = 0; k < rows; k++) {
                double value = fr_value_at(x.values, first[k] + column, float32);
                out[j * ld + i + k] = (value - mean) * factor[k];
            }
        }
    }
    return i;
}

FR_INLINE void fill_by_column(bool float32, const fr_weighted_rows *a, int64_t start, int64_t count,
                              double *restrict out, int64_t ld) {
    const fr_design x = *a->data->x;
    const double *root = a->root, unit = a->unit;
    for (int64_t j = start; j < start + count; j++, out += ld) {
        const int64_t column = fr_column_start(&x, j);
        const double mean = a->standardisation->shift[j];
        for (int64_t i = 0; i < x.rows; i++)
            out[i] = (fr_value_at(x.values, column + i, float32) - mean) * (root[i] * unit);
    }
}

static void fill(const void *source, int64_t start, int64_t count, double *out, int64_t ld) {
    const fr_weighted_rows *a = source;
    if (start + count > a->data->x->columns)
        fr_scale(a->constant * a->unit, a->root, out + --count * ld, a->data->x->rows);
    if (a->data->x->row_stride == 1 && !a->data->x->index) {
        a->data->x->float32 ? fill_by_column(true, a, start, count, out, ld)
                            : fill_by_column(false, a, start, count, out, ld);
        return;
    }
    int64_t done = a->data->x->float32 ? fill_from(true, FR_PAD, a, 0, start, count, out, ld)
                                       : fill_from(false, FR_PAD, a, 0, start, count, out, ld);
    fill_from(a->data->x->float32, 1, a, done, start, count, out, ld);
}

fr_design fr_rows_as_columns(const fr_weighted_rows *a) {
    return fr_computed_design(fill, a, a->data->x->columns + 1, a->data->x->rows);
}

static void visit_gram(void *context, fr_block *block, double *sum) {
    const double *weights = block->weighted ? block->weight : NULL;
    block->x->ops->gram(
        block, &(fr_gram){.count = 1, .weights = weights, .in_float32 = *(bool *)context}, sum);
}

fr_status fr_factor_row_gram(fr_run *run, const fr_weighted_rows *a, double alpha, bool in_float32,
                             double tolerance, fr_factor *f) {
    const fr_design transposed = fr_rows_as_columns(a);
    const fr_data data = fr_weighted_data(&transposed, NULL);
    fr_standardisation standardisation;
    fr_pass pass = {.data = &data,
                    .standardisation = &standardisation,
                    .use = FR_USE_GRAM,
                    .outputs = 1,
                    .row_work = fr_gram_work(&transposed, in_float32),
                    .context = &in_float32,
                    .size = fr_gram_size(transposed.columns, 0),
                    .visit = visit_gram};
    fr_allocation *mark = fr_mark(run);
    double *gram = fr_alloc_unset(run, pass.size, sizeof *gram);
    FR_TRY(fr_no_standardisation(run, transposed.columns, &standardisation));
    FR_TRY(fr_run_pass(run, &pass, gram));
    for (int64_t i = 0, ld = fr_gram_ld(f->size, 0); i < f->size; i++) {
        fr_copy(gram + i * ld + i, f->r + i * f->ld + i, f->size - i);
        f->r[i * f->ld + i] += alpha * a->unit * a->unit;
    }
    fr_release(run, mark);
    fr_equilibrate(f);
    return fr_cholesky(run, f, tolerance);
}

fr_status fr_combine_rows(fr_run *run, const fr_weighted_rows *a, const double *v, int64_t count,
                          double *out, int64_t out_ld) {
    const int64_t rows = a->data->x->rows, ld = fr_padded(rows);
    double *weighted = fr_doubles(run, count * ld);
    FR_TRY(run->status);
    for (int64_t k = 0; k < count; k++) {
        for (int64_t i = 0; i < rows; i++)
            weighted[k * ld + i] = v[k * rows + i] * a->root[i] * a->unit;
    }
    const fr_transposed product = {a->data->x, a->standardisation, count, ld,
                                   out_ld,     weighted,           out};
    return fr_multiply_transposed(run, &product);
}

typedef struct {
    const fr_weighted_rows *a;
    int64_t count;
    double *slopes, *zeros, *out;
} product_job;

static void visit_product(void *context, fr_block *block, double *sum) {
    (void)sum;
    const product_job *job = context;
    const double *root = job->a->root + block->start;
    block->x->ops->linear_predictor(block, job->slopes, job->zeros, job->count, block->arrays);
    for (int64_t k = 0; k < job->count; k++) {
        double *to = job->out + k * block->x->rows + block->start;
        for (int64_t i = 0; i < block->rows; i++)
            to[i] = root[i] > 0 ? block->arrays[k * block->ld + i] * root[i] : 0;
    }
}

fr_status fr_row_gram_product(fr_run *run, const fr_weighted_rows *a, const double *v,
                              int64_t count, double *out) {
    const int64_t columns = a->data->x->columns, stride = fr_output_stride(count);
    double *by_vector = fr_doubles(run, count * columns);
    product_job job = {a, count, fr_doubles(run, fr_padded(columns) * stride),
                       fr_doubles(run, count), out};
    FR_TRY(fr_combine_rows(run, a, v, count, by_vector, columns));
    fr_scale(a->unit, by_vector, by_vector, count * columns);
    fr_linalg()->transpose(by_vector, columns, job.slopes, stride, count, columns);
    const fr_pass pass = {.data = a->data,
                          .standardisation = a->standardisation,
                          .outputs = count,
                          .arrays = count,
                          .row_work = fr_products_work(a->data->x, count) / 2,
                          .context = &job,
                          .visit = visit_product};
    return fr_run_pass(run, &pass, NULL);
}
