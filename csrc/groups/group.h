/* Fitting one group: in a panel if that vouches for its answer, and otherwise by the engine. */
#ifndef FR_GROUPS_GROUP_H
#define FR_GROUPS_GROUP_H

#include "groups/fit.h"
#include "groups/panel.h"

/* What one thread needs for one group at a time. */
typedef struct {
    const fr_groups *groups;
    fr_panel panel;
    double *totals; /* the weight in each class */
    double *places; /* each class's index among those that have any */
    int64_t ones;   /* this many of the panel's weights are known to be 1 */
} fr_group_space;

typedef struct {
    fr_design x;  /* its rows, by an index */
    int64_t more; /* valid entries after that index: the rows that will be wanted next */
    bool large;   /* too large to be copied */
    double *coef; /* its part of fr_groups.coef */
    int64_t *iterations;
} fr_group;

/* Whether the groups have a direct solution. */
bool fr_is_least_squares(const fr_groups *groups);

bool fr_fits_panel(const fr_groups *groups, int64_t rows, int64_t columns);

/* For groups of up to `rows` rows. The run owns the memory. */
fr_status fr_open_group_space(fr_run *run, const fr_groups *groups, int64_t rows,
                              fr_group_space *space);

/* A failure of the run comes back as FR_GROUP_NOT_FINITE, with the run's status set. */
fr_group_outcome fr_fit_group(fr_run *run, fr_group_space *space, fr_group group);

#endif
