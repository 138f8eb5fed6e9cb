/* The penalty on the coefficients b of a linear predictor, intercept apart:
 *
 *     sum over j of factor[j] (l1 |b[j]| + l2 b[j]^2 / 2),  with lower[j] <= b[j] <= upper[j].
 *
 * fr_penalty states it in the user's units. fr_scaled_penalty is the same for a solver's unknowns,
 * which belong to scaled columns. Neither sees X. */
#ifndef FR_PENALTY_PENALTY_H
#define FR_PENALTY_PENALTY_H

#include "runtime/run.h"

#include <math.h>

/* The caller owns the arrays, which have an entry per column. NULL stands for factors of 1, or for
 * no bound. */
typedef struct {
    double l1, l2;
    bool for_sum; /* they are set against the weighted sum of the loss, not its mean */
    const double *factor, *lower, *upper;
} fr_penalty;

/* The same penalty against the mean of the loss, where the weights add up to `weight`. */
fr_penalty fr_against_mean(fr_penalty p, double weight);

/* Its value at `outputs` rows of an intercept and `columns` slopes. */
double fr_penalty_value(const fr_penalty *p, const double *coef, int64_t outputs, int64_t columns);

/* One coefficient's part. */
typedef struct {
    double l1, l2, lower, upper;
} fr_term;

static inline fr_term fr_term_of(const fr_penalty *p, int64_t j) {
    const double factor = p->factor ? p->factor[j] : 1;
    return (fr_term){factor > 0 ? factor * p->l1 : 0, factor > 0 ? factor * p->l2 : 0,
                     p->lower ? p->lower[j] : -INFINITY, p->upper ? p->upper[j] : INFINITY};
}

static inline bool fr_is_smooth(const fr_penalty *p) {
    return p->l1 == 0 && !p->lower && !p->upper;
}

static inline bool fr_is_unpenalised(fr_term t) { return t.l1 == 0 && t.l2 == 0; }
static inline bool fr_is_unbounded(fr_term t) {
    return t.lower == -INFINITY && t.upper == INFINITY;
}

static inline double fr_within(double x, double lower, double upper) {
    return x < lower ? lower : x > upper ? upper : x;
}

/* The term that keeps its coefficient where an infinite penalty would: as near zero as it may be.
 */
static inline fr_term fr_fixed_term(fr_term t) {
    const double at = fr_within(0, t.lower, t.upper);
    return (fr_term){0, 0, at, at};
}

/* The term for an unknown x whose coefficient is x scale. A scale of zero fixes x at zero. */
fr_term fr_scale_term(fr_term t, double scale);

typedef struct {
    int64_t size;
    fr_term *terms;
    double alpha; /* multiplies every l1 and l2, so that a path need change nothing else */
    /* If not zero: unknowns this far apart have the same term, and adding one number to them all
     * changes nothing but the penalty. */
    int64_t period;
} fr_scaled_penalty;

static inline double fr_l1(const fr_scaled_penalty *p, int64_t j) {
    return p->alpha * p->terms[j].l1;
}
static inline double fr_l2(const fr_scaled_penalty *p, int64_t j) {
    return p->alpha * p->terms[j].l2;
}

/* The penalty at `to` less that at `from`, which may be NULL for zeros. */
double fr_penalty_change(const fr_scaled_penalty *p, const double *from, const double *to);

/* Whether the penalty has no derivative by unknown j at x: on a bound, or at the lasso's zero. */
static inline bool fr_on_kink(const fr_scaled_penalty *p, int64_t j, double x) {
    return x == p->terms[j].lower || x == p->terms[j].upper || (x == 0 && fr_l1(p, j) > 0);
}

/* The next kink from x, upwards if `direction` is positive and else downwards. May be infinite. */
static inline double fr_next_kink(const fr_scaled_penalty *p, int64_t j, double x,
                                  double direction) {
    const double bound = direction > 0 ? p->terms[j].upper : p->terms[j].lower;
    const bool passes_zero = direction > 0 ? x < 0 && bound > 0 : x > 0 && bound < 0;
    return passes_zero && fr_l1(p, j) > 0 ? 0 : bound;
}

/* A derivative within this share of l1 is a tie, so the twin of a column in use stays at zero. */
#define FR_TIE 1e-12

/* The least subgradient by unknown j at x, where the rest of the objective has `derivative`. */
static inline double fr_subgradient(const fr_scaled_penalty *p, int64_t j, double x,
                                    double derivative) {
    const double l1 = fr_l1(p, j);
    if (x == 0 && fabs(derivative) <= l1 * (1 + FR_TIE)) return 0;
    const double total = derivative + fr_l2(p, j) * x + copysign(l1, x == 0 ? -derivative : x);
    if (x != p->terms[j].lower && x != p->terms[j].upper) return total;
    return x == (total > 0 ? p->terms[j].lower : p->terms[j].upper) ? 0 : total;
}

/* The x that minimises derivative x + curvature x^2 / 2 + l1 |x| within unknown j's bounds. */
static inline double fr_soft_threshold(const fr_scaled_penalty *p, int64_t j, double derivative,
                                       double curvature) {
    const double l1 = fr_l1(p, j);
    const bool zero = fabs(derivative) <= l1 * (1 + FR_TIE);
    const double x = zero ? 0 : (copysign(l1, derivative) - derivative) / curvature;
    return fr_within(x, p->terms[j].lower, p->terms[j].upper);
}

/* By how much the derivative by an unknown at zero exceeds what alpha times its term can hold. */
static inline double fr_excess(fr_term t, double alpha, double derivative) {
    const double l1 = alpha * t.l1 * (1 + FR_TIE);
    if (t.lower != 0 && t.upper != 0) return fabs(derivative) - l1;
    return t.lower == t.upper ? -INFINITY : (t.lower == 0 ? -derivative : derivative) - l1;
}

/* The alpha below which unknown j leaves x, the point of its bounds nearest zero. */
double fr_entry_alpha(fr_term t, double x, double derivative);

/* Whether the penalty alone decides the common shift of the unknowns a period apart from j. */
static inline bool fr_decides_shift(const fr_scaled_penalty *p, int64_t j) {
    return fr_is_unbounded(p->terms[j]) && !fr_is_unpenalised(p->terms[j]);
}

/* Adds to each such set of unknowns the number that minimises their penalty. Without l2, one of
 * each set is then zero. */
void fr_shift_to_least(const fr_scaled_penalty *p, double *x);

/* For least squares whose loss and gradient at x are given: the duality gap, a bound on how far
 * the objective is above its minimum. Terms without l1 or on a bound add only an estimate. */
double fr_duality_gap(const fr_scaled_penalty *p, const double *x, const double *gradient,
                      double loss);

#endif
