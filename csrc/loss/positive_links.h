/* The identity, log and inverse links, for families whose mean mu is positive.
 *
 * Such a family states half its deviance with the derivatives by log mu, in which form none of
 * them has a unit that could overflow; the chain rule here does the rest. y should be of about
 * unit size: the caller scales it, which changes the deviance by a constant factor. */
#ifndef FR_LOSS_POSITIVE_LINKS_H
#define FR_LOSS_POSITIVE_LINKS_H

#include "loss/pointwise.h"
#include "simd/special.h"

/* A formula reads the forms that suit it, and the compiler drops the others. */
typedef struct {
    vec mu, inverse, log;
} mean_forms;

/* `expected` is the mean of `curvature` over y. A family leaves it zero if it is convex. */
typedef struct {
    vec value, derivative, curvature, expected;
} by_log_mean;

typedef by_log_mean deviance_formula(fr_family family, mean_forms mean, vec y);

FR_INLINE mean_forms mean_at(fr_link link, vec z) {
    if (link == FR_LOG_LINK) return (mean_forms){vexponentials(z).exp, vexponentials(-z).exp, z};
    return link == FR_IDENTITY ? (mean_forms){z, 1.0 / z, vlog(z)}
                               : (mean_forms){1.0 / z, z, -vlog(z)};
}

FR_INLINE double positive_rows(deviance_formula *formula, bool positive, fr_link link,
                               const fr_loss_rows *rows, double *predictors, double *curvature) {
    fr_loss_rows r = *rows;
    r.family.link = link;
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        vec z = vload(predictors + i), w = vload(r.weight + i);
        by_log_mean at = formula(r.family, mean_at(link, z), vload(r.y + i));
        vec rate = vset(1), barrier = vset(0); /* the rate is of log mu by z */
        if (link != FR_LOG_LINK) {
            const double sign = link == FR_IDENTITY ? 1 : -1;
            rate = sign / z;
            at.curvature -= sign * at.derivative;
            if (positive) at.value = vselect((vmask)(z > 0.0), at.value, vset(INFINITY));
        }
        vec derivative = vweigh(w, at.derivative * rate);
        sum += vweigh(w, at.value);
        if (link != FR_LOG_LINK && r.family.barrier) { /* z - 1 - log z */
            barrier = barrier_weight(r.family, w);
            sum += vweigh(barrier, z - 1.0 - vlog(z));
            derivative += vweigh(barrier, 1.0 - vabs(rate));
        }
        vstore(predictors + i, derivative);
        if (!curvature) continue;
        /* Near the fit this is Newton's method still; far from it, a step is shortened. */
        vec second = vmax(vmax(vset(0), at.expected / 8.0), at.curvature);
        second = vweigh(w, second * rate * rate);
        if (link != FR_LOG_LINK) second += vweigh(barrier, rate * rate);
        vstore(curvature + i, second);
    }
    return vsum(sum);
}

/* fr_loss.evaluate. Unless `positive`, mu may have either sign. */
FR_INLINE double evaluate_positive(deviance_formula *formula, bool positive,
                                   const fr_loss_rows *rows, double *z, double *curvature) {
    switch (rows->family.link) {
    case FR_LOG_LINK: return positive_rows(formula, positive, FR_LOG_LINK, rows, z, curvature);
    case FR_INVERSE: return positive_rows(formula, positive, FR_INVERSE, rows, z, curvature);
    default: return positive_rows(formula, positive, FR_IDENTITY, rows, z, curvature);
    }
}

/* fr_loss.start, for a variance that goes as mu^power. */
static inline fr_loss_traits start_positive(fr_link link, double power, double *mean,
                                            double mean_square) {
    const double mu = *mean > 0 ? *mean : fmax(sqrt(mean_square) / 8, 1e-30);
    *mean = link == FR_LOG_LINK ? log(mu) : link == FR_INVERSE ? 1 / mu : mu;
    /* The curvature goes as a power of mu, whose spread is at most that of y. */
    const double order = 2 - power + (link == FR_LOG_LINK ? 0 : link == FR_INVERSE ? 2 : -2);
    const double spread = fmax(mean_square / mu / mu - 1, 0);
    return (fr_loss_traits){.negligible = 1e-29 * (1 + mean_square),
                            .concentration = fmin(order * order, 1) * spread,
                            .sampling_mean = power > 0 && order > 0 && mean_square > 0 ? mu : 0,
                            .highest = link == FR_LOG_LINK ? 0 : INFINITY,
                            .unbounded = link == FR_LOG_LINK && mean_square == 0};
}

#endif
