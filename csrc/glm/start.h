/* Where the search for a generalised linear model starts. */
#ifndef FR_GLM_START_H
#define FR_GLM_START_H

#include "glm/glm.h"

/* Sets the unknowns x: to the user's coefficients that it holds, if the start is warm and they are
 * of any use; otherwise to the null model, or to the optimum of a smaller problem if that pays. */
fr_status fr_glm_start(fr_glm_objective *o, const fr_glm_settings *settings, double *x);

#endif
