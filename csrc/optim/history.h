/* The last few steps s and changes of gradient y, as L-BFGS keeps them. */
#ifndef FR_OPTIM_HISTORY_H
#define FR_OPTIM_HISTORY_H

#include "optim/objective.h"

enum { FR_HISTORY_PAIRS = 12 };

typedef struct {
    int64_t size, room, count, newest;
    double *s[FR_HISTORY_PAIRS], *y[FR_HISTORY_PAIRS], sy[FR_HISTORY_PAIRS];
    /* s[i]'y[k], where pair i is older than k and k is not among the `fresh` newest. */
    double crossed[FR_HISTORY_PAIRS][FR_HISTORY_PAIRS];
    int64_t fresh;
    double *spare;
    fr_run *run;
} fr_history;

/* With room for `pairs`, at most FR_HISTORY_PAIRS. */
fr_status fr_history_init(fr_run *run, fr_history *history, int64_t size, int64_t pairs);

/* Where there is no room, the oldest pair goes. The new one is kept only if it shows positive
 * curvature. */
void fr_history_add(fr_history *history, const double *s, const double *y);

/* step = -H gradient, by the two-loop recursion. H starts from `precondition` (NULL for the
 * identity), scaled to fit the newest pair. A failure is left in the run's status. */
void fr_history_step(fr_history *history, const double *gradient, fr_preconditioner *precondition,
                     void *context, double *step);

#endif
