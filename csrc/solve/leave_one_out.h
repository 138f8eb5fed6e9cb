/* Leave-one-out residuals of many ridge fits in one pass. */
#ifndef FR_LEAVE_ONE_OUT_H
#define FR_LEAVE_ONE_OUT_H

#include "design/pass.h"

/* With t = (x - mean)' basis for a row of weight w, fit a has the leverage
 *
 *     w (1 / sum of weights + sum over j of gains[a][j] t[j]^2)
 *
 * and for target k the value mean y[k] + sum over j of gains[a][j] amounts[k][j] t[j]. Without an
 * intercept the means and the first term are zero. */
typedef struct {
    const fr_data *data;
    bool intercept;
    int64_t size, fits;
    const double *basis;   /* columns x size */
    const double *gains;   /* fits x size */
    const double *amounts; /* targets x size */
} fr_ridge_family;

/* Writes the weighted sums of squared residuals as [target][fit], and if `residuals` is not NULL
 * the residuals as [row][target][fit]. A residual is NaN where 1 - leverage is lost to rounding. */
fr_status fr_leave_one_out(fr_run *run, const fr_ridge_family *family, double *squares,
                           double *residuals);

#endif
