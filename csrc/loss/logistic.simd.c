/* log(1 + exp(m)) at the margin m, which is z for y = 0 and -z for y = 1.
 * One e = exp(-|z|) gives the value max(m, 0) + log(1 + e), the derivative and the curvature. */
#include "loss/binomial_links.h"

enum { RUN = 64 }; /* rows whose exponentials are taken together, to overlap their latencies */

FR_INLINE double evaluate_rows(bool weighted, const fr_loss_rows *rows, double *z,
                               double *curvature) {
    const fr_loss_rows r = *rows;
    vec sum = vset(0), excess = vset(0);
    for (int64_t first = 0; first < r.count; first += RUN) {
        vec exps[RUN / LANES];
        int64_t count = fr_min(RUN, r.count - first) / LANES;
        for (int64_t k = 0; k < count; k++)
            exps[k] = vexp_negative(-vabs(vload(z + first + k * LANES)));
        for (int64_t k = 0, i = first; k < count; k++, i += LANES) {
            vec sign = vfma(vload(r.y + i), vset(-2), vset(1)), margin = sign * vload(z + i);
            vec e = exps[k], larger = 1.0 / (1.0 + e), smaller = e * larger;
            vec derivative = sign * vselect((vmask)(margin > 0.0), larger, smaller);
            vec hinge = vmax(vset(0), margin), second = larger * smaller;
            if (weighted) {
                vec w = vload(r.weight + i);
                hinge = vweigh(w, hinge), derivative = vweigh(w, derivative),
                second = vweigh(w, second);
            } else {
                /* The product of the (1 + e), less 1: one log then serves many rows. */
                excess = vfma(excess, 1.0 + e, e);
            }
            sum += hinge;
            vstore(z + i, derivative);
            if (curvature) vstore(curvature + i, second);
        }
        for (int64_t k = 0; weighted && k < count; k++)
            sum += vweigh(vload(r.weight + first + k * LANES), vlog1p_positive(exps[k]));
        if (!weighted && ((first + RUN) % (16 * RUN) == 0 || first + RUN >= r.count))
            sum += vlog1p_positive(excess), excess = vset(0);
    }
    return vsum(sum);
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    return rows->weighted ? evaluate_rows(true, rows, z, curvature)
                          : evaluate_rows(false, rows, z, curvature);
}

static fr_loss_traits start(fr_family family, double *share, double mean_square) {
    (void)family, (void)mean_square;
    return start_binomial(FR_LOGIT, share);
}

const fr_loss FR_KERNELS(fr_logistic_loss) = {
    .classes = true, .evaluate = evaluate, .start = start};
