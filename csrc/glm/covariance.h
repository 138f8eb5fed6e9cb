/* Least squares from the covariances of X and y. After one pass over the data, every target and
 * every penalty is a problem in as many unknowns as there are columns. */
#ifndef FR_GLM_COVARIANCE_H
#define FR_GLM_COVARIANCE_H

#include "glm/objective.h"
#include "lstsq/ls_system.h"

typedef struct fr_covariance {
    ls_system system; /* whose factor holds the covariances, in the system's scales */
    fr_columns columns;
    int64_t target; /* the caller's to set */
} fr_covariance;

/* Whether the problem is least squares, and this the cheaper way to `solves` fits of each target.
 */
bool fr_covariance_pays(const fr_run *run, const fr_problem *problem, int64_t solves);

/* Fails on values that are not finite. The run owns the memory. */
fr_status fr_new_covariance(fr_run *run, const fr_problem *problem, fr_covariance **c);

/* fr_glm_init without the penalty, for c->target. The function makes no pass over the data. */
fr_status fr_covariance_objective(const fr_covariance *c, const fr_problem *problem,
                                  fr_glm_objective *o);

#endif
