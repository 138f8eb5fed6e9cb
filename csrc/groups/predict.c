#include "groups/predict.h"
#include "design/formats.h"
#include "design/table.h"
#include "linalg/kernels.h"

#include <math.h>

enum { ROWS_AHEAD = 8, LONG_ROW = 16 };

/* z[i] = row i of the block times its group's coefficients for one output. `places`, if not NULL,
 * says which coefficient each column has. */
FR_INLINE void dense_products(bool float32, const fr_design *design, const int64_t *places,
                              const fr_block *block, const int32_t *codes, const double *coef,
                              int64_t stride, double *z) {
    const fr_design x = *design;
    const int64_t rows = block->rows, start = block->start;
    if (!float32 && !places && x.column_stride == 1 && x.columns >= LONG_ROW) {
        for (int64_t i = 0; i < rows; i++) {
            const double *ahead = coef + codes[fr_min(i + ROWS_AHEAD, rows - 1)] * stride;
            for (int64_t j = 0; j < x.columns; j += 8) __builtin_prefetch(ahead + j);
            const double *row = (const double *)x.values + (start + i) * x.row_stride;
            z[i] = fr_dot(row, coef + codes[i] * stride, x.columns);
        }
    } else if (!places && !x.column_starts) {
        for (int64_t i = 0; i < rows; i++) {
            const double *own = coef + codes[i] * stride;
            const int64_t at = (start + i) * x.row_stride;
            double sum = 0;
            for (int64_t j = 0; j < x.columns; j++)
                sum += own[j] * fr_value_at(x.values, at + j * x.column_stride, float32);
            z[i] = sum;
        }
    } else {
        fr_zero(z, rows);
        for (int64_t j = 0; j < x.columns; j++) {
            const double *own = coef + (places ? places[j] : j);
            const int64_t at = fr_column_start(&x, j) + start * x.row_stride;
            for (int64_t i = 0; i < rows; i++)
                z[i] +=
                    own[codes[i] * stride] * fr_value_at(x.values, at + i * x.row_stride, float32);
        }
    }
}

static void sparse_products(const fr_design *x, const fr_block *block, const int32_t *codes,
                            const double *coef, int64_t stride, double *z) {
    int64_t at = fr_index_at(x->starts, block->start, x->long_indices);
    for (int64_t i = 0; i < block->rows; i++) {
        const int64_t end = fr_index_at(x->starts, block->start + i + 1, x->long_indices);
        const double *own = coef + codes[i] * stride;
        double sum = 0;
        for (; at < end; at++) {
            sum += own[fr_index_at(x->indices, at, x->long_indices)] *
                   fr_value_at(x->values, at, x->float32);
        }
        z[i] = sum;
    }
}

static void products(const fr_block *block, const int32_t *codes, const double *coef,
                     int64_t stride, double *z) {
    const fr_design *x = block->x;
    const fr_table *table = x->categories ? x->values : NULL;
    if (x->ops->sparse && !table) {
        sparse_products(x, block, codes, coef, stride, z);
        return;
    }
    const int64_t *places = table ? table->number_columns : NULL;
    if (table) x = &table->numbers;
    if (x->float32)
        dense_products(true, x, places, block, codes, coef, stride, z);
    else
        dense_products(false, x, places, block, codes, coef, stride, z);
    for (int64_t c = 0; table && c < table->category_count; c++) {
        const fr_category *category = table->categories + c;
        for (int64_t i = 0; i < block->rows; i++) {
            const int32_t level = category->level_of[fr_code_at(category->codes, block->start + i)];
            if (level < 0) continue;
            z[i] += coef[codes[i] * stride + category->first + level] *
                    fr_category_entry(category, block->start + i);
        }
    }
}

static void visit(void *context, fr_block *block, double *faults) {
    const fr_group_prediction *p = context;
    const int64_t ld = block->ld, rows = block->rows, outputs = p->outputs, columns = p->x->columns;
    const int32_t *codes = p->codes + block->start;
    double *z = block->arrays + ld;
    for (int64_t k = 0; k < outputs; k++) {
        double *own = z + k * ld;
        fr_zero(own + ld - FR_PAD, FR_PAD);
        products(block, codes, p->coef + k * columns, outputs * columns, own);
        if (p->offset && k == 0) fr_axpy(1, p->offset + block->start, own, rows);
        if (!isfinite(fr_linalg()->sum(own, ld))) {
            for (int64_t i = 0; i < rows; i++) *faults += !isfinite(own[i]);
        }
        for (int64_t i = 0; i < rows; i++) own[i] += p->intercept[codes[i] * outputs + k];
        /* An intercept may be minus infinity, for a class that its group lacked, but never NaN. */
        if (isnan(fr_linalg()->sum(own, ld))) {
            for (int64_t i = 0; i < rows; i++) *faults += isnan(own[i]) != 0;
        }
    }
    fr_store_prediction(block, z, outputs, p->output, p->link, p->out);
}

fr_status fr_predict_groups(fr_run *run, const fr_group_prediction *p) {
    const fr_data data = fr_weighted_data(p->x, NULL);
    fr_pass pass = {.data = &data,
                    .arrays = 1 + p->outputs,
                    .row_work = (10 + 2 * p->x->row_entries) * (double)p->outputs,
                    .size = 1,
                    .context = (void *)p,
                    .visit = visit};
    double faults;
    FR_TRY(fr_run_pass(run, &pass, &faults));
    return faults ? run->status = FR_NOT_FINITE : FR_OK;
}
