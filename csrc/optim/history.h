/* The last few steps s and changes of gradient y, as L-BFGS keeps them. */
#ifndef FR_HISTORY_H
#define FR_HISTORY_H

#include "optim/objective.h"

enum { FR_HISTORY_PAIRS = 12 };

typedef struct {
    int64_t size, count, newest;
    double *s[FR_HISTORY_PAIRS], *y[FR_HISTORY_PAIRS], sy[FR_HISTORY_PAIRS];
    double *spare;
} fr_history;

fr_status fr_history_init(fr_run *run, fr_history *history, int64_t size);

/* Ignores a pair that shows no positive curvature. */
void fr_history_add(fr_history *history, const double *s, const double *y);

/* Replaces v with M^-1 v, for a positive semidefinite guess M at the Hessian. */
typedef void fr_preconditioner(void *context, double *v);

/* step = -H gradient, by the two-loop recursion. H starts from `precondition` (NULL for the
 * identity), scaled to fit the newest pair. */
void fr_history_step(const fr_history *history, const double *gradient,
                     fr_preconditioner *precondition, void *context, double *step);

#endif
