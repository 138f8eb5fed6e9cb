/* What each group's classical standard errors need, from a weighted least-squares step on its rows.
 *
 * With A a group's rows of (1, X), W the data's weights and y its working residuals:
 *
 *   variances   the diagonal of (A'WA)^-1
 *   decrement   y'WA (A'WA)^-1 A'Wy, which is zero at the optimum of the group's fit
 *
 * Small groups are shared among the threads, and large ones get all threads in turn. */
#ifndef FR_GROUPS_ERRORS_H
#define FR_GROUPS_ERRORS_H

#include "design/pass.h"

/* The caller owns every array. */
typedef struct {
    const fr_data *data; /* not CSC; y is one column of doubles */
    bool intercept;
    double factor_error; /* see fr_least_squares.cholesky_error */
    int64_t count;
    const int32_t *codes; /* each row's group */

    /* [group][1 + columns], the intercept first; must be zero. It stays so for a column that
     * depends on earlier ones in that group, and for all of a group that could not be solved. */
    double *variances;
    double *decrements;
} fr_group_errors;

fr_status fr_find_group_errors(fr_run *run, const fr_group_errors *errors);

#endif
