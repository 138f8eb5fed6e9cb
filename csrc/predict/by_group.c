/* Linear predictors where each row has the coefficients of its group. */
#include "design/formats.h"
#include "design/table.h"
#include "linalg/kernels.h"
#include "predict/in_place.h"

enum { ROWS_AHEAD = 8 }; /* whose coefficients are prefetched */
enum { LONG_ROW = 16 };  /* columns, from which a call of the dot product pays */

/* z[i] = row i of the block times its group's coefficients for one output. `places`, if not NULL,
 * says which coefficient each column has. */
FR_INLINE void dense_products(bool float32, const fr_design *design, const int64_t *places,
                              const fr_row_products *job, const int32_t *codes, const double *coef,
                              int64_t stride, double *z) {
    const fr_design x = *design;
    const int64_t rows = job->rows, start = job->start;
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
        for (int64_t j = 0; j < x.columns; j++) {
            const double *own = coef + (places ? places[j] : j);
            const int64_t at = fr_column_start(&x, j) + start * x.row_stride;
            for (int64_t i = 0; i < rows; i++)
                z[i] +=
                    own[codes[i] * stride] * fr_value_at(x.values, at + i * x.row_stride, float32);
        }
    }
}

static void products(const fr_row_products *job, const int32_t *codes, const double *coef,
                     int64_t stride, double *z) {
    const fr_design *x = job->x;
    const fr_table *table = x->categories ? x->values : NULL;
    const int64_t *places = table ? table->number_columns : NULL;
    if (table) x = &table->numbers;
    if (x->float32)
        dense_products(true, x, places, job, codes, coef, stride, z);
    else
        dense_products(false, x, places, job, codes, coef, stride, z);
    for (int64_t c = 0; table && c < table->category_count; c++) {
        const fr_category *category = table->categories + c;
        for (int64_t i = 0; i < job->rows; i++) {
            const int32_t level = category->level_of[fr_code_at(category->codes, job->start + i)];
            if (level < 0) continue;
            z[i] += coef[codes[i] * stride + category->first + level] *
                    fr_category_entry(category, job->start + i);
        }
    }
}

void fr_group_products(const fr_row_products *job) {
    const int64_t columns = job->x->columns;
    for (int64_t k = 0; k < job->outputs; k++)
        products(job, job->groups + job->start, job->coef + k * columns, job->outputs * columns,
                 job->z + k * job->ld);
}
