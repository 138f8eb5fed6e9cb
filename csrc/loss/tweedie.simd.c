/* The deviance of a variance mu^p, for p other than 1 and 2. With a = 2 - p and r = y / mu, half
 * of it is mu^a ((max(r, 0)^a - 1) / a - (r - 1)) / (a - 1). */
#include "loss/positive_links.h"

static inline bool convex(fr_family family) {
    return family.link == FR_LOG_LINK && family.parameter > 1 && family.parameter < 2;
}

FR_INLINE by_log_mean formula(fr_family family, mean_forms mean, vec y) {
    const double a = 2 - family.parameter;
    /* Above a power of 1 the loss is infinitely steep at y = mu = 0, and would press mu into the
     * rounding of its predictor. A y of the barrier's size holds it at about that size. */
    vec lifted = vset(0); /* what that adds to the deviance's term in y alone */
    if (family.barrier && family.parameter > 1 && a > 0) {
        vec given = vexponentials(a * vlog(vmax(y, vset(1e-300)))).exp;
        given = vkeep((vmask)(y > 0.0), given);
        lifted = vkeep((vmask)(y < family.barrier),
                       vexponentials(a * vlog(vset(family.barrier))).exp - given);
        y = vmax(y, vset(family.barrier));
    }
    vmask zero = (vmask)(y == 0.0), positive = (vmask)(y > 0.0);
    vec size = vexponentials(a * mean.log).exp;
    vec u = vlog(vselect(zero, vset(1), vabs(y))) - mean.log;
    vec excess = vexponentials(u).expm1, power_excess = vexponentials(a * u).expm1;
    excess = vselect(positive, excess, vselect(zero, vset(-1), -2.0 - excess));
    power_excess = vselect(positive, power_excess, vset(-1));
    return (by_log_mean){
        (size * (power_excess * (1 / a) - excess) - lifted * (1 / a)) * (1 / (a - 1)),
        -size * excess, size * (1.0 + (1 - a) * excess), convex(family) ? vset(0) : size};
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    return evaluate_positive(formula, true, rows, z, curvature);
}

static fr_loss_traits start(fr_family family, double *mean, double mean_square) {
    const double power = family.parameter;
    fr_loss_traits traits = start_positive(family.link, power, mean, mean_square);
    traits.sharpness = 2 - power;
    traits.boundary = family.link == (power < 2 ? FR_IDENTITY : FR_INVERSE);
    traits.boundary_order = power > 1 && power < 2 ? 2 - power : 0;
    traits.nonconvex = !convex(family);
    return traits;
}

const fr_loss FR_KERNELS(fr_tweedie_loss) = {.evaluate = evaluate, .start = start};
