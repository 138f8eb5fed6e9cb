/* Leave-one-out for wide ridge regression at a few alphas, each from a factor of its own. For so
 * few, that costs less than the reduction in ridge_family.h.
 *
 * With Z = (A A' + alpha)^-1 as in dual_system.h, row i's residual is (Z y)[i] / Z[i][i]. */
#ifndef FR_DUAL_LEAVE_ONE_OUT_H
#define FR_DUAL_LEAVE_ONE_OUT_H

#include "lstsq/dual_system.h"

/* The caller owns the arrays. */
typedef struct {
    int64_t count;
    const double *alphas; /* positive and rising */
    double *conditions;   /* about the condition number of each one's system */
    double *residuals;    /* [row][target][alpha] */
    double *coef;         /* [alpha][target][1 + columns]: the fits to all rows, not refined */
    bool solved; /* false if rounding would cost over five digits, or a row has no weight */
} fr_dual_path;

/* X must be one that fr_suits_dual. */
fr_status fr_dual_leave_one_out(fr_run *run, const fr_data *data, bool intercept,
                                fr_dual_path *path);

#endif
