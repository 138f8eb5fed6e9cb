#include "glm/edge.h"
#include "optim/direction.h"

#include <float.h>
#include <math.h>

enum { EASY_STAGE = 5 }; /* iterations */

double fr_barrier(int stage) { return 0.1 / pow(100, stage); }

void fr_glm_excuse_stall(const fr_glm_objective *o, fr_result *found) {
    const double distance = o->model.family.barrier, blur = 1e-14 / distance;
    if (found->outcome == FR_STALLED && o->traits.edge_order > 0 &&
        fabs(found->gap) <= pow(distance, o->traits.edge_order) * blur * blur)
        found->outcome = FR_CONVERGED;
}

void fr_glm_leave_room(const fr_glm_objective *o, double *x) {
    const double null = o->null_model[0];
    const double room = fmin(null - o->traits.lowest, o->traits.highest - null);
    double rounding = 0;
    for (int64_t j = 1; j < o->width; j++)
        rounding += DBL_EPSILON *
                    fabs(x[j] * o->columns.standardisation.scale[j - 1] * o->columns.mean[j - 1]);
    if (!o->model.intercept || !(room > 1e3 * rounding)) return;
    for (int64_t j = 0; j < o->width; j++) x[j] += 2 * rounding / room * (o->null_model[j] - x[j]);
}

fr_status fr_glm_approach_edge(fr_glm_objective *o, fr_options *final, double *x,
                               fr_result *found) {
    fr_options options = *final;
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
        /* Single rows near the edge come to hold the curvature, and samples miss them. */
        pressed |= stage > 0 && found->iterations - before > EASY_STAGE;
    }
    o->model.family.barrier = fr_barrier(FR_BARRIER_STAGES - 1);
    o->known.x = NULL;
    /* Of a perfect fit's value, only the barrier is left. */
    const double share = 100 * o->model.family.barrier / found->value;
    final->tolerance = fmax(final->tolerance, fmin(share * share, 1e-4));
    return FR_OK;
}
