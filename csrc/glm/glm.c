#include "glm/glm.h"
#include "glm/conclusion.h"
#include "glm/descent.h"
#include "glm/edge.h"
#include "glm/start.h"
#include "glm/working_set.h"

static fr_direction *new_direction(fr_glm_objective *o, const fr_glm_settings *settings) {
    fr_objective *objective = &o->base;
    switch (settings->solver) {
    case FR_NEWTON:
        return objective->underdetermined ? fr_newton_cg(objective) : fr_newton(objective);
    case FR_NEWTON_CG: return fr_checked_newton_cg(objective);
    case FR_LBFGS: return fr_lbfgs(objective);
    case FR_BFGS: return fr_bfgs(objective);
    case FR_DFP: return fr_dfp(objective);
    case FR_GD: return fr_glm_descent(o, settings->rate, settings->raw);
    default: return fr_adaptive(objective);
    }
}

fr_status fr_glm_fit(fr_run *run, const fr_glm *model, const fr_glm_settings *settings, double *x,
                     fr_glm_result *result) {
    if (model->positive || (model->l1_ratio > 0 && model->alpha > 0))
        return fr_l1_fit(run, model, settings, x, result);
    fr_glm_objective o;
    FR_TRY(fr_glm_objective_init(run, model, &o));
    fr_result *found = &result->search;
    *result = (fr_glm_result){.rank = -1};
    FR_TRY(fr_glm_start(&o, settings, x));

    fr_options options = settings->options;
    /* A penalty keeps the optimum of a separable problem above zero, however little. */
    options.negligible = o.alpha > 0 && model->loss->classes ? 1e-300 : o.traits.negligible;
    /* The last step squares the error only if the curvature is the true one. */
    if (o.traits.inexact) options.tolerance *= 1e-4;
    if (o.traits.edge) FR_TRY(fr_glm_approach_edge(&o, &options, x, found));
    fr_direction *direction = new_direction(&o, settings);
    if (direction && !direction->sound) options.judge = fr_exact_newton(&o.base);
    FR_TRY(run->status);
    FR_TRY(fr_minimize(direction, &options, x, found));
    if (o.traits.edge) fr_glm_excuse_stall(&o, found), fr_glm_leave_room(&o, x);
    if (settings->solver == FR_GD) FR_TRY(fr_glm_look_ahead(&o, options, x, result));
    return fr_glm_conclude(&o, options, x, result);
}
