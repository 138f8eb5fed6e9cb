/* (z - y)^2 / 2 */
#include "loss/pointwise.h"

FR_INLINE pointwise formula(const fr_loss_rows *rows, vec z, vec y) {
    (void)rows;
    return (pointwise){0.5 * (z - y) * (z - y), z - y, vset(1)};
}

static double evaluate(const fr_loss_rows *rows, double *z, double *curvature) {
    return evaluate_pointwise(formula, rows, z, curvature);
}

static void mean(int64_t count, int64_t scores, double *z) { (void)count, (void)scores, (void)z; }

static fr_loss_traits start(fr_family family, int64_t scores, double *y_mean, double mean_square) {
    (void)family, (void)scores, (void)y_mean;
    return (fr_loss_traits){.negligible = 1e-31 * mean_square}; /* the rounding of y itself */
}

const fr_loss FR_KERNELS(fr_squared_loss) = {
    .quadratic = true, .evaluate = evaluate, .mean = mean, .start = start};
