/* y log(y / p) + (1 - y) log((1 - y) / (1 - p)), for y from 0 to 1. */
#include "loss/binomial_links.h"

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    vec entropy = vset(0);
    for (int64_t i = 0; i < rows->count; i += LANES) {
        vec y = vload(rows->y + i), rarer = vmax(vset(1e-300), vmin(y, 1.0 - y));
        vec rest = 1.0 - rarer, row = rest * vlog1p_positive(rarer / rest);
        entropy += vweigh(vload(rows->weight + i), row - rarer * vlog_normal(rarer));
    }
    return evaluate_outcomes(rows, z, curvature) - vsum(entropy);
}

const fr_loss FR_KERNELS(fr_binomial_loss) = {.evaluate = evaluate, .start = start_outcomes};
