#include "glm/descent.h"
#include "glm/diagnosis.h"
#include "glm/minimum_norm.h"
#include "optim/gradient_descent.h"

enum {
    LONG_CRAWL = 100,             /* iterations; fewer were asked for on purpose */
    MOST_NEWTON_ITERATIONS = 100, /* several times what separation takes to show */
};

/* With T the map fr_glm_from_user, the user's gradient is T'v and a step along it is T T'v. */
static void in_user_units(void *context, double *v) {
    const fr_glm_objective *o = context;
    const double *mean = o->columns.mean, *scale = o->columns.standardisation.scale;
    for (double *row = v; row < v + o->coefficients; row += o->width) {
        for (int64_t j = 1; j < o->width; j++)
            row[j] = (o->fixed[j] ? 0 : row[j] / scale[j - 1]) + mean[j - 1] * row[0];
    }
    fr_glm_from_user(o, v);
}

fr_direction *fr_glm_raw_descent(fr_glm_objective *o, double rate) {
    return fr_gradient_descent(&o->base, rate, in_user_units, o);
}

fr_status fr_glm_look_ahead(fr_glm_objective *o, fr_options options, const double *x,
                            fr_result *result) {
    const fr_search *found = &result->search;
    bool crawled = found->outcome == FR_ITERATION_LIMIT && found->iterations >= LONG_CRAWL;
    if (!crawled || !o->unpenalised || o->family.loss->quadratic) return FR_OK;
    double *ahead = fr_doubles(o->base.run, o->base.size);
    FR_TRY(o->base.run->status);
    fr_copy(x, ahead, o->base.size);
    fr_result trial = {0};
    options.observe = NULL, options.max_iterations = MOST_NEWTON_ITERATIONS;
    FR_TRY(fr_minimize(options.verifier, &options, ahead, &trial.search));
    FR_TRY(fr_find_separation(o, &options, ahead, &trial));
    FR_TRY(fr_minimum_norm(o, options, ahead, &trial));
    result->separation = trial.separation;
    return FR_OK;
}
