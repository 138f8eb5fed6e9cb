/* The links for a mean that is a probability p. Each gives -log p and -log q, where q = 1 - p, with
 * their derivatives by the predictor; all of them are convex, and accurate far into both tails. */
#ifndef FR_LOSS_BINOMIAL_LINKS_H
#define FR_LOSS_BINOMIAL_LINKS_H

#include "loss/pointwise.h"
#include "simd/special.h"

typedef struct {
    vec p;
    pointwise yes, no;
} probability;

/* For a link that is symmetric about zero, from the two sides at |z|. */
FR_INLINE probability mirrored(vec z, vec larger, vec smaller, pointwise likely, pointwise rare) {
    vmask up = (vmask)(z > 0.0);
    return (probability){
        vselect(up, larger, smaller),
        {vselect(up, likely.value, rare.value), vselect(up, likely.derivative, -rare.derivative),
         vselect(up, likely.curvature, rare.curvature)},
        {vselect(up, rare.value, likely.value), vselect(up, rare.derivative, -likely.derivative),
         vselect(up, rare.curvature, likely.curvature)}};
}

FR_INLINE probability logit_probability(vec z) {
    vec a = vabs(z), e = vexp_negative(-a), larger = 1.0 / (1.0 + e), smaller = e * larger;
    vec value = vlog1p_positive(e), second = larger * smaller;
    return mirrored(z, larger, smaller, (pointwise){value, -smaller, second},
                    (pointwise){value + a, larger, second});
}

FR_INLINE probability probit_probability(vec z) {
    const double peak = 0.3989422804014327; /* of the density */
    vec a = vabs(z), tail = vscaled_normal_tail(a), e = vexp_negative(-0.5 * a * a);
    vec smaller = e * tail, larger = 1.0 - smaller, inverse = 1.0 / larger;
    vec up = peak * e * inverse, down = peak / tail; /* the density over each probability */
    vec second = vselect((vmask)(a > 1e4), vset(1), down * (down - a));
    return mirrored(z, larger, smaller,
                    (pointwise){vlog1p_positive(smaller * inverse), -up, up * (up + a)},
                    (pointwise){0.5 * a * a - vlog_normal(tail), down, second});
}

/* q = exp(-exp z) */
FR_INLINE probability cloglog_probability(vec z) {
    vec rate = vexponentials(z).exp, floored = vmax(vset(1e-200), rate);
    exponentials q = vexponentials(-floored);
    vec odds = q.exp / -q.expm1, hazard = floored * odds;
    vec value = vselect((vmask)(z < -400.0), -z, vlog1p_positive(odds));
    return (probability){-q.expm1,
                         {value, -hazard, hazard * vmax(vset(0), hazard - 1.0 + floored)},
                         {rate, rate, rate}};
}

FR_INLINE probability log_probability(vec z) {
    exponentials p = vexponentials(z);
    vec odds = p.exp / -p.expm1;
    return (probability){
        p.exp, {-z, vset(-1), vset(0)}, {vlog1p_positive(odds), odds, odds * (1.0 + odds)}};
}

FR_INLINE probability identity_probability(vec z) {
    vec up = 1.0 / z, down = 1.0 / (1.0 - z);
    return (probability){
        z, {-vlog(z), -up, up * up}, {vlog1p_positive(z * down), down, down * down}};
}

FR_INLINE probability probability_at(fr_link link, vec z) {
    switch (link) {
    case FR_LOGIT: return logit_probability(z);
    case FR_PROBIT: return probit_probability(z);
    case FR_CLOGLOG: return cloglog_probability(z);
    case FR_LOG_LINK: return log_probability(z);
    default: return identity_probability(z);
    }
}

FR_INLINE double outcome_rows(fr_link link, const fr_loss_rows *rows, double *predictors,
                              double *curvature) {
    const fr_loss_rows r = *rows;
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        vec z = vload(predictors + i), y = vload(r.y + i), w = vload(r.weight + i);
        vec yes = w * y, no = w * (1.0 - y);
        probability at = probability_at(link, z);
        if (link == FR_LOG_LINK || link == FR_IDENTITY) {
            /* A little of each outcome in every row is the barrier. */
            no += barrier_weight(r.family, w);
            if (link == FR_IDENTITY) yes += barrier_weight(r.family, w);
            vmask inside = (vmask)((link == FR_IDENTITY ? z * (1.0 - z) : -z) > 0.0);
            sum += vweigh(w, vkeep(~inside, vset(INFINITY)));
        }
        sum += vweigh(yes, at.yes.value) + vweigh(no, at.no.value);
        vstore(predictors + i, vweigh(yes, at.yes.derivative) + vweigh(no, at.no.derivative));
        if (curvature)
            vstore(curvature + i, vweigh(yes, at.yes.curvature) + vweigh(no, at.no.curvature));
    }
    return vsum(sum);
}

/* fr_loss.evaluate for -y log p - (1 - y) log q. */
static inline double evaluate_outcomes(const fr_loss_rows *rows, double *z, double *curvature) {
    switch (rows->family.link) {
    case FR_LOGIT: return outcome_rows(FR_LOGIT, rows, z, curvature);
    case FR_PROBIT: return outcome_rows(FR_PROBIT, rows, z, curvature);
    case FR_CLOGLOG: return outcome_rows(FR_CLOGLOG, rows, z, curvature);
    case FR_LOG_LINK: return outcome_rows(FR_LOG_LINK, rows, z, curvature);
    default: return outcome_rows(FR_IDENTITY, rows, z, curvature);
    }
}

/* Replaces the share of events with a predictor that fits it. */
static inline fr_loss_traits start_binomial(fr_link link, double *share) {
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
        traits.boundary = true;
        *share = link == FR_LOG_LINK ? log(fmin(p, 0.999)) : fmin(fmax(p, 1e-6), 1 - 1e-6);
    }
    return traits;
}

/* fr_loss.start */
static inline fr_loss_traits start_outcomes(fr_family family, double *share, double mean_square) {
    (void)mean_square;
    return start_binomial(family.link, share);
}

#endif
