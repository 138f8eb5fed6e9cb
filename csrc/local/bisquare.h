/* Cleveland's robustness weights (1 - (r / 6 s)^2)^2, with s the median absolute residual. */
#ifndef FR_BISQUARE_H
#define FR_BISQUARE_H

#include "linalg/select.h"
#include "local/local.h"

/* The caller sets the first four and owns their arrays. The run owns the others. */
typedef struct {
    int64_t rows;
    const double *y, *counts; /* counts are positive, or NULL for ones */
    const int64_t *repeats;   /* how many rows each point has, or NULL for one */
    double *rounding;         /* a residual that is as good as zero */
    fr_keyed *items;
    double scale; /* the latest s */
} fr_bisquare;

fr_status fr_start_bisquare(fr_run *run, fr_bisquare *b);

/* Each pass fits every point, and weighs the rows by their residuals. The first is on `data`.
 * `bandwidths` has one for each point in place of `bandwidth`, or is NULL.
 * Writes the rows' last `robustness`, and the points' mean `y` and total `weights` under it. */
fr_status fr_robust_passes(fr_run *run, fr_bisquare *b, fr_local_data data, double bandwidth,
                           const double *bandwidths, int64_t passes, double *robustness, double *y,
                           double *weights);

#endif
