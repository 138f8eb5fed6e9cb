/* Where a search starts. `penalty` is what proximal Newton adds to the objective, or NULL. */
#ifndef FR_GLM_START_H
#define FR_GLM_START_H

#include "glm/objective.h"

/* Turns the user's parameters in x into unknowns. */
void fr_read_start(const fr_glm_objective *o, double *x);

/* Far out the curvature vanishes, so a start with over twice the null model's objective is no
 * help. Replaces such an x with the null model. */
fr_status fr_reject_bad_start(fr_glm_objective *o, const fr_scaled_penalty *penalty, double *x);

/* Moves x from the null model to the optimum of a sample of the rows, where that saves passes. */
fr_status fr_start_from_sample(fr_glm_objective *o, const fr_scaled_penalty *penalty, double *x);

/* For a smooth penalty, sets the unknowns x: to the user's parameters that it holds, if the start
 * is warm; otherwise to the null model, or to the optimum of a smaller problem if that pays. */
fr_status fr_glm_start(fr_glm_objective *o, const fr_settings *settings, double *x);

#endif
