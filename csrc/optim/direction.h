/* A rule for choosing the next step. An optimiser is one of these under fr_minimize. */
#ifndef FR_OPTIM_DIRECTION_H
#define FR_OPTIM_DIRECTION_H

#include "optim/objective.h"

typedef struct fr_direction fr_direction;

struct fr_direction {
    fr_objective *objective;
    /* The step to the minimum of the rule's quadratic model. Its *gap*, -gradient'step / 2,
     * estimates how far the value is above the least. A gap within `goal` ends the search, so a
     * rule that is `reliable` makes sure of such a gap before it returns. */
    fr_status (*propose)(fr_direction *self, const fr_point *at, double goal, double *step);
    /* Optional: x moved by s, which was `length` times the proposal, and the gradient by y. */
    void (*learn)(fr_direction *self, const double *s, const double *y, double length);
    /* Optional: the proposal led nowhere. Returns whether the next one will differ. */
    bool (*restart)(fr_direction *self);
    bool reliable;
    /* After a proposal within the goal: a factor that has the Hessian's null vectors, or NULL. */
    const fr_factor *factor;

    /* With such a factor: one of its null vectors is only nearly one, and the value falls along it.
     */
    bool nearly_singular;

    /* The rest may be left zero. */

    /* The last proposal was cut short, so its gap may be far too low. */
    bool unsure;
    /* A direction in which the last proposal saw no positive curvature. */
    const double *concave;
    /* See fr_line_search: for a rule that needs a closer search than usual. */
    double wolfe_c2;
    /* In place of the line search, and with its contract. A verifier only measures such a rule's
     * progress, but for the last step, and not even that if the rule is `fixed`. */
    fr_status (*search)(fr_direction *self, const fr_point *from, const double *step, double slack,
                        fr_point *to, double *length);
    bool fixed;
    /* Its own search has left the value above that at the start. */
    bool diverging;
};

typedef enum { FR_AUTO, FR_NEWTON, FR_NEWTON_CG, FR_LBFGS, FR_BFGS, FR_DFP, FR_GD } fr_solver;

/* Each is allocated in the objective's run, and is NULL if that fails. */

/* The solver's rule, in the form that suits the objective. `rate` is as in fr_gradient_descent. */
fr_direction *fr_new_direction(fr_objective *objective, fr_solver solver, double rate);
fr_direction *fr_newton(fr_objective *objective);
fr_direction *fr_newton_cg(fr_objective *objective);
/* Each step starts from `precondition`, which may be NULL for the identity. */
fr_direction *fr_lbfgs(fr_objective *objective, fr_preconditioner *precondition, void *context);
/* Combines the three by their costs. */
fr_direction *fr_adaptive(fr_objective *objective);
fr_direction *fr_bfgs(fr_objective *objective);
fr_direction *fr_dfp(fr_objective *objective);
/* Newton's method for a Hessian that may be indefinite. */
fr_direction *fr_modified_newton(fr_objective *objective);

/* The multiple of the gradient to step by while nothing is known of the curvature. */
double fr_first_rate(const fr_objective *objective, const double *gradient);

/* Newton's method, with the matrix or without it, whichever is cheaper. */
fr_direction *fr_exact_newton(fr_objective *objective);

static inline double fr_gap(const fr_point *at, const double *step, int64_t size) {
    return -0.5 * fr_dot(at->gradient, step, size);
}

#endif
