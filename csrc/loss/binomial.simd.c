/* y log(y / p) + (1 - y) log((1 - y) / (1 - p)), for y from 0 to 1. The Bernoulli loss is the
 * case where y is 0 or 1. */
#include "loss/chances.h"

FR_INLINE double outcome_rows(fr_link link, const fr_loss_rows *rows, double *outputs,
                              double *curvature) {
    const fr_loss_rows r = *rows;
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        vec z = vload(outputs + i), y = vload(r.y + i), w = vload(r.weight + i);
        vec yes = w * y, no = w * (1.0 - y);
        chance at = chance_at(link, z);
        if (link == FR_LOG_LINK || link == FR_IDENTITY) {
            /* A little of each outcome in every row is the barrier. */
            no += barrier_weight(r.family, w);
            if (link == FR_IDENTITY) yes += barrier_weight(r.family, w);
            vmask inside = (vmask)((link == FR_IDENTITY ? z * (1.0 - z) : -z) > 0.0);
            sum += vweigh(w, vkeep(~inside, vset(INFINITY)));
        }
        sum += vweigh(yes, at.yes.value) + vweigh(no, at.no.value);
        vstore(outputs + i, vweigh(yes, at.yes.slope) + vweigh(no, at.no.slope));
        if (curvature)
            vstore(curvature + i, vweigh(yes, at.yes.curvature) + vweigh(no, at.no.curvature));
    }
    return vsum(sum);
}

static double evaluate_outcomes(const fr_loss_rows *rows, double *z, double *curvature) {
    switch (rows->family.link) {
    case FR_LOGIT: return outcome_rows(FR_LOGIT, rows, z, curvature);
    case FR_PROBIT: return outcome_rows(FR_PROBIT, rows, z, curvature);
    case FR_CLOGLOG: return outcome_rows(FR_CLOGLOG, rows, z, curvature);
    case FR_LOG_LINK: return outcome_rows(FR_LOG_LINK, rows, z, curvature);
    default: return outcome_rows(FR_IDENTITY, rows, z, curvature);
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

static fr_loss_traits start(fr_family family, int64_t outputs, double *share, double mean_square) {
    (void)outputs, (void)mean_square;
    return start_chances(family.link, share);
}

const fr_loss FR_KERNELS(fr_bernoulli_loss) = {
    .classes = true, .evaluate = evaluate_outcomes, .start = start};
const fr_loss FR_KERNELS(fr_binomial_loss) = {.evaluate = evaluate_proportions, .start = start};
