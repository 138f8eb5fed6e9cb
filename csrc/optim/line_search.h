/* How far to go along a step. */
#ifndef FR_OPTIM_LINE_SEARCH_H
#define FR_OPTIM_LINE_SEARCH_H

#include "optim/objective.h"

/* Armijo's c1: the share of the fall that the slope promises which a step must deliver. */
#define FR_SUFFICIENT_DECREASE 1e-4
enum { FR_MOST_TRIALS = 60 }; /* so many halvings leave a step below the rounding of x */

/* Finds a `length` at which from->x + length step meets the strong Wolfe conditions, trying 1
 * first, and writes that point to `to`. Failing that it settles for a lower value, and failing
 * that sets `length` to zero. Values within `slack` of each other may differ by rounding alone,
 * and are then told apart by their slopes. The slope must shrink to the share `wolfe_c2` of the
 * first; zero stands for 0.9. */
fr_status fr_line_search(fr_objective *objective, const fr_point *from, const double *step,
                         double wolfe_c2, double slack, fr_point *to, double *length);

/* Evaluates to = from + length step, and the slope along `step` there. Outside the domain,
 * to->value is set to infinity. */
fr_status fr_step_to(fr_objective *objective, const fr_point *from, const double *step,
                     double length, fr_point *to, double *slope);

/* How far a value may be off by rounding alone. */
static inline double fr_rounding(double value) { return 1e-13 * __builtin_fabs(value); }

#endif
