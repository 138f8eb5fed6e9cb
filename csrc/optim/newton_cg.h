/* Truncated Newton: conjugate gradients on Hessian products, with a diagonal preconditioner. */
#ifndef FR_OPTIM_NEWTON_CG_H
#define FR_OPTIM_NEWTON_CG_H

#include "optim/conjugate_gradient.h"
#include "optim/direction.h"

enum { FR_MOST_PRODUCTS = 10000 }; /* for one step, after which a restart does more good */

/* Solves for the Newton step: loosely far from the minimum, and near it until the residual can
 * hide no gap above `goal`. `finished` is false if cg->products reached `budget` before that. */
fr_status fr_newton_cg_step(fr_cg *cg, const fr_point *at, double goal, int64_t budget,
                            double *step, bool *finished);

#endif
