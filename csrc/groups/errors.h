/* What each group's standard errors need, from a weighted least-squares step on its rows.
 *
 * With A a group's rows of (1, X), W the data's weights and y its working residuals:
 *
 *   variances   the diagonal of (A'WA)^-1
 *   decrement   y'WA (A'WA)^-1 A'Wy, which is zero at the optimum of the group's fit
 *
 * For robust errors, a row a with weight w stands for c equal rows. Each has the leverage
 * h = w / c a'(A'WA)^-1 a, and together they add m a a' to the sandwich meat, where
 * m = (w y)^2 / c / (1 - h)^power.
 *
 *   robust      the diagonal of (A'WA)^-1 meat (A'WA)^-1
 *   trace       that of (A'WA)^-1 meat
 *   undefined   the part of `variances` that is due to rows of full leverage, if power is not 0
 *
 * Small groups are shared among the threads, and large ones get all threads in turn. */
#ifndef FR_GROUPS_ERRORS_H
#define FR_GROUPS_ERRORS_H

#include "design/pass.h"

/* The caller owns every array. */
typedef struct {
    const fr_data *data; /* not CSC; y is one column of doubles */
    bool intercept;
    double factor_error; /* see fr_factor_gram */
    int64_t count;
    const int32_t *codes; /* each row's group */

    /* [group][1 + columns], the intercept first; must be zero. It stays so for a column that
     * depends on earlier ones in that group, and for all of a group that could not be solved. */
    double *variances;
    double *decrements;

    /* `robust` is NULL for classical errors. It and `undefined` are laid out as `variances`. */
    double *robust, *undefined, *traces;
    const double *repeats; /* each row's c, or NULL for ones */
    int power;
    double full_leverage; /* a leverage above this counts as 1 */
} fr_group_errors;

fr_status fr_find_group_errors(fr_run *run, const fr_group_errors *errors);

#endif
