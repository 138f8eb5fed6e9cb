/* A, the centred rows of a stored dense X times the roots of their weights, without a copy. */
#ifndef FR_WEIGHTED_ROWS_H
#define FR_WEIGHTED_ROWS_H

#include "design/pass.h"

/* A[i][j] = (x[i][j] - shift[j]) root[i] unit */
typedef struct {
    const fr_data *data;
    const fr_standardisation *standardisation;
    const double *root;
    double unit;
} fr_weighted_rows;

/* A' as a computed design, which points to `a`. */
fr_design fr_rows_as_columns(const fr_weighted_rows *a);

/* gram = A A', laid out as fr_gram's. */
fr_status fr_rows_gram(fr_run *run, const fr_weighted_rows *a, bool in_float32, double *gram);

/* A'v for `count` vectors v, as [column][fr_output_stride(count)]. The run owns it. */
fr_status fr_combine_rows(fr_run *run, const fr_weighted_rows *a, const double *v, int64_t count,
                          double **out);

/* out = A A'v for `count` vectors v */
fr_status fr_rows_gram_product(fr_run *run, const fr_weighted_rows *a, const double *v,
                               int64_t count, double *out);

#endif
