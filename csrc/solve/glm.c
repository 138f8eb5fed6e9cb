#include "solve/glm.h"
#include "l1/working_set.h"
#include "solve/glm_conclusion.h"
#include "solve/glm_descent.h"
#include "solve/glm_edge.h"

#include <math.h>

static const double START_REDUNDANCY = 40;
enum { WIDEST_START_STRIDE = 16, MOST_START_ITERATIONS = 25 };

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

static fr_status search(fr_direction *direction, const fr_options *options, fr_glm_objective *o,
                        double *x, fr_result *result) {
    FR_TRY(o->base.run->status);
    return fr_minimize(direction, options, x, result);
}

/* Far out the curvature vanishes, so a start that is worse than no slopes at all is no help. */
static fr_status reject_bad_start(fr_glm_objective *o, double *x) {
    fr_objective *base = &o->base;
    double given, null, *gradient = fr_doubles(base->run, base->size);
    FR_TRY(base->run->status);
    FR_TRY(fr_glm_remember(o, x, &given));
    /* Twice the rarest class's share is under twice the entropy, so this much is known to pass. */
    if (o->model.loss->classes && given <= 1 / (1 + o->traits.concentration)) return FR_OK;
    const fr_point known = o->known;
    double *const ahead = o->ahead.sum;
    o->ahead.sum = NULL;
    FR_TRY(base->evaluate(base, o->null_model, &null, gradient));
    o->known = known, o->ahead.sum = ahead;
    if (isfinite(null) && !(given <= null + fabs(null))) fr_copy(o->null_model, x, base->size);
    return FR_OK;
}

/* Moves x to the optimum of a sample, which costs about one pass and saves several. */
static fr_status start_from_sample(fr_glm_objective *o, double *x) {
    fr_objective *base = &o->base;
    int64_t stride = fr_min((int64_t)(base->redundancy / START_REDUNDANCY), base->most_stride);
    if (stride < 4 || o->model.loss->quadratic || o->traits.edge || o->model.data->x->remote)
        return FR_OK;
    fr_glm_use_sample(o, fr_min(stride, WIDEST_START_STRIDE));
    double value = NAN, *gradient = fr_doubles(base->run, base->size);
    FR_TRY(base->run->status);
    FR_TRY(base->evaluate(base, x, &value, gradient));
    if (isfinite(value)) { /* the sample may hold no row of positive weight */
        fr_options options = {.tolerance = 0.5 / base->redundancy,
                              .max_iterations = MOST_START_ITERATIONS};
        fr_result result = {0};
        FR_TRY(search(fr_adaptive(base), &options, o, x, &result));
        if (result.outcome != FR_CONVERGED) fr_copy(o->null_model, x, base->size);
    }
    fr_glm_use_sample(o, 1);
    /* A row that the sample missed may be out of range there, or cost more than all the rest. */
    double given;
    FR_TRY(fr_glm_remember(o, x, &given));
    return given <= value + fabs(value) ? FR_OK : reject_bad_start(o, x);
}

fr_status fr_glm_fit(fr_run *run, const fr_glm *model, const fr_glm_settings *settings, double *x,
                     fr_glm_result *result) {
    if (model->positive || (model->l1_ratio > 0 && model->alpha > 0))
        return fr_l1_fit(run, model, settings, x, result);
    fr_glm_objective o;
    FR_TRY(fr_glm_objective_init(run, model, &o));
    fr_result *found = &result->search;
    *result = (fr_glm_result){.rank = -1};
    if (settings->warm) {
        fr_glm_from_user(&o, x);
        if (!settings->rate) FR_TRY(reject_bad_start(&o, x));
    } else if (settings->rate && o.traits.lowest == o.traits.highest) {
        fr_zero(x, o.base.size); /* as the textbook does, where all scores are in range */
    } else {
        fr_copy(o.null_model, x, o.base.size);
        if (settings->solver == FR_AUTO) FR_TRY(start_from_sample(&o, x));
    }

    fr_options options = settings->options;
    /* A penalty keeps the optimum of a separable problem above zero, however little. */
    options.negligible = o.alpha > 0 && model->loss->classes ? 1e-300 : o.negligible;
    /* The last step squares the error only if the curvature is the true one. */
    if (o.traits.inexact) options.tolerance *= 1e-4;
    if (o.traits.edge) FR_TRY(fr_glm_approach_edge(&o, &options, x, found));
    fr_direction *direction = new_direction(&o, settings);
    if (direction && !direction->sound) options.judge = fr_exact_newton(&o.base);
    FR_TRY(search(direction, &options, &o, x, found));
    if (o.traits.edge) fr_glm_excuse_stall(&o, found), fr_glm_leave_room(&o, x);
    if (settings->solver == FR_GD) FR_TRY(fr_glm_look_ahead(&o, options, x, result));
    return fr_glm_conclude(&o, options, x, result);
}
