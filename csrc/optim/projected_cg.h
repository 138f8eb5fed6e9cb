/* The minimum of a penalised quadratic whose matrix is known only by its products.
 *
 * Conjugate gradients run on the unknowns that are off the penalty's kinks or want to leave one,
 * each on its smooth piece. Those that pass its end are put back on it, and the gradients start
 * afresh. */
#ifndef FR_OPTIM_PROJECTED_CG_H
#define FR_OPTIM_PROJECTED_CG_H

#include "optim/objective.h"
#include "penalty/penalty.h"

typedef struct fr_free_unknown fr_free_unknown;

typedef struct {
    fr_objective *objective;
    const fr_scaled_penalty *penalty;
    double *diagonal; /* the caller's to fill, by `linearise` */
    double
        enough_share; /* the caller's to set: the squares need not fall below it times the goal */
    /* Of the last solve: its products, the factor by which the squared subgradient shrank, and the
     * ridge's bound on the gap that is left, which is infinite for a lasso. */
    int64_t products;
    double shrinkage, bound;

    fr_free_unknown *free;
    int64_t count;
    double *direction, *product, *moved_gradient;
} fr_projected_cg;

/* The run owns the memory. */
fr_status fr_projected_cg_init(fr_objective *objective, const fr_scaled_penalty *penalty,
                               fr_projected_cg *cg);

/* Moves x until the squared subgradient has shrunk by the factor `forcing`, and further if the
 * gain is within `goal`, since the search will end on it. Keeps the quadratic's `gradient` in
 * step. `finished` comes back false if `budget` products were not enough. */
fr_status fr_projected_cg_solve(fr_projected_cg *cg, double forcing, double goal, int64_t budget,
                                double *x, double *gradient, bool *finished);

#endif
