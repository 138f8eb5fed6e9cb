/* Leave-one-out residuals of many ridge fits in one pass. */
#ifndef FR_LSTSQ_LEAVE_ONE_OUT_H
#define FR_LSTSQ_LEAVE_ONE_OUT_H

#include "design/pass.h"
#include "lstsq/ridge_path.h"

/* `path` holds the normal equations of the data, centred if there is an intercept. A row of
 * weight w has the leverage w (1 / sum of weights + (x - mean)' inverse (x - mean)); without an
 * intercept the mean and the first term are zero.
 *
 * Writes the weighted sums of squared residuals as [target][fit], and if `residuals` is not NULL
 * the residuals as [row][target][fit]. A residual is NaN where 1 - leverage is lost to rounding. */
fr_status fr_leave_one_out(fr_run *run, const fr_data *data, bool intercept,
                           const fr_ridge_path *path, double *squares, double *residuals);

#endif
