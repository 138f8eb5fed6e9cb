/* The model without slopes. */
#ifndef FR_GLM_NULL_H
#define FR_GLM_NULL_H

#include "glm/objective.h"

/* Sets o->null_model to the intercepts and extras that fit y without slopes, and the traits of the
 * loss on that y. With an offset the fit is approximate, but inside the loss's range if any
 * intercept is. */
fr_status fr_glm_fit_null(fr_glm_objective *o);

#endif
