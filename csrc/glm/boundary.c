#include "glm/boundary.h"

#include <float.h>

/* The barrier's weight falls from 0.1 to 1e-11 of the curvature, which is below the tolerance. */
static const double FIRST_BARRIER = 0.1, BARRIER_RATIO = 100;
enum { STAGES = 6, EASY_STAGE = 5 /* iterations, where no row is near the boundary */ };

static void set_barrier(fr_glm_objective *o, int stage) {
    fr_family family = o->family;
    family.barrier = FIRST_BARRIER / pow(BARRIER_RATIO, stage) / fmax(o->traits.flatness, 1);
    fr_glm_use_family(o, family);
}

fr_status fr_approach_boundary(fr_glm_objective *o, fr_barrier_stage *solve, void *solver,
                               fr_options *final, fr_search *search) {
    if (!o->traits.boundary) return FR_OK;
    fr_options options = *final;
    options.tolerance = 0;
    bool hard = false;
    for (int stage = 0; stage < STAGES - 1; stage++) {
        set_barrier(o, stage);
        /* A row pressed against the boundary shows as a gap of about its share of the barrier. */
        options.negligible = 0.05 * o->family.barrier / (double)o->data->x->rows;
        const int64_t before = search->iterations;
        FR_TRY(solve(o, solver, &options, hard, search));
        hard |= stage > 0 && search->iterations - before > EASY_STAGE;
    }
    set_barrier(o, STAGES - 1);
    /* Of a perfect fit's value, only the barrier is left. */
    const double share = BARRIER_RATIO * o->family.barrier / search->value;
    final->tolerance = fmax(final->tolerance, fmin(share * share, 1e-4));
    return FR_OK;
}

/* Where the loss is infinitely steep at the boundary, the rounding of a predictor beside it
 * outweighs any tolerance. */
static void excuse_stall(const fr_glm_objective *o, fr_search *search) {
    const double distance = o->family.barrier, error = 1e-14 / distance;
    if (search->outcome == FR_STALLED && o->traits.boundary_order > 0 &&
        fabs(search->gap) <= pow(distance, o->traits.boundary_order) * error * error)
        search->outcome = FR_CONVERGED;
}

/* Where columns lie far from zero, the user's predictors carry the rounding of a large intercept.
 * Moves x towards the null model, just so far that this cannot put a row out of range. */
static void leave_room(const fr_glm_objective *o, double *x) {
    const double null = o->null_model[0];
    const double room = fmin(null - o->traits.lowest, o->traits.highest - null);
    double rounding = 0;
    for (int64_t j = 1; j < o->width; j++)
        rounding += DBL_EPSILON * fabs(x[j] * fr_glm_unit(o, j) * o->columns.mean[j - 1]);
    if (!o->intercept || !(room > 1e3 * rounding)) return;
    for (int64_t j = 0; j < o->width; j++) x[j] += 2 * rounding / room * (o->null_model[j] - x[j]);
}

void fr_end_at_boundary(const fr_glm_objective *o, double *x, fr_search *search) {
    if (o->traits.boundary) excuse_stall(o, search), leave_room(o, x);
}
