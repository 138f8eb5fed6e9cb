/* The negative binomial, of variance mu + mu^2 / k, for y >= 0. Half of its deviance is
 *
 *     D = k log((k + mu) / (k + y)) - y log(mu (k + y) / (y (k + mu))).
 *
 * Both ratios are taken as 1 plus something, which suits any k, and counts of any size.
 *
 * Without an extra, family.parameter is the dispersion 1 / k. With one, the extra is the log of
 * the dispersion, and the loss is D + g(k) - g(k + y), with g as in vgamma_rest. That is minus the
 * log-likelihood, from a zero at which it becomes Poisson's half deviance as k grows. The
 * likelihood depends on the unit of y, so family.parameter is then what y has been divided by. */
#include "loss/positive_links.h"

static const double FAR_OUT = 350; /* a log mean whose mean can still be squared */
/* A variance that is above the mean by less than this share changes the loss only by rounding. */
static const double LEAST_EXCESS = 1e-7;

FR_INLINE by_log_mean formula(fr_family family, mean_forms mean, vec y) {
    const double k = 1 / family.parameter;
    vec mu = mean.mu, beyond = vset(0);
    if (family.link == FR_LOG_LINK) { /* far out on either side, the loss is a straight line */
        vec near = vmin(vset(FAR_OUT), vmax(vset(-FAR_OUT), mean.log));
        mu = vexponentials(near).exp, beyond = mean.log - near;
    }
    vec low = vmin(y, mu), high = vmax(y, mu), gap = high - low;
    vec apart = vmin(vset(1e300), k * gap / (low * (k + high)));
    vec terms = k * vlog1p_positive(gap / (k + low)) - y * vlog1p_positive(apart);
    vec inverse = 1.0 / (k + mu), share = k * inverse, derivative = share * (mu - y);
    return (by_log_mean){vselect((vmask)(mu > y), terms, -terms) + derivative * beyond, derivative,
                         share * mu * (k + y) * inverse,
                         family.link == FR_LOG_LINK ? vset(0) : share * mu};
}

FR_INLINE vec mean_of(fr_link link, vec z) {
    return link == FR_LOG_LINK ? vexponentials(vmin(vset(FAR_OUT), z)).exp : z;
}

/* Returns the sum of g(k) - g(k + y), and writes the whole loss's derivatives by the extra. */
static double evaluate_dispersion(const fr_loss_rows *rows, const double *z, double *derivative,
                                  double *curvature) {
    const fr_loss_rows r = *rows;
    const double unit = r.family.parameter;
    const vec log_k = vset(-*derivative), k = vexp(log_k);
    const gamma_rest at_k = vgamma_rest(k, log_k);
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        vec y = vload(r.y + i) * unit, mu = mean_of(r.family.link, vload(z + i)) * unit;
        vec w = vload(r.weight + i) * (1 / unit), inverse = 1.0 / (k + mu), share = k / (k + y);
        gamma_rest at_total = vgamma_rest(k + y, vlog(k + y));
        vec u = (y - mu) * inverse, log_ratio = vlog1p_positive(vabs(y - mu) / (k + vmin(y, mu)));
        log_ratio = vselect((vmask)(y > mu), log_ratio, -log_ratio); /* log(1 + u) */
        /* The first derivative by k times k, and the second times k^2. */
        vec first = k * (u - log_ratio) + (at_k.first - share * at_total.first);
        vec second = (at_k.second - share * share * at_total.second) - (k * u) * (share * u);
        sum += vweigh(w, at_k.value - at_total.value);
        vstore(derivative + i, vweigh(w, -first));
        /* The second derivative by the extra is second + first. Adding a share of `first`, whose
         * mean is zero at the optimum, makes it a square in the normal approximation. */
        vec positive = vmax(vset(0), second + (1.0 + k * inverse) * first);
        if (curvature) vstore(curvature + i, vweigh(w, positive));
    }
    return vsum(sum);
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    fr_loss_rows r = *rows;
    double sum = 0;
    if (r.family.extras) {
        r.family.parameter *= exp(z[r.count]);
        sum = evaluate_dispersion(rows, z, z + r.count, curvature ? curvature + r.count : NULL);
    }
    return sum + evaluate_positive(formula, true, &r, z, curvature);
}

/* The mixed derivative has a mean of zero, and is left out. */
static void curvature_entry(const fr_loss_rows *rows, const double *curvature, int64_t k, int64_t l,
                            double *out) {
    for (int64_t i = 0; i < rows->count; i++) out[i] = k == l ? curvature[k * rows->count + i] : 0;
}

static void curvature_product(const fr_loss_rows *rows, const double *curvature, double *u) {
    for (int64_t i = 0; i < 2 * rows->count; i += LANES)
        vstore(u + i, vweigh(vload(curvature + i), vload(u + i)));
}

/* (y - mu)^2 - y has the mean dispersion mu^2. At the Poisson fit, its sum is also twice the
 * log-likelihood's derivative by the dispersion, so its sign tells whether zero is a maximum. */
static void moments(const fr_loss_rows *rows, const double *z, double sums[2]) {
    const fr_loss_rows r = *rows;
    vec excess = vset(0), squares = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        vec y = vload(r.y + i), mu = mean_of(r.family.link, vload(z + i)), w = vload(r.weight + i);
        excess += vweigh(w, (y - mu) * (y - mu) - (y + LEAST_EXCESS * mu) / r.family.parameter);
        squares += vweigh(w, mu * mu);
    }
    sums[0] += vsum(excess), sums[1] += vsum(squares);
}

static fr_loss_traits start(fr_family family, double *mean, double mean_square) {
    double dispersion = family.parameter;
    if (family.extras) { /* by the moments of y alone */
        const double least = LEAST_EXCESS / (*mean * family.parameter);
        const double guess =
            fmax((mean_square - *mean / family.parameter) / (*mean * *mean) - 1, least);
        mean[1] = log(guess), dispersion *= guess;
    }
    const double flatness = 1 + dispersion * *mean;
    fr_loss_traits traits = start_positive(family.link, 2 - 1 / flatness, mean, mean_square);
    traits.flatness = flatness;
    traits.negligible /= flatness;
    traits.boundary = family.link == FR_IDENTITY;
    traits.nonconvex = traits.boundary || family.extras;
    return traits;
}

const fr_loss FR_KERNELS(fr_negative_binomial_loss) = {.evaluate = evaluate,
                                                       .curvature_entry = curvature_entry,
                                                       .curvature_product = curvature_product,
                                                       .start = start,
                                                       .pilot = "poisson",
                                                       .moments = moments};
