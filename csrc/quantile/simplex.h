/* The simplex method on the program of quantile regression, with Barrodale and Roberts' long steps.
 *
 * A vertex is a plane through as many rows, the basis, as it has unknowns. A step takes one of them
 * out of the basis, and turns the plane about the others for as long as the loss falls. With few
 * columns that is cheaper than the interior-point method, which remains for penalties, ties and
 * poor conditioning. It keeps a standardised copy of the rows. */
#ifndef FR_QUANTILE_SIMPLEX_H
#define FR_QUANTILE_SIMPLEX_H

#include "quantile/program.h"

/* Starts from solution->b. The result is `optimal` only if the dual solution proves that it is the
 * one optimum. Otherwise b is left as it was. */
fr_status fr_simplex(fr_run *run, const fr_quantile_program *program,
                     fr_quantile_solution *solution);

#endif
