/* y / mu - 1 - log(y / mu), for y > 0. */
#include "loss/positive_links.h"

FR_INLINE by_log_mean formula(fr_family family, mean_forms mean, vec y) {
    if (family.link == FR_LOG_LINK) {
        vec u = vlog(y) - mean.log;
        exponentials e = vexponentials(u);
        return (by_log_mean){e.expm1 - u, -e.expm1, e.exp, vset(0)};
    }
    vec ratio = y * mean.inverse;
    return (by_log_mean){ratio - 1.0 - vlog(ratio), 1.0 - ratio, ratio, vset(1)};
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    return evaluate_positive(formula, true, rows, z, curvature);
}

static fr_loss_traits start(fr_family family, double *mean, double mean_square) {
    fr_loss_traits traits = start_positive(family.link, 2, mean, mean_square);
    traits.nonconvex = family.link == FR_IDENTITY;
    return traits;
}

const fr_loss FR_KERNELS(fr_gamma_loss) = {.evaluate = evaluate, .start = start};
