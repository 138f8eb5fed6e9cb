/* A guess at the Hessian of a function whose unknowns fall into like parts, as softmax's do into
 * classes: one small matrix, times a share for each part, and no ties between parts. */
#ifndef FR_OPTIM_SHARED_METRIC_H
#define FR_OPTIM_SHARED_METRIC_H

#include "optim/objective.h"

typedef struct {
    fr_objective *objective;
    fr_factor factor; /* allocated at the first update */
    double *shares;
} fr_shared_metric;

/* The cost of an update, in evaluations; infinite if the objective has no parts. */
double fr_shared_cost(const fr_objective *objective);

fr_status fr_shared_update(fr_shared_metric *metric, const double *x);

/* v = H^-1 v, for that guess H. */
void fr_shared_solve(const fr_shared_metric *metric, double *v);

#endif
