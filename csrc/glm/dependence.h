/* Dependent columns, where the Hessian is known only by its products. */
#ifndef FR_GLM_DEPENDENCE_H
#define FR_GLM_DEPENDENCE_H

#include "glm/objective.h"
#include "optim/conjugate_gradient.h"

/* The run owns the arrays. */
typedef struct {
    fr_glm_objective *o;
    fr_cg cg;
    double *probe;    /* a random vector's part along the directions of next to no curvature */
    int64_t products; /* that it took to find */
    bool settled;     /* false if the products ran out: `probe` then means nothing */
    bool found;
    /* If those directions owe a curvature to the rounding of the input: the probe's error. */
    double blur;
    /* Once they are found one by one: the unknowns that take part, and the factor of their Hessian.
     */
    int64_t *members;
    fr_factor factor;
    double *out, *spare;
} fr_dependence;

/* Looks for such directions at x. */
fr_status fr_find_dependence(fr_glm_objective *o, const double *x, fr_dependence *d);

/* Once they are found, moves x along them to the shortest slopes in the user's units. `shortest`
 * comes back false if that could not be done to rounding; x may then fit less well. */
fr_status fr_shorten_dependent(fr_dependence *d, double *x, bool *shortest);

/* A search that has followed rounding has also fitted the other unknowns to it. Unless this gives
 * NULL, search again with the unknowns that it marks held, and then shorten once more. */
bool *fr_redundant(const fr_dependence *d);

/* Shortens along the null vectors of d->factor, for which units do not matter. */
fr_status fr_shorten_by_factor(fr_dependence *d, double *x);

#endif
