/* Least squares for all groups at once, from a pass over the rows as they lie that sums each
 * group's normal equations, and if need be a second that refines their solutions. With few columns
 * this costs less than bringing a group's rows together. Like a panel, it vouches for each group or
 * leaves it. */
#ifndef FR_GROUPS_SUMS_H
#define FR_GROUPS_SUMS_H

#include "groups/fit.h"

enum { FR_SUMS_COLUMNS = 6 }; /* with the ones and y, a row is one cache line */

typedef struct {
    /* The doubles that one group's normal equations take. */
    int64_t (*size)(int64_t columns);
    /* For a stored dense design, with groups->sizes set. Sets `coef` and `iterations` of each
     * group that it solves, and clears its entry in `pending`. */
    fr_status (*fit)(fr_run *run, const fr_groups *groups, bool *pending);
} fr_group_sums_kernels;

FR_DECLARE_KERNELS(fr_group_sums_kernels, fr_group_sums)

#endif
