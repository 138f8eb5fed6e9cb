#include "glm/diagnosis.h"

/* Near a finite optimum the last step is tiny; on the way to infinity it moves a predictor by 1. */
static const double SEPARATION_CHANGE = 0.3;
/* A predictor this far from the null model's stands for a mean that is zero to rounding. */
static const double VANISHED_MEAN = 15;
/* Up to these multiples of the negligible loss, every row is fitted perfectly. Counts creep towards
 * a mean of zero, and their negligible loss is far smaller. */
static const double PERFECT_CLASSES = 1e6, PERFECT_COUNTS = 1e19;
/* A null vector moves the predictors by less than this share of what its entries would alone. */
static const double NULL_CHANGE = 0.01;
enum { MOST_FURTHER_ITERATIONS = 40 }; /* each moves a predictor by 1, which rounding then hides */

fr_status fr_search_on(fr_direction *direction, fr_options options, double *x, fr_search *search) {
    if (!direction) return FR_NO_MEMORY;
    options.max_iterations = search->iterations + MOST_FURTHER_ITERATIONS;
    return fr_minimize(direction, &options, x, search);
}

/* Overwrites `direction`, which the result then points to. */
static void report(const fr_glm_objective *o, double *direction, fr_result *result) {
    if (fr_is_confined(o)) return;
    fr_glm_centre_outputs(o, direction);
    for (int64_t at = 0; at < o->coefficients; at++)
        direction[at] = fabs(direction[at]) * o->base.sensitivity[at];
    result->separation = direction;
}

static fr_status still_moving(fr_glm_objective *o, const double *x, const double *step,
                              bool *moving) {
    const double far = SEPARATION_CHANGE / fmax(o->traits.sharpness, 1);
    double change = 0;
    /* Each test is dearer than the one before. The first allows for 30 terms that move together. */
    if (fr_scaled_length(&o->base, step) > far / 30)
        FR_TRY(fr_glm_largest_change(o, NULL, step, &change));
    if (change > far) FR_TRY(fr_glm_largest_change(o, x, step, &change));
    *moving = change > far;
    return FR_OK;
}

/* A small gap proves little while the step still moves some predictor far: the curvature there is
 * collapsing. Searching further either reaches a true optimum, as past an outlying row, or does
 * not. */
static fr_status search_further(fr_glm_objective *o, const fr_options *given, double *x,
                                fr_result *result) {
    fr_search *search = &result->search;
    double *step = search->last_step;
    bool moving;
    FR_TRY(still_moving(o, x, step, &moving));
    if (!moving) return FR_OK;
    if (given) {
        fr_options options = *given;
        const double before = search->value, goal = options.tolerance * fabs(before);
        options.tolerance = fmin(options.tolerance, 1e-10) * 1e-4; /* the rounding of the value */
        FR_TRY(fr_search_on(fr_exact_newton(&o->base), options, x, search));
        FR_TRY(still_moving(o, x, search->last_step, &moving));
        const bool finished = search->outcome == FR_CONVERGED;
        if (before - search->value <= 10 * goal) search->outcome = FR_CONVERGED; /* as it was */
        if (finished && !moving) return FR_OK;
    }
    if (o->unpenalised) report(o, moving ? search->last_step : step, result);
    return FR_OK;
}

fr_status fr_classify_flat(fr_glm_objective *o, double *direction, fr_result *result) {
    double change = 0;
    fr_glm_centre_outputs(o, direction);
    if (o->base.sensitivity) FR_TRY(fr_glm_largest_change(o, NULL, direction, &change));
    if (!(change > NULL_CHANGE * fr_scaled_length(&o->base, direction))) return FR_OK;
    if (o->unpenalised)
        report(o, direction, result);
    else
        fr_zero(direction, o->base.size);
    return FR_OK;
}

/* Under the log link, a mean of 0 lies at infinity. A search that fits every row creeps on towards
 * it, because the loss has no floor to be measured against. */
static fr_status classify_perfect(fr_glm_objective *o, const double *x, fr_result *result) {
    double *moved = result->search.last_step, change;
    for (int64_t at = 0; at < o->base.size; at++) moved[at] = x[at] - o->null_model[at];
    FR_TRY(fr_glm_largest_change(o, NULL, moved, &change));
    if (change * fmax(o->traits.sharpness, 1) > VANISHED_MEAN) report(o, moved, result);
    return FR_OK;
}

fr_status fr_find_separation(fr_glm_objective *o, const fr_options *options, double *x,
                             fr_result *result) {
    const fr_search *search = &result->search;
    const double value = search->value, negligible = o->traits.negligible;
    if (o->family.loss->quadratic || fr_is_confined(o)) return FR_OK;
    if (o->traits.unbounded && o->intercept) {
        fr_zero(search->last_step, o->base.size); /* the intercept alone */
        report(o, search->last_step, result);
    } else if (o->unpenalised && o->family.loss->classes && !o->traits.boundary &&
               value <= PERFECT_CLASSES * negligible) {
        fr_copy(x, search->last_step, o->base.size);
        report(o, search->last_step, result);
    } else if (search->outcome == FR_CONVERGED) {
        if (options || o->unpenalised) return search_further(o, options, x, result);
    } else if (o->unpenalised && o->family.link == FR_LOG_LINK &&
               value <= PERFECT_COUNTS * negligible) {
        return classify_perfect(o, x, result);
    }
    return FR_OK;
}
