/* Proximal Newton: minimises a smooth objective plus a penalty, by steps to the minimum of the
 * objective's quadratic model plus that penalty. It never sees data. */
#ifndef FR_OPTIM_PROXIMAL_NEWTON_H
#define FR_OPTIM_PROXIMAL_NEWTON_H

#include "optim/minimize.h"
#include "optim/projected_cg.h"
#include "optim/quadratic.h"

typedef struct {
    fr_objective *objective;
    const fr_scaled_penalty *penalty;
    /* The caller writes the start to at.x. After an iteration, `value` includes the penalty, and
     * `gap` is what the model promised for the step. */
    fr_point at;
    double value, gap;
    /* The Hessian is held as a matrix. Set once products prove the dearer way; may be set early. */
    bool by_matrix;
    bool hard; /* products have failed */
    /* The last solve of a quadratic was exact and well conditioned, so at.value and at.gradient
     * hold at the minimum without an evaluation. */
    bool exact;

    fr_point next;
    double *target, *target_gradient, *step;
    fr_quadratic matrix;
    fr_projected_cg cg;
    int64_t stride;
    int64_t presses; /* iterations since the gap was first within the goal */
    bool in_float32, stale;
    bool on_path;     /* see fr_proximal_expect_path */
    int64_t steps;    /* since the start */
    double wasted;    /* steps on a path that a fresh matrix would have saved */
    double restraint; /* Levenberg's: added to the matrix's diagonal after a step went too far */
    double drift;     /* how far x has moved since the Hessian was taken, as a scaled length */
    double diagonal_drift; /* the same, for the diagonal of the products */
} fr_proximal;

/* The run owns the memory, some of which is allocated during later iterations. */
fr_status fr_proximal_init(fr_objective *objective, const fr_scaled_penalty *penalty,
                           fr_proximal *n);

/* Gives it the exact matrix of a quadratic objective, which it takes over with its factor. */
void fr_proximal_take_matrix(fr_proximal *n, const fr_quadratic *matrix);

/* Says that it will solve for at least so many penalties, among which a matrix's cost is shared. */
void fr_proximal_expect_path(fr_proximal *n, int64_t solves);

/* Call before the first iteration, and whenever at.x or the penalty has changed. */
fr_status fr_proximal_start(fr_proximal *n);

/* The same, where the caller has written the value and the gradient too. */
void fr_proximal_resume(fr_proximal *n);

/* Moves to the point next.x if the value is lower there, and then is as fr_proximal_start. */
fr_status fr_proximal_try(fr_proximal *n);

/* Iterates until the minimum, or until the gap has shrunk by the factor `progress`, which then
 * leaves the outcome at FR_ITERATION_LIMIT. On a quadratic, a factor of 1 asks for one rough step.
 * Carries on the search's count and curve. */
fr_status fr_proximal_minimize(fr_proximal *n, const fr_options *options, double progress,
                               fr_search *search);

/* The cost of a Hessian and its factor, in evaluations; infinite if they are too large to hold. */
double fr_matrix_cost(const fr_objective *objective);

#endif
