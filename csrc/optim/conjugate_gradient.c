#include "optim/conjugate_gradient.h"

#include <math.h>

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
    return FR_OK;
}

fr_status fr_cg_linearise(fr_cg *cg, const double *x) {
    FR_TRY(cg->objective->linearise(cg->objective, x, cg->inverse));
    for (int64_t j = 0; j < cg->objective->size; j++) {
        const double diagonal = fabs(cg->inverse[j]);
        cg->inverse[j] = diagonal > 1e-200 ? 1 / diagonal : 1;
    }
    return FR_OK;
}

/* Leaves the preconditioned residual in cg->product. */
static double precondition(fr_cg *cg) {
    int64_t size = cg->objective->size;
    for (int64_t j = 0; j < size; j++) cg->product[j] = cg->inverse[j] * cg->residual[j];
    return fr_dot(cg->product, cg->residual, size);
}

void fr_cg_start(fr_cg *cg, double *x) {
    fr_zero(x, cg->objective->size);
    cg->span = cg->size = precondition(cg);
    cg->energy = cg->stiffest = 0;
    cg->curved = true;
    fr_copy(cg->product, cg->direction, cg->objective->size);
}

fr_status fr_cg_step(fr_cg *cg, double *x, bool *moved) {
    int64_t size = cg->objective->size;
    FR_TRY(cg->objective->hessian_product(cg->objective, cg->direction, cg->product));
    cg->products++;
    double curvature = fr_dot(cg->direction, cg->product, size), before = cg->size;
    cg->curved = curvature > cg->flat * cg->stiffest * cg->span;
    *moved = before > 0 && cg->curved;
    if (!*moved) return FR_OK;
    if (curvature > cg->stiffest * cg->span) cg->stiffest = curvature / cg->span;
    double length = before / curvature;
    fr_axpy(length, cg->direction, x, size);
    fr_axpy(-length, cg->product, cg->residual, size);
    cg->energy += length * before / 2;
    cg->size = precondition(cg);
    fr_scale(cg->size / before, cg->direction, cg->direction, size);
    fr_axpy(1, cg->product, cg->direction, size);
    cg->span = cg->size + cg->span * (cg->size / before) * (cg->size / before);
    return fr_poll(cg->objective->run);
}
