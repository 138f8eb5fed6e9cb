/* The matrix of a Newton step in quantile regression. */
#ifndef FR_QUANTILE_SYSTEM_H
#define FR_QUANTILE_SYSTEM_H

#include "linalg/factor.h"
#include "quantile/program.h"

/* Factors sum_i weights[i] a a' + diag(diagonal) into `f`, where a = (1, s[i]) and NULL stands for
 * the data's own weights. The fixed unknowns, and those that depend on earlier ones, are dropped.
 * An ill-conditioned program gets a QR factorisation of its rows, and any other Cholesky's. */
fr_status fr_quantile_factor(fr_run *run, const fr_quantile_program *p, const double *weights,
                             const double *diagonal, fr_factor *f);

#endif
