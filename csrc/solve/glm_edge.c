#include "solve/glm_edge.h"
#include "optim/direction.h"

#include <math.h>

enum { EASY_STAGE = 5 }; /* iterations */

double fr_barrier(int stage) { return 0.1 / pow(100, stage); }

void fr_glm_excuse_stall(const fr_glm_objective *o, fr_result *found) {
    const double distance = o->model.family.barrier, blur = 1e-14 / distance;
    if (found->outcome == FR_STALLED && o->traits.edge_order > 0 &&
        fabs(found->gap) <= pow(distance, o->traits.edge_order) * blur * blur)
        found->outcome = FR_CONVERGED;
}

fr_status fr_glm_stay_inside(fr_glm_objective *o, double *x, fr_result *found) {
    double value;
    FR_TRY(fr_glm_remember(o, x, &value));
    if (!isfinite(value)) fr_axpy(-1, found->last_step, x, o->base.size);
    return FR_OK;
}

fr_status fr_glm_approach_edge(fr_glm_objective *o, fr_options options, double *x,
                               fr_result *found) {
    options.tolerance = 0;
    bool pressed = false;
    for (int stage = 0; stage < FR_BARRIER_STAGES - 1; stage++) {
        o->model.family.barrier = fr_barrier(stage);
        o->known.x = NULL;
        /* A row pressed against the edge shows as a gap of about its share of the barrier. */
        options.negligible = 0.05 * fr_barrier(stage) / (double)o->model.data->x->rows;
        const int64_t before = found->iterations;
        fr_direction *direction = pressed ? fr_exact_newton(&o->base) : fr_adaptive(&o->base);
        FR_TRY(o->base.run->status);
        FR_TRY(fr_minimize(direction, &options, x, found));
        FR_TRY(fr_glm_stay_inside(o, x, found));
        /* Single rows near the edge come to hold the curvature, and samples miss them. */
        pressed |= stage > 0 && found->iterations - before > EASY_STAGE;
    }
    o->model.family.barrier = fr_barrier(FR_BARRIER_STAGES - 1);
    o->known.x = NULL;
    return FR_OK;
}
