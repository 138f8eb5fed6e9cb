#include "optim/faint_search.h"
#include "optim/conjugate_gradient.h"
#include "optim/line_search.h"

#include <math.h>

static const double SOUGHT = 1e-19; /* the least curvature, as a share of the diagonal */
enum { MOST_STEPS = 30, MOST_PRODUCTS = 10000 };

static double hidden_gap(const fr_cg *cg) {
    double sum = 0;
    for (int64_t j = 0; j < cg->objective->size; j++) {
        double share = fmax(SOUGHT, 4 * fr_rounding_share(cg->objective, j));
        sum += cg->residual[j] * cg->residual[j] * cg->inverse[j] / share;
    }
    return sum / 2;
}

/* Part of a Newton step cannot be told from one along rounding, so only a whole one is `found`. */
static fr_status solve(fr_cg *cg, const fr_point *at, double goal, int64_t patience, double *step,
                       bool *found) {
    fr_objective *o = cg->objective;
    FR_TRY(fr_cg_linearise(cg, at->x));
    fr_scale(-1, at->gradient, cg->residual, o->size);
    fr_cg_start(cg, step);
    *found = false;
    for (int64_t products = 0; hidden_gap(cg) > goal + 1e-3 * cg->energy; products++) {
        bool moved;
        FR_TRY(fr_cg_step(cg, step, &moved));
        if (!moved || products > (cg->energy > goal ? MOST_PRODUCTS : patience)) return FR_OK;
    }
    *found = cg->energy > goal && cg->energy > 4 * fr_cg_rounding(cg, step);
    return FR_OK;
}

fr_status fr_follow_faint(fr_objective *o, double goal, int64_t patience, double *x, bool *moved) {
    fr_point at = {x, fr_doubles(o->run, o->size), 0};
    fr_point next = {fr_doubles(o->run, o->size), fr_doubles(o->run, o->size), 0};
    double *step = fr_doubles(o->run, o->size);
    fr_cg cg;
    FR_TRY(fr_cg_init(&cg, o));
    cg.flat = FR_FAINTEST;
    *moved = false;
    FR_TRY(o->evaluate(o, x, &at.value, at.gradient));
    for (int64_t steps = 0, evaluations = 0; steps < MOST_STEPS; steps++) {
        bool found;
        double length = 0;
        FR_TRY(solve(&cg, &at, goal, patience, step, &found));
        if (found) FR_TRY(fr_line_search(o, &at, step, 0, 0, &next, &length, &evaluations));
        if (!(length > 0 && at.value - next.value > goal)) break;
        fr_copy(next.x, x, o->size);
        fr_copy(next.gradient, at.gradient, o->size);
        at.value = next.value, *moved = true;
    }
    return FR_OK;
}
