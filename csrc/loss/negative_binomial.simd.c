/* The deviance of a variance mu + mu^2 / k, for y >= 0. Half of it is
 * k log((k + mu) / (k + y)) - y log(mu (k + y) / (y (k + mu))).
 * Both ratios are taken as 1 plus something, which suits any k, and counts of any size. */
#include "loss/amounts.h"

FR_INLINE by_log_mean formula(fr_family family, amount mean, vec y) {
    const double k = 1 / family.parameter;
    vec mu = mean.mu, beyond = vset(0);
    if (family.link == FR_LOG_LINK) { /* far out on either side, the loss is a straight line */
        vec near = vmin(vset(350), vmax(vset(-350), mean.log));
        mu = vexponentials(near).exp, beyond = mean.log - near;
    }
    vec low = vmin(y, mu), high = vmax(y, mu), gap = high - low;
    vec apart = vmin(vset(1e300), k * gap / (low * (k + high)));
    vec terms = k * vlog1p_positive(gap / (k + low)) - y * vlog1p_positive(apart);
    vec inverse = 1.0 / (k + mu), share = k * inverse, slope = share * (mu - y);
    return (by_log_mean){vselect((vmask)(mu > y), terms, -terms) + slope * beyond, slope,
                         share * mu * (k + y) * inverse,
                         family.link == FR_LOG_LINK ? vset(0) : share * mu};
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    return evaluate_amounts(formula, true, rows, z, curvature);
}

static fr_loss_traits start(fr_family family, int64_t outputs, double *mean, double mean_square) {
    (void)outputs;
    const double flatness = 1 + family.parameter * *mean;
    fr_loss_traits traits = start_amounts(family.link, 2 - 1 / flatness, mean, mean_square);
    traits.flatness = flatness;
    traits.negligible /= flatness;
    traits.edge = traits.inexact = family.link == FR_IDENTITY;
    return traits;
}

const fr_loss FR_KERNELS(fr_negative_binomial_loss) = {.evaluate = evaluate, .start = start};
