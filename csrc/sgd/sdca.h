/* Stochastic dual coordinate ascent (SDCA) for the problem of sgd/sgd.h. Each row keeps a dual
 * variable g[i], the loss's derivative at its last visit, and a step applies only the change:
 *
 *     w <- w + (g[i] - g) v[i] z[i] / (l2 + damping),    g[i] <- g,
 *
 * where g is the derivative at the linear predictor that the step itself leads to. This solves the
 * objective + damping |w - centre|^2 / 2. Its steps have no noise at the optimum, and none is too
 * long or too short, whatever its row's length and weight v[i].
 *
 * The centre follows w, with momentum, whenever the damped problem is solved well enough: that is
 * the accelerated proximal point method. The damping falls while this takes few epochs. The duality
 * gap bounds the distance to the optimum, and decides when to stop. */
#ifndef FR_SGD_SDCA_H
#define FR_SGD_SDCA_H

#include "sgd/sgd.h"

/* The caller owns the arrays. */
typedef struct {
    int64_t first_class; /* that of the first output */
    double damping;      /* to start with */
    double one;          /* the intercept steps as the slope of a column of these would */
    double unit;         /* a usual size of the linear predictor */
    bool shuffle;
    uint64_t seed;
    int64_t epochs;
    /* An output is done once its gap is within tolerance * (min(objective, ceiling) + floor).
     * Each 128 epochs add as much again to the tolerance, up to eight times. */
    double tolerance, ceiling;
    const double *floors; /* one per output */
    bool warm;            /* the start may be better than the first epochs */
} fr_sdca_settings;

/* `coef` is as in fr_sgd_state: the start, and then the best fit met. The curve is the sum over the
 * outputs of their best objectives so far. Fails with FR_NOT_FINITE if none is finite. */
fr_status fr_sdca(fr_run *run, const fr_sgd_problem *problem, const fr_sdca_settings *settings,
                  double *coef, fr_sgd_report *report);

#endif
