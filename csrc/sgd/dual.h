/* The problem of sgd/sgd.h, by steps that remember the slope g[i] last taken at each row:
 *
 *     w <- w + (g[i] - g) v[i] z[i] / (l2 + damping),    g[i] <- g,
 *
 * where g is the loss's slope at the score that the step itself leads to. This is stochastic dual
 * coordinate ascent on the objective + damping |w - centre|^2 / 2. Its steps have no noise at the
 * optimum, and none is too long or too short, whatever its row's length and weight v[i].
 *
 * The centre follows w, with momentum, whenever the damped problem is solved well enough: that is
 * the accelerated proximal point method. The damping falls while this takes few epochs. The
 * remembered slopes also bound the distance to the optimum, which decides when to stop. */
#ifndef FR_DUAL_H
#define FR_DUAL_H

#include "sgd/sgd.h"

/* The caller owns the arrays. */
typedef struct {
    int64_t first_class; /* that of the first score */
    double damping;      /* to start with */
    double one;          /* the intercept steps as the slope of a column of these would */
    double unit;         /* a usual size of a score */
    /* An epoch's rows, or NULL for those of positive weight. The `last` are never shuffled. */
    const int64_t *visits;
    int64_t visit_count, last;
    bool shuffle;
    uint64_t seed;
    int64_t epochs;
    /* A score is done once its gap is within tolerance * (min(objective, ceiling) + floor).
     * Each 128 epochs add as much again to the tolerance, up to eight times. */
    double tolerance, ceiling;
    const double *floors; /* one per score */
    bool warm;            /* the start may be better than the first epochs */
    bool trusting;        /* a fit that stays behind the known objective for long gives way to it */
} fr_dual_settings;

/* `coef` is as in fr_sgd_state: the start, and then the best fit met. `objectives` has one per
 * score: the least known from elsewhere or infinity, and then that of `coef`. The curve is the sum
 * of the best objectives so far. Fails with FR_NOT_FINITE if none is finite. */
fr_status fr_dual_ascent(fr_run *run, const fr_sgd_problem *problem,
                         const fr_dual_settings *settings, double *coef, double *objectives,
                         fr_sgd_report *report);

#endif
