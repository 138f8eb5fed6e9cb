/* y log(y / p) + (1 - y) log((1 - y) / (1 - p)), for y from 0 to 1. The Bernoulli loss is the
 * case where y is 0 or 1. */
#include "loss/chances.h"

FR_INLINE pointwise formula(fr_link link, const fr_loss_rows *rows, vec z, vec y) {
    chance at = chance_at(link, z);
    /* A little of each outcome in every row is the barrier. */
    vec yes = y + (link == FR_IDENTITY ? rows->family.barrier : 0);
    vec no = 1.0 - y + rows->family.barrier;
    vec value = vweigh(yes, at.yes.value) + vweigh(no, at.no.value);
    if (link == FR_LOG_LINK) value = vselect((vmask)(z < 0.0), value, vset(INFINITY));
    if (link == FR_IDENTITY) value = vselect((vmask)(z * (1.0 - z) > 0.0), value, vset(INFINITY));
    return (pointwise){value, vweigh(yes, at.yes.slope) + vweigh(no, at.no.slope),
                       vweigh(yes, at.yes.curvature) + vweigh(no, at.no.curvature)};
}

#define FORMULA(name, link)                                                                        \
    FR_INLINE pointwise name(const fr_loss_rows *rows, vec z, vec y) {                             \
        return formula(link, rows, z, y);                                                          \
    }
FORMULA(with_logit, FR_LOGIT)
FORMULA(with_probit, FR_PROBIT)
FORMULA(with_cloglog, FR_CLOGLOG)
FORMULA(with_log, FR_LOG_LINK)
FORMULA(with_identity, FR_IDENTITY)

static double evaluate_outcomes(const fr_loss_rows *rows, double *z, double *curvature) {
    switch (rows->family.link) {
    case FR_LOGIT: return evaluate_pointwise(with_logit, rows, z, curvature);
    case FR_PROBIT: return evaluate_pointwise(with_probit, rows, z, curvature);
    case FR_CLOGLOG: return evaluate_pointwise(with_cloglog, rows, z, curvature);
    case FR_LOG_LINK: return evaluate_pointwise(with_log, rows, z, curvature);
    default: return evaluate_pointwise(with_identity, rows, z, curvature);
    }
}

static double evaluate_proportions(const fr_loss_rows *rows, double *z, double *curvature) {
    vec entropy = vset(0);
    for (int64_t i = 0; i < rows->count; i += LANES) {
        vec y = vload(rows->y + i), rarer = vmax(vset(1e-300), vmin(y, 1.0 - y));
        vec rest = 1.0 - rarer, row = rest * vlog1p_positive(rarer / rest);
        entropy += vweigh(vload(rows->weight + i), row - rarer * vlog_normal(rarer));
    }
    return evaluate_outcomes(rows, z, curvature) - vsum(entropy);
}

static fr_loss_traits start(fr_family family, int64_t scores, double *share, double mean_square) {
    (void)scores, (void)mean_square;
    return start_chances(family.link, share);
}

const fr_loss FR_KERNELS(fr_bernoulli_loss) = {
    .classes = true, .evaluate = evaluate_outcomes, .start = start};
const fr_loss FR_KERNELS(fr_binomial_loss) = {.evaluate = evaluate_proportions, .start = start};
