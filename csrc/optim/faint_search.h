/* Following faint curvature (see faint.h) where the Hessian is known only by its products.
 *
 * Newton-CG stops once the gradient could hide no gain along a curvature of 1e-11. Going on to the
 * gradient's rounding tells apart columns that differ by 1e-9 of their spread. */
#ifndef FR_FAINT_SEARCH_H
#define FR_FAINT_SEARCH_H

#include "optim/objective.h"

/* Moves x, where an ordinary search has ended, for as long as that gains over `goal`. A solve that
 * has found no such gain in `patience` products is given up. */
fr_status fr_follow_faint(fr_objective *objective, double goal, int64_t patience, double *x,
                          bool *moved);

#endif
