/* Sufficient statistics: all that least squares needs of the rows seen so far, in memory that does
 * not grow with them. */
#ifndef FR_LSTSQ_SUFFICIENT_STATISTICS_H
#define FR_LSTSQ_SUFFICIENT_STATISTICS_H

#include "design/pass.h"

/* `table` has columns + targets entries in each of 2 + columns rows. The first two rows add up to
 * the weighted means of [X y], which are zero without an intercept. The rest is [R z] with R upper
 * triangular, R'R = X'WX and R'z = X'Wy about those means. The caller owns it. */
typedef struct {
    int64_t columns, targets;
    double *table, weight;
} fr_ls_statistics;

/* Makes `total` the statistics of its own rows, if it has any weight, and those of `data`. Their
 * part of R'R errs by at most about 1e-12 in any direction, or as little as QR allows. */
fr_status fr_ls_add_rows(fr_run *run, const fr_data *data, bool intercept, fr_ls_statistics *total);

/* The slopes, as [target][column], by back substitution. That is refused, and `solved` false, if
 * R is ill conditioned or the relative `input_rounding` of X could account for a pivot. */
fr_status fr_ls_solve_statistics(fr_run *run, const fr_ls_statistics *statistics,
                                 double input_rounding, double *slopes, bool *solved);

#endif
