/* With more columns than rows, ridge slopes lie in the span of the rows. For D the centred rows and
 * D D' = L L', the fit to the square L has the same linear predictor and the same penalty. */
#ifndef FR_GLM_WIDE_H
#define FR_GLM_WIDE_H

#include "glm/fit.h"

/* Whether that fit applies, and costs less than a search on X. */
bool fr_glm_is_wide(const fr_glm_objective *o);

/* Moves x to that fit's optimum, which is the true one but for the rounding of D D'. */
fr_status fr_glm_start_from_rows(fr_glm_objective *o, int64_t max_iterations, double *x);

#endif
