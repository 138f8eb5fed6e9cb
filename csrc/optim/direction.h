/* A rule for choosing the next step. An optimiser is one of these under fr_minimize. */
#ifndef FR_DIRECTION_H
#define FR_DIRECTION_H

#include "optim/objective.h"

typedef struct fr_direction fr_direction;

struct fr_direction {
    fr_objective *objective;
    /* The step to the minimum of the rule's quadratic model. Its *gap*, -gradient'step / 2,
     * estimates how far the value is above the least. A gap within `goal` ends the search, so a
     * rule that is `sound` makes sure of such a gap before it returns. */
    fr_status (*propose)(fr_direction *self, const fr_point *at, double goal, double *step);
    /* Optional: x moved by s, which was `length` times the proposal, and the gradient by y. */
    void (*learn)(fr_direction *self, const double *s, const double *y, double length);
    /* Optional: the proposal led nowhere. Returns whether the next one will differ. */
    bool (*restart)(fr_direction *self);
    bool sound;
    /* After a proposal within the goal: a factor that has the Hessian's null vectors, or NULL. */
    const fr_factor *factor;
};

/* Each is allocated in the objective's run, and is NULL if that fails. */
fr_direction *fr_newton(fr_objective *objective);
fr_direction *fr_newton_cg(fr_objective *objective);
fr_direction *fr_lbfgs(fr_objective *objective);
/* Combines the three by their costs. */
fr_direction *fr_adaptive(fr_objective *objective);

/* Newton's method, with the matrix or without it, whichever is cheaper. */
fr_direction *fr_exact_newton(fr_objective *objective);

static inline double fr_gap(const fr_point *at, const double *step, int64_t size) {
    return -0.5 * fr_dot(at->gradient, step, size);
}

#endif
