#ifndef FR_PREDICT_RESIDUALS_H
#define FR_PREDICT_RESIDUALS_H

#include "runtime/run.h"

/* The mean over the targets of 1 - sum w (y - predicted)^2 / sum w (y - its mean)^2. Both tables
 * are rows x targets, and `weights` may be NULL. NaN if a target is constant but for rounding. */
fr_status fr_r_squared(fr_run *run, const double *y, const double *predicted, const double *weights,
                       int64_t rows, int64_t targets, double *result);

#endif
