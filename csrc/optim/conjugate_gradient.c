#include "optim/conjugate_gradient.h"

#include <math.h>

/* The share of the Hessian's diagonal that is never given to the rank-one term, which keeps the
 * preconditioner's inverse clear of cancellation. */
static const double LEAST_DIAGONAL_SHARE = 1e-4;

fr_status fr_cg_init(fr_cg *cg, fr_objective *objective) {
    int64_t width = fr_padded(objective->size);
    double *memory = fr_doubles(objective->run, 4 * width);
    FR_TRY(objective->run->status);
    *cg = (fr_cg){.objective = objective,
                  .inverse = memory,
                  .residual = memory + width,
                  .direction = memory + 2 * width,
                  .product = memory + 3 * width,
                  .flat = FR_FLAT};
    if (objective->rank_one && objective->least_curvature)
        cg->correction = fr_doubles(objective->run, width);
    return objective->run->status;
}

/* Moves u u' out of the diagonal D, and inverts D + u u' by Sherman and Morrison's formula. */
static void split_off_rank_one(fr_cg *cg) {
    const int64_t size = cg->objective->size;
    const double *u = cg->objective->rank_one;
    for (int64_t j = 0; j < size; j++) {
        const double rest = 1 - u[j] * u[j] * cg->inverse[j];
        cg->inverse[j] /= rest > LEAST_DIAGONAL_SHARE ? rest : LEAST_DIAGONAL_SHARE;
        cg->correction[j] = u[j] * cg->inverse[j];
    }
    fr_scale(1 / sqrt(1 + fr_dot(u, cg->correction, size)), cg->correction, cg->correction, size);
}

fr_status fr_cg_linearise(fr_cg *cg, const double *x) {
    FR_TRY(cg->objective->linearise(cg->objective, x, cg->inverse));
    for (int64_t j = 0; j < cg->objective->size; j++) {
        const double diagonal = fabs(cg->inverse[j]);
        cg->inverse[j] = diagonal > 1e-200 ? 1 / diagonal : 1;
    }
    if (cg->correction) split_off_rank_one(cg);
    return FR_OK;
}

void fr_cg_precondition(const fr_cg *cg, const double *v, double *out) {
    const int64_t size = cg->objective->size;
    const double along = cg->correction ? fr_dot(cg->correction, v, size) : 0;
    for (int64_t j = 0; j < size; j++) out[j] = cg->inverse[j] * v[j];
    if (cg->correction) fr_axpy(-along, cg->correction, out, size);
}

/* Leaves the preconditioned residual in cg->product. */
static double precondition(fr_cg *cg) {
    fr_cg_precondition(cg, cg->residual, cg->product);
    return fr_dot(cg->product, cg->residual, cg->objective->size);
}

void fr_cg_start(fr_cg *cg, double *x) {
    fr_zero(x, cg->objective->size);
    cg->direction_squares = cg->squares = precondition(cg);
    cg->gap = cg->most_curvature = 0;
    cg->curved = true;
    fr_copy(cg->product, cg->direction, cg->objective->size);
}

fr_status fr_cg_step(fr_cg *cg, double *x, bool *moved) {
    int64_t size = cg->objective->size;
    FR_TRY(cg->objective->hessian_product(cg->objective, cg->direction, cg->product));
    cg->products++;
    double curvature = fr_dot(cg->direction, cg->product, size), before = cg->squares;
    cg->curved = curvature > cg->flat * cg->most_curvature * cg->direction_squares;
    *moved = before > 0 && cg->curved;
    if (!*moved) return FR_OK;
    if (curvature > cg->most_curvature * cg->direction_squares)
        cg->most_curvature = curvature / cg->direction_squares;
    double length = before / curvature;
    fr_axpy(length, cg->direction, x, size);
    fr_axpy(-length, cg->product, cg->residual, size);
    cg->gap += length * before / 2;
    cg->squares = precondition(cg);
    fr_scale(cg->squares / before, cg->direction, cg->direction, size);
    fr_axpy(1, cg->product, cg->direction, size);
    cg->direction_squares =
        cg->squares + cg->direction_squares * (cg->squares / before) * (cg->squares / before);
    return fr_poll(cg->objective->run);
}
