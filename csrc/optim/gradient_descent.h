/* Gradient descent: x -= rate gradient. */
#ifndef FR_OPTIM_GRADIENT_DESCENT_H
#define FR_OPTIM_GRADIENT_DESCENT_H

#include "optim/direction.h"

/* With a `rate` of zero it finds its own at each step, on the ladder ..., 0.1, 0.32, 1, 3.2, ...
 * `precondition` (NULL for none) makes it descend in other coordinates than the objective's.
 * Allocated in the objective's run, and NULL if that fails. */
fr_direction *fr_gradient_descent(fr_objective *objective, double rate,
                                  fr_preconditioner *precondition, void *context);

/* A rate below the direction's that keeps the value falling from at.x. Both points and `step` are
 * overwritten. */
fr_status fr_working_rate(fr_direction *descent, fr_point at, fr_point next, double *step,
                          double *rate);

#endif
