/* Truncated Newton: conjugate gradients on Hessian products, with a diagonal preconditioner. */
#ifndef FR_NEWTON_CG_H
#define FR_NEWTON_CG_H

#include "optim/conjugate_gradient.h"
#include "optim/direction.h"

/* Solves for the Newton step: loosely far from the minimum, and near it until the residual can
 * hide no gap above `goal`. `finished` is false if cg->products reached `budget` before that. */
fr_status fr_newton_cg_step(fr_cg *cg, const fr_point *at, double goal, int64_t budget,
                            double *step, bool *finished);

/* fr_newton_cg, with the unknowns that `held` marks left alone. It keeps the array, and may mark
 * more. */
fr_direction *fr_newton_cg_holding(fr_objective *objective, bool *held);

#endif
