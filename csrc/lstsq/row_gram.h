/* Ridge fits to more columns than rows, through the Gram matrix of the rows. Their slopes lie in
 * the span of the centred rows A, so slopes = A'v and only v, with an entry a row, is unknown.
 *
 * X must be one that fr_is_dense_array, and is not copied. The run owns all the memory. */
#ifndef FR_LSTSQ_ROW_GRAM_H
#define FR_LSTSQ_ROW_GRAM_H

#include "design/columns.h"
#include "linalg/factor.h"

/* A[i][j] = (x[i][j] - shift[j]) root[i] unit
 *
 * Centring makes the roots a null vector of A A', which a penalty would leave barely definite. So A
 * gets one more column, constant root[i] unit, which beside a free intercept changes no fit. */
typedef struct {
    const fr_data *data;
    const fr_standardisation *standardisation;
    double *root;
    double unit; /* a power of two that keeps A A' in range */
    double constant;
} fr_weighted_rows;

/* Sets up A from the statistics of the data's columns. The roots are those of the weights if
 * `weighted`, and otherwise 1 where the weight is positive. `alpha` is the largest penalty that
 * will be used; if it is zero, so is the constant. */
fr_status fr_weigh_rows(fr_run *run, const fr_data *data, const fr_columns *columns, bool weighted,
                        double alpha, fr_weighted_rows *a);

/* A' as a computed design, which points to `a`. */
fr_design fr_rows_as_columns(const fr_weighted_rows *a);

/* The Cholesky factor of A A' + alpha unit^2, in f, which has a row for each of A's. For
 * `in_float32` see fr_gram, and for `tolerance` fr_cholesky. */
fr_status fr_factor_row_gram(fr_run *run, const fr_weighted_rows *a, double alpha, bool in_float32,
                             double tolerance, fr_factor *f);

/* The next two leave out the constant column, and take `count` vectors v. */

/* A'v, in rows `out_ld` apart. */
fr_status fr_combine_rows(fr_run *run, const fr_weighted_rows *a, const double *v, int64_t count,
                          double *out, int64_t out_ld);

/* out = A A'v */
fr_status fr_row_gram_product(fr_run *run, const fr_weighted_rows *a, const double *v,
                              int64_t count, double *out);

#endif
