/* Dependent columns give many optima. The answer is the one whose slopes, in the user's units, have
 * the least norm. */
#ifndef FR_GLM_MINIMUM_NORM_H
#define FR_GLM_MINIMUM_NORM_H

#include "glm/objective.h"

/* Turns the end x of a smooth search into the user's parameters for that optimum, and sets the
 * result's rank. A flat direction may instead turn out to be separation. */
fr_status fr_minimum_norm(fr_glm_objective *o, fr_options options, double *x, fr_result *result);

#endif
