/* Penalised least squares from the centred normal equations. After one pass over the data, every
 * target and every penalty is a problem in as many unknowns as there are columns. */
#ifndef FR_COVARIANCE_H
#define FR_COVARIANCE_H

#include "lstsq/ls_system.h"
#include "optim/quadratic.h"

/* The unknowns are coef y_scale / scale. It points into itself, so it must not be copied. */
typedef struct {
    ls_system system;
    fr_penalty penalty;
    fr_quadratic quadratic;
    int64_t target, solves;
    double *x, *gradient;
    double loss; /* half the mean squared residual after a target's first solve, times y_scale^2 */
} fr_covariance;

/* Fails on values that are not finite. The run owns the memory. */
fr_status fr_covariance_init(fr_run *run, const fr_data *data, bool intercept, fr_covariance *c);

/* Turns to a target, with all slopes at zero. */
void fr_covariance_start(fr_covariance *c, int64_t target);

/* Moves to the optimum, and writes the user's coefficients, intercept first. */
fr_status fr_covariance_solve(fr_covariance *c, fr_strength strength, double tolerance,
                              double *coef, bool *finished);

/* Whether rounding in the normal equations may have cost a first solve more than a few digits. */
bool fr_covariance_is_coarse(const fr_covariance *c);

#endif
