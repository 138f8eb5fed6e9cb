/* The loss of given coefficients, for scoring: it needs no statistics of X. */
#ifndef FR_GLM_COST_H
#define FR_GLM_COST_H

#include "glm/objective.h"

/* The weighted mean of the loss at the user's `coef`, without the penalty, in one pass. It is not
 * finite if the data is not, or if a score is outside the loss's range. */
fr_status fr_glm_cost(fr_run *run, const fr_glm *model, const double *coef, double *value);

#endif
