#include "solve/glm_edge.h"
#include "optim/direction.h"

#include <math.h>

static const double BARRIERS[] = {1e-1, 1e-3, 1e-5, 1e-7, 1e-9}, LAST_BARRIER = 1e-11;
enum { EASY_STAGE = 5 }; /* iterations */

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
    for (size_t stage = 0; stage < sizeof BARRIERS / sizeof *BARRIERS; stage++) {
        o->model.family.barrier = BARRIERS[stage];
        o->known.x = NULL;
        /* A row pressed against the edge shows as a gap of about its share of the barrier. */
        options.negligible = 0.05 * BARRIERS[stage] / (double)o->model.data->x->rows;
        const int64_t before = found->iterations;
        fr_direction *direction = pressed ? fr_exact_newton(&o->base) : fr_adaptive(&o->base);
        FR_TRY(o->base.run->status);
        FR_TRY(fr_minimize(direction, &options, x, found));
        FR_TRY(fr_glm_stay_inside(o, x, found));
        /* Single rows near the edge come to hold the curvature, and samples miss them. */
        pressed |= stage > 0 && found->iterations - before > EASY_STAGE;
    }
    o->model.family.barrier = LAST_BARRIER;
    o->known.x = NULL;
    return FR_OK;
}
