/* Quantile regression on many rows, by Portnoy and Koenker's preprocessing.
 *
 * A fit to a sample tells on which side of the optimal plane most rows will lie. There the loss is
 * linear, so only the band of rows near the plane is solved for. If every other row then lies on
 * its expected side, that is the optimum of them all; otherwise the band is drawn again. */
#ifndef FR_QUANTILE_BAND_H
#define FR_QUANTILE_BAND_H

#include "linalg/factor.h"
#include "quantile/program.h"

/* Solves the program, in a band where that saves work. `gram` is its fr_quantile_factor with the
 * data's weights. With `near`, solution->b is already close, and no sample is needed. */
fr_status fr_solve_in_band(fr_run *run, const fr_quantile_program *program, const fr_factor *gram,
                           bool near, fr_quantile_solution *solution);

#endif
