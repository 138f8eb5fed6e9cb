/* Gradient descent on a generalised linear model. */
#ifndef FR_GLM_DESCENT_H
#define FR_GLM_DESCENT_H

#include "glm/objective.h"

/* As fr_gradient_descent, but its steps are those of descent on the user's coefficients,
 * though the unknowns still belong to the standardised columns. */
fr_direction *fr_glm_raw_descent(fr_glm_objective *o, double rate);

/* Gradient descent never gets far enough to see an estimate run to infinity. If it ended at x after
 * a long crawl, Newton's method goes on from a copy of x, and sets result->separation. */
fr_status fr_glm_look_ahead(fr_glm_objective *o, fr_options options, const double *x,
                            fr_result *result);

#endif
