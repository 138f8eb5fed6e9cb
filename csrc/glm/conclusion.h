/* What follows the search for a generalised linear model. */
#ifndef FR_GLM_CONCLUSION_H
#define FR_GLM_CONCLUSION_H

#include "glm/glm.h"

/* Examines the end x of a search, where the objective may be flat for two reasons: the optimum
 * lies at infinity, which is reported, or columns are dependent, and the shortest coefficients
 * are then chosen. Leaves the user's coefficients in x. */
fr_status fr_glm_conclude(fr_glm_objective *o, fr_options options, double *x,
                          fr_glm_result *result);

#endif
