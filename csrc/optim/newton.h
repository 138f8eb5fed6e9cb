/* The factored Hessian that Newton's method, and those that build on it, solve with. */
#ifndef FR_OPTIM_NEWTON_H
#define FR_OPTIM_NEWTON_H

#include "optim/direction.h"

/* Pivots below these are lost in the rounding of an equilibrated float64 or float32 Hessian. */
#define FR_LEAST_PIVOT 1e-13
#define FR_LEAST_FLOAT32_PIVOT 2e-5
enum { FR_LARGEST_MATRIX = 8192 }; /* unknowns: beyond this a factor takes many seconds */

typedef struct {
    fr_objective *objective;
    fr_factor factor; /* allocated at the first update */
    int64_t stride;
    bool in_float32;
    bool nearly_singular; /* see fr_direction */
    double noise;         /* the derivative that the input's rounding can give a flat direction */
    double goal;          /* gaps far below this are not worth a step */
    /* Orthonormal rows that span R'^-1 e, for each unknown e that the factor keeps but steps may
     * not move. */
    double *fixed;
    int64_t fixed_count;
} fr_metric;

static inline fr_metric fr_metric_for(fr_objective *objective, int64_t stride) {
    return (fr_metric){
        .objective = objective, .stride = stride, .in_float32 = objective->offers_float32};
}

/* Takes the Hessian at x and equilibrates it, without factoring. */
fr_status fr_metric_sample(fr_metric *metric, const double *x);

/* Factors what was sampled. If that is too near singular to trust, takes it again in double
 * precision and then from all terms; both choices last. */
fr_status fr_metric_factor(fr_metric *metric, const fr_point *at);

/* v = H^-1 v. Along a direction of no measurable curvature the result is
 * zero, unless v is large enough there to matter. */
void fr_metric_solve(const fr_metric *metric, double *v);

/* Whether the Hessian's matrix is small enough to hold, and of use. */
bool fr_hessian_fits(const fr_objective *objective);

/* The cost of taking and factoring a Hessian, in evaluations. */
double fr_hessian_cost(const fr_objective *objective, int64_t stride);

enum { FR_USUAL_PRODUCTS = 200 }; /* that conjugate gradients take for an exact step */

/* Whether an exact Newton step costs less with the matrix than by conjugate gradients. */
static inline bool fr_hessian_is_cheap(const fr_objective *objective) {
    return fr_hessian_fits(objective) && fr_hessian_cost(objective, 1) < FR_USUAL_PRODUCTS;
}

#endif
