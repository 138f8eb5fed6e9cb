/* Mehrotra's predictor-corrector method on the program of quantile regression, which Portnoy and
 * Koenker call Frisch-Newton. The L1 penalty is one more row for each coefficient.
 *
 * Near the end it converges faster than linearly, so it is run until only rounding is left: the
 * result is the optimal vertex, or a point within the optimal face if there are several. Ties do
 * not slow it, as they do the simplex method. It keeps ten doubles for each row. */
#ifndef FR_QUANTILE_INTERIOR_POINT_H
#define FR_QUANTILE_INTERIOR_POINT_H

#include "quantile/program.h"

/* Starts from solution->b. The result is not `optimal` if the program seems to have no minimum. */
fr_status fr_interior_point(fr_run *run, const fr_quantile_program *program,
                            fr_quantile_solution *solution);

#endif
