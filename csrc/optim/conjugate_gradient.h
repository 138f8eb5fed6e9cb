/* Preconditioned conjugate gradients for H x = b, with H an objective's linearised Hessian. */
#ifndef FR_CONJUGATE_GRADIENT_H
#define FR_CONJUGATE_GRADIENT_H

#include "optim/objective.h"

/* Shares of the greatest curvature: below the first, a direction usually counts as flat; below the
 * second, products cannot tell it from one that is. */
#define FR_FLAT 1e-14
#define FR_FAINTEST 1e-22

typedef struct {
    fr_objective *objective;
    double *inverse; /* the diagonal preconditioner's; the caller fills it */
    bool *held;      /* unknowns that stay at zero: fr_cg_linearise zeroes their `inverse` */
    double *residual, *direction, *product;
    double size;   /* residual' inverse residual */
    double energy; /* b'x / 2, which grows to its value at the solution */
    int64_t products, solves;
    bool curved;     /* false once `direction` has shown no positive curvature */
    double span;     /* direction' direction / inverse */
    double stiffest; /* the most curvature seen per unit of that */
    double flat;     /* a curvature below this share of that counts as none */
} fr_cg;

fr_status fr_cg_init(fr_cg *cg, fr_objective *objective);

/* Fixes the Hessian at x, and takes its diagonal as the preconditioner. */
fr_status fr_cg_linearise(fr_cg *cg, const double *x);

/* Whether the rounding of the input may give a flat direction a curvature that products see. */
static inline bool fr_is_coarse(const fr_objective *o) {
    return 4 * fr_coarsest(o) * fr_coarsest(o) > FR_FLAT && !o->underdetermined;
}

/* The most of v'H v / 2 that the rounding of the input can account for. */
double fr_cg_rounding(const fr_cg *cg, const double *v);

/* Sets x to zero. The right side b must stand in cg->residual. */
void fr_cg_start(fr_cg *cg, double *x);

/* One iteration. `moved` is false, and x unchanged, if the curvature found was negative or
 * lost in rounding. */
fr_status fr_cg_step(fr_cg *cg, double *x, bool *moved);

#endif
