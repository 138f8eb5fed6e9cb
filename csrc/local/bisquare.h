/* Cleveland's robustness weights (1 - (r / 6 s)^2)^2, with s the median absolute residual. */
#ifndef FR_BISQUARE_H
#define FR_BISQUARE_H

#include "local/select.h"
#include "runtime/run.h"

/* The caller sets the first three and owns their arrays. The run owns the others. */
typedef struct {
    int64_t rows;
    const double *y, *counts; /* counts are positive, or NULL for ones */
    double *rounding;         /* a residual that is as good as zero */
    fr_keyed *items;
    double scale; /* the latest s */
} fr_bisquare;

fr_status fr_start_bisquare(fr_run *run, fr_bisquare *b);

/* FR_NOT_FINITE if a fitted value is NaN. */
fr_status fr_bisquare_weights(fr_bisquare *b, const double *fitted, double *weights);

#endif
