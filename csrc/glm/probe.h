/* Lays an objective's derivatives open, so that tests can hold them against the reference. */
#ifndef FR_GLM_PROBE_H
#define FR_GLM_PROBE_H

#include "glm/objective.h"

/* At the user's `coef`, writes rows of `size` doubles to `out`, in the optimiser's unknowns: the
 * user's coefficients for v, the gradient, the Hessian's diagonal, the Hessian times v, and then
 * the upper triangle of the Hessian. */
fr_status fr_glm_probe(fr_run *run, const fr_problem *problem, const double *coef, const double *v,
                       bool in_float32, double *value, double *out);

#endif
