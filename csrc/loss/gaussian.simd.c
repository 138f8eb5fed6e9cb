/* (y - mu)^2 / 2 with the log or the inverse link. With the identity, it is the squared loss. */
#include "loss/positive_links.h"

FR_INLINE by_log_mean formula(fr_family family, mean_forms mean, vec y) {
    (void)family;
    vec mu = mean.mu, residual = mu - y;
    return (by_log_mean){0.5 * residual * residual, mu * residual, mu * (mu + residual), mu * mu};
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    return evaluate_positive(formula, false, rows, z, curvature);
}

static fr_loss_traits start(fr_family family, double *mean, double mean_square) {
    const double sign = family.link == FR_INVERSE && *mean < 0 ? -1 : 1;
    *mean = fmax(sign * *mean, sqrt(mean_square) / 8); /* near zero, the loss is flat */
    fr_loss_traits traits = start_positive(family.link, 0, mean, mean_square);
    *mean *= sign;
    if (sign < 0) traits.lowest = -INFINITY, traits.highest = 0;
    traits.sharpness = 2;
    traits.nonconvex = true;
    return traits;
}

const fr_loss FR_KERNELS(fr_gaussian_loss) = {.evaluate = evaluate, .start = start};
