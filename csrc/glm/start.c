#include "glm/start.h"
#include "glm/wide.h"

#include <math.h>

static const double START_REDUNDANCY = 40;
enum { WIDEST_START_STRIDE = 16, MOST_START_ITERATIONS = 25 };

/* Far out the curvature vanishes, so a start that is worse than no slopes at all is no help. */
static fr_status reject_bad_start(fr_glm_objective *o, double *x) {
    fr_objective *base = &o->base;
    double given, null, *gradient = fr_doubles(base->run, base->size);
    FR_TRY(base->run->status);
    FR_TRY(fr_glm_remember(o, x, &given));
    /* Twice the rarest class's share is under twice the entropy, so this much is known to pass. */
    if (o->model.loss->classes && given <= 1 / (1 + o->traits.concentration)) return FR_OK;
    const fr_point known = o->known;
    /* A convex loss lies above its tangent, which may be enough. */
    double tangent = given;
    for (int64_t j = 0; j < base->size; j++)
        tangent += known.gradient[j] * (o->null_model[j] - x[j]);
    if (!o->traits.inexact && isfinite(tangent) && given <= 2 * tangent) return FR_OK;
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
        fr_direction *direction = fr_adaptive(base);
        FR_TRY(base->run->status);
        FR_TRY(fr_minimize(direction, &options, x, &result));
        if (result.outcome != FR_CONVERGED) fr_copy(o->null_model, x, base->size);
    }
    fr_glm_use_sample(o, 1);
    /* A row that the sample missed may be out of range there, or cost more than all the rest. */
    double given;
    FR_TRY(fr_glm_remember(o, x, &given));
    return given <= value + fabs(value) ? FR_OK : reject_bad_start(o, x);
}

fr_status fr_glm_start(fr_glm_objective *o, const fr_glm_settings *settings, double *x) {
    if (settings->warm) {
        fr_glm_from_user(o, x);
        return settings->rate ? FR_OK : reject_bad_start(o, x);
    }
    if (settings->rate && o->traits.lowest == o->traits.highest) {
        fr_zero(x, o->base.size); /* as the textbook does, where all scores are in range */
        return FR_OK;
    }
    fr_copy(o->null_model, x, o->base.size);
    if (settings->solver != FR_AUTO) return FR_OK;
    if (fr_glm_is_wide(o)) {
        FR_TRY(fr_glm_start_from_rows(o, settings->options.max_iterations, x));
        o->base.start = FR_SOLVED;
        return reject_bad_start(o, x);
    }
    if (o->model.loss == fr_logistic_loss() && !o->model.data->offset) o->base.start = FR_EVEN_ODDS;
    return start_from_sample(o, x);
}
