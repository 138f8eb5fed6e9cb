/* (y - mu)^2 / (2 y mu^2), for y > 0. */
#include "loss/positive_links.h"

FR_INLINE by_log_mean formula(fr_family family, mean_forms mean, vec y) {
    vec ratio = y * mean.inverse, excess = ratio - 1.0;
    return (by_log_mean){0.5 * excess * excess / y, -excess * mean.inverse,
                         (ratio + excess) * mean.inverse,
                         family.link == FR_INVERSE ? vset(0) : mean.inverse};
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    return evaluate_positive(formula, true, rows, z, curvature);
}

static fr_loss_traits start(fr_family family, double *mean, double mean_square) {
    fr_loss_traits traits = start_positive(family.link, 3, mean, mean_square);
    traits.boundary = family.link == FR_INVERSE;
    traits.nonconvex = !traits.boundary;
    return traits;
}

const fr_loss FR_KERNELS(fr_inverse_gaussian_loss) = {.evaluate = evaluate, .start = start};
