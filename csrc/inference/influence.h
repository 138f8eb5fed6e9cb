/* What robust errors and intervals need from each row, a[i] = (1, x[i] - mean).
 * The caller owns every array. Rows of zero weight may give any value. */
#ifndef FR_INFLUENCE_H
#define FR_INFLUENCE_H

#include "design/pass.h"

/* out[i] = |a[i] basis|^2, for a basis of 1 + columns rows and `rank` columns. */
fr_status fr_squared_lengths(fr_run *run, const fr_data *data, const double *mean,
                             const double *basis, int64_t rank, double *out);

/* out[k] = the sum of y[i][k] a[i], in a row of 1 + columns for each of the data's targets. */
fr_status fr_column_sums(fr_run *run, const fr_data *data, const double *mean, double *out);

/* out[k] = the sum of w[i] (a[i] basis)[k] a[i]: the Gram matrix times the basis, transposed,
 * without the rounding of the Gram matrix itself. */
fr_status fr_gram_products(fr_run *run, const fr_data *data, const double *mean,
                           const double *basis, int64_t rank, double *out);

/* out[codes[i]] += y[i] a[i], in rows of 1 + columns. y is one column of doubles. */
fr_status fr_cluster_sums(fr_run *run, const fr_data *data, const double *mean,
                          const int32_t *codes, double *out);

/* The sandwich meat of gradients g[i]. With t = a[i] basis, g[i] is y[i][k] t for each of the first
 * `outputs` targets, and then the other targets as they are. Rows of zero weight are skipped.
 *
 * out = the sum of s s', where s runs over the sums of `window` consecutive gradients, including
 * the shorter sums at both ends. It is a square matrix, of the length of g. */
typedef struct {
    const double *mean, *basis;
    int64_t rank, outputs, window;
} fr_meat;

fr_status fr_sandwich_meat(fr_run *run, const fr_data *data, const fr_meat *meat, double *out);

#endif
