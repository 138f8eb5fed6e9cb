/* (z - y)^2 / 2 */
#include "loss/pointwise.h"

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    const fr_loss_rows r = *rows;
    vec sum = vset(0);
    for (int64_t i = 0; i < r.count; i += LANES) {
        vec w = vload(r.weight + i), residual = vload(z + i) - vload(r.y + i);
        sum += vweigh(w, 0.5 * residual * residual);
        vstore(z + i, vweigh(w, residual));
        if (curvature) vstore(curvature + i, w);
    }
    return vsum(sum);
}

static fr_loss_traits start(fr_family family, double *y_mean, double mean_square) {
    (void)family, (void)y_mean;
    return (fr_loss_traits){.negligible = 1e-31 * mean_square}; /* the rounding of y itself */
}

const fr_loss FR_KERNELS(fr_squared_loss) = {
    .quadratic = true, .evaluate = evaluate, .start = start};
