/* The links for a mean that is a chance p. Each gives -log p and -log q, where q = 1 - p, with
 * their derivatives by the score; all of them are convex, and accurate far into both tails. */
#ifndef FR_CHANCES_H
#define FR_CHANCES_H

#include "loss/pointwise.h"
#include "simd/special.h"

typedef struct {
    vec p;
    pointwise yes, no;
} chance;

/* For a link that is symmetric about zero, from the two sides at |z|. */
FR_INLINE chance mirrored(vec z, vec larger, vec smaller, pointwise likely, pointwise rare) {
    vmask up = (vmask)(z > 0.0);
    return (chance){vselect(up, larger, smaller),
                    {vselect(up, likely.value, rare.value), vselect(up, likely.slope, -rare.slope),
                     vselect(up, likely.curvature, rare.curvature)},
                    {vselect(up, rare.value, likely.value), vselect(up, rare.slope, -likely.slope),
                     vselect(up, rare.curvature, likely.curvature)}};
}

FR_INLINE chance logit_chance(vec z) {
    vec a = vabs(z), e = vexp_negative(-a), larger = 1.0 / (1.0 + e), smaller = e * larger;
    vec value = vlog1p_positive(e), second = larger * smaller;
    return mirrored(z, larger, smaller, (pointwise){value, -smaller, second},
                    (pointwise){value + a, larger, second});
}

FR_INLINE chance probit_chance(vec z) {
    const double peak = 0.3989422804014327; /* of the density */
    vec a = vabs(z), tail = vscaled_normal_tail(a), e = vexp_negative(-0.5 * a * a);
    vec smaller = e * tail, larger = 1.0 - smaller, inverse = 1.0 / larger;
    vec up = peak * e * inverse, down = peak / tail; /* the density over each chance */
    vec second = vselect((vmask)(a > 1e4), vset(1), down * (down - a));
    return mirrored(z, larger, smaller,
                    (pointwise){vlog1p_positive(smaller * inverse), -up, up * (up + a)},
                    (pointwise){0.5 * a * a - vlog_normal(tail), down, second});
}

/* q = exp(-exp z) */
FR_INLINE chance cloglog_chance(vec z) {
    vec rate = vexponentials(z).exp, floored = vmax(vset(1e-200), rate);
    exponentials q = vexponentials(-floored);
    vec odds = q.exp / -q.expm1, hazard = floored * odds;
    vec value = vselect((vmask)(z < -400.0), -z, vlog1p_positive(odds));
    return (chance){-q.expm1,
                    {value, -hazard, hazard * vmax(vset(0), hazard - 1.0 + floored)},
                    {rate, rate, rate}};
}

FR_INLINE chance log_chance(vec z) {
    exponentials p = vexponentials(z);
    vec odds = p.exp / -p.expm1;
    return (chance){
        p.exp, {-z, vset(-1), vset(0)}, {vlog1p_positive(odds), odds, odds * (1.0 + odds)}};
}

FR_INLINE chance identity_chance(vec z) {
    vec up = 1.0 / z, down = 1.0 / (1.0 - z);
    return (chance){z, {-vlog(z), -up, up * up}, {vlog1p_positive(z * down), down, down * down}};
}

FR_INLINE chance chance_at(fr_link link, vec z) {
    switch (link) {
    case FR_LOGIT: return logit_chance(z);
    case FR_PROBIT: return probit_chance(z);
    case FR_CLOGLOG: return cloglog_chance(z);
    case FR_LOG_LINK: return log_chance(z);
    default: return identity_chance(z);
    }
}

/* fr_loss.start */
static inline fr_loss_traits start_chances(fr_link link, double *share) {
    const double p = fmin(fmax(*share, 1e-300), 1 - 1e-16);
    fr_loss_traits traits = {.negligible = 1e-16 * p * (1 - p),
                             .concentration = 0.5 / fmin(p, 1 - p) - 1,
                             .unbounded = *share <= 0 || *share >= 1};
    if (link == FR_LOGIT) {
        *share = log(p / (1 - p));
    } else if (link == FR_PROBIT) { /* Polya's approximation */
        *share = copysign(sqrt(fmax(-M_PI / 2 * log(4 * p * (1 - p)), 0)), p - 0.5);
        traits.sharpness = 20;
    } else if (link == FR_CLOGLOG) {
        *share = log(-log1p(-p));
        traits.sharpness = 100;
    } else {
        traits.unbounded = link == FR_LOG_LINK && *share <= 0;
        traits.lowest = link == FR_LOG_LINK ? -INFINITY : 0;
        traits.highest = link == FR_IDENTITY;
        traits.edge = true;
        *share = link == FR_LOG_LINK ? log(fmin(p, 0.999)) : fmin(fmax(p, 1e-6), 1 - 1e-6);
    }
    return traits;
}

#endif
