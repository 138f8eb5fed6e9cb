/* y log(y / mu) - y + mu, for y >= 0. With u = log(mu / y) that is y (exp u - 1 - u), which keeps
 * its digits however large the counts are. */
#include "loss/positive_links.h"

FR_INLINE by_log_mean formula(fr_family family, mean_forms mean, vec y) {
    (void)family;
    vmask some = (vmask)(y > 1e-200);
    vec unit = vselect(some, y, vset(1)), u = mean.log - vlog_normal(unit);
    exponentials e = vexponentials(u);
    vec derivative = vselect(some, y * e.expm1, e.exp);
    return (by_log_mean){derivative - vkeep(some, y * u), derivative, unit * e.exp, vset(0)};
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    return evaluate_positive(formula, true, rows, z, curvature);
}

static fr_loss_traits start(fr_family family, double *mean, double mean_square) {
    fr_loss_traits traits = start_positive(family.link, 1, mean, mean_square);
    traits.boundary = family.link == FR_IDENTITY;
    return traits;
}

const fr_loss FR_KERNELS(fr_poisson_loss) = {.evaluate = evaluate, .start = start};
