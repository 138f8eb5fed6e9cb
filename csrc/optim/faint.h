/* Curvature too faint for a Hessian matrix to hold.
 *
 * Two columns that differ by a share e of their spread give a curvature of e^2, which the matrix
 * loses from e = 1e-7 down. A Hessian product along their difference keeps it to about e = 1e-13,
 * because the difference is taken before it is squared. */
#ifndef FR_FAINT_H
#define FR_FAINT_H

#include "optim/objective.h"

/* `f` is the exact Hessian at at->x, factored with `tolerance`. Where the gradient slopes along one
 * of its null vectors by more than rounding explains, or x lies far along it, measures the
 * curvature there and factors again; the columns whose curvature is real are then kept. Otherwise
 * the objective is not called. */
fr_status fr_recover_faint(fr_objective *objective, const fr_point *at, double tolerance,
                           fr_factor *f);

double fr_least_kept_pivot(const fr_factor *f);

#endif
