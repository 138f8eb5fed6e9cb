/* All that least squares needs of the rows seen so far, in memory that does not grow with them. */
#ifndef FR_LS_SUMMARY_H
#define FR_LS_SUMMARY_H

#include "design/pass.h"

/* `table` has columns + targets entries in each of 2 + columns rows. The first two rows add up to
 * the weighted means of [X y], which are zero without an intercept. The rest is [R z] with R upper
 * triangular, R'R = X'WX and R'z = X'Wy about those means. The caller owns it. */
typedef struct {
    int64_t columns, targets;
    double *table, weight;
} fr_ls_summary;

/* R'R errs by at most about 1e-12 in any direction, or as little as QR allows. */
fr_status fr_ls_summarise(fr_run *run, const fr_data *data, bool intercept, fr_ls_summary *out);

/* Makes `total` the summary of its own rows and those of `part`. */
fr_status fr_ls_merge(fr_run *run, fr_ls_summary *total, const fr_ls_summary *part);

#endif
