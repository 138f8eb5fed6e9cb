/* One model for each group of rows. Small groups are shared among the threads, and large ones get
 * all threads in turn; the bits do not depend on how many there are. */
#ifndef FR_GROUPS_FIT_H
#define FR_GROUPS_FIT_H

#include "glm/fit.h"

typedef enum {
    FR_GROUP_FITTED,
    FR_GROUP_DEFERRED, /* its y or its weights need a unit that the caller must find */
    FR_GROUP_NO_WEIGHT,
    FR_GROUP_ONE_CLASS,
    FR_GROUP_SEPARATED, /* its coefficients hold the direction of separation */
    FR_GROUP_ITERATION_LIMIT,
    FR_GROUP_STALLED,
    FR_GROUP_NOT_FINITE,
} fr_group_outcome;

/* The caller owns every array. */
typedef struct {
    /* Over all rows, and not CSC. The link must allow any linear predictor. Only direct least
     * squares may have several targets, with an output for each. */
    const fr_problem *model;
    fr_settings settings;
    bool labels;   /* y is a class, and each group is fitted to the classes that it has */
    bool balanced; /* those classes are given equal weight */
    int64_t count;
    const int32_t *codes; /* each row's group; every group has a row */

    /* [group][output][1 + columns], intercept first; must be zero. Of three or more classes, one
     * that a group lacks gets an intercept of minus infinity. */
    double *coef;
    uint8_t *outcomes;
    int64_t *iterations, *sizes;
} fr_groups;

fr_status fr_fit_groups(fr_run *run, const fr_groups *groups);

#endif
