/* Preconditioned conjugate gradients for H x = b, with H an objective's linearised Hessian. */
#ifndef FR_OPTIM_CONJUGATE_GRADIENT_H
#define FR_OPTIM_CONJUGATE_GRADIENT_H

#include "optim/objective.h"

/* Shares of the greatest curvature: below the first, a direction usually counts as flat; below the
 * second, products cannot tell it from one that is. */
#define FR_FLAT 1e-14
#define FR_FLATTEST 1e-22

typedef struct {
    fr_objective *objective;
    double *inverse;    /* the diagonal preconditioner's; the caller fills it */
    double *correction; /* NULL, or v where that inverse is the diagonal less v v' */
    double *residual, *direction, *product;
    double squares; /* residual' inverse residual */
    double gap;     /* b'x / 2, which grows to the gap of the Newton step */
    int64_t products, solves;
    bool curved;              /* false once `direction` has shown no positive curvature */
    double direction_squares; /* direction' M direction, for the preconditioner M */
    double most_curvature;    /* seen per unit of that */
    double flat;              /* a curvature below this share of that counts as none */
} fr_cg;

fr_status fr_cg_init(fr_cg *cg, fr_objective *objective);

/* Fixes the Hessian at x, and takes its diagonal as the preconditioner, with the objective's
 * `rank_one` term if it has one and is strictly convex. */
fr_status fr_cg_linearise(fr_cg *cg, const double *x);

/* out = the preconditioner's inverse times v. They may be the same array. */
void fr_cg_precondition(const fr_cg *cg, const double *v, double *out);

/* Sets x to zero. The right side b must stand in cg->residual. */
void fr_cg_start(fr_cg *cg, double *x);

/* One iteration. `moved` is false, and x unchanged, if the curvature found was negative or
 * lost in rounding. */
fr_status fr_cg_step(fr_cg *cg, double *x, bool *moved);

#endif
