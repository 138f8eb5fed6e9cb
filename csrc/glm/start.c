#include "glm/start.h"
#include "glm/wide.h"
#include "optim/proximal_newton.h"

/* Rows per unknown in the sample. Its optimum is then within about 1% of the least objective. */
static const double START_REDUNDANCY = 40;
enum {
    LEAST_START_STRIDE = 4,     /* a larger sample costs more passes than it saves */
    WIDEST_START_STRIDE = 16,   /* a smaller one costs next to nothing less */
    MOST_START_ITERATIONS = 25, /* a sample that takes longer may be separable */
};
static const double MOST_EXPLAINED = 0.75; /* see from_even_odds; limits the factor to 4 */

static double penalty_at(const fr_scaled_penalty *penalty, const double *x) {
    return penalty ? fr_penalty_change(penalty, NULL, x) : 0;
}

void fr_read_start(const fr_glm_objective *o, double *x) {
    fr_glm_from_user(o, x);
    for (int64_t at = o->coefficients; at < o->base.size; at++) {
        if (!isfinite(x[at])) x[at] = o->null_model[at];
    }
}

fr_status fr_reject_bad_start(fr_glm_objective *o, const fr_scaled_penalty *penalty, double *x) {
    fr_point at;
    FR_TRY(fr_glm_remember(o, x, &at));
    const double given = at.value + penalty_at(penalty, x);
    /* Two lower bounds on the null model's loss may save evaluating it. With classes it is their
     * entropy, which is above the rarest one's share, 1 / (2 + 2 concentration). */
    if (o->family.loss->classes && given <= 1 / (1 + o->traits.concentration)) return FR_OK;
    /* And a convex loss lies above its tangent. */
    double tangent = at.value, null;
    for (int64_t j = 0; j < o->base.size; j++)
        tangent += at.gradient[j] * (o->null_model[j] - x[j]);
    if (!o->traits.nonconvex && isfinite(tangent) && given <= 2 * tangent) return FR_OK;
    FR_TRY(fr_glm_value(o, o->null_model, &null));
    null += penalty_at(penalty, o->null_model);
    if (isfinite(null) && !(given <= null + fabs(null))) fr_copy(o->null_model, x, o->base.size);
    return FR_OK;
}

static fr_status minimize_sample(fr_objective *o, const fr_scaled_penalty *penalty, double *x,
                                 fr_search *search) {
    /* The sample's own error is about 1 / (2 redundancy). */
    const fr_options options = {.tolerance = 0.5 / o->redundancy,
                                .max_iterations = MOST_START_ITERATIONS};
    if (!penalty) {
        fr_direction *direction = fr_adaptive(o);
        FR_TRY(o->run->status);
        return fr_minimize(direction, &options, x, search);
    }
    fr_proximal newton;
    FR_TRY(fr_proximal_init(o, penalty, &newton));
    fr_copy(x, newton.at.x, o->size);
    FR_TRY(fr_proximal_start(&newton));
    FR_TRY(fr_proximal_minimize(&newton, &options, 0, search));
    fr_copy(newton.at.x, x, o->size);
    return FR_OK;
}

fr_status fr_start_from_sample(fr_glm_objective *o, const fr_scaled_penalty *penalty, double *x) {
    fr_objective *base = &o->base;
    int64_t stride = fr_min((int64_t)(base->redundancy / START_REDUNDANCY), base->most_stride);
    if (stride < LEAST_START_STRIDE || o->family.loss->quadratic || o->traits.boundary ||
        o->data->x->remote)
        return FR_OK;
    fr_glm_use_sample(o, fr_min(stride, WIDEST_START_STRIDE));
    fr_point on_sample, on_all;
    FR_TRY(fr_glm_remember(o, x, &on_sample));
    if (isfinite(on_sample.value)) { /* the sample may hold no row of positive weight */
        fr_search search = {0};
        FR_TRY(minimize_sample(base, penalty, x, &search));
        if (search.outcome != FR_CONVERGED) fr_copy(o->null_model, x, base->size);
    }
    fr_glm_use_sample(o, 1);
    /* A row that the sample missed may be out of range there, or cost more than all the rest. */
    FR_TRY(fr_glm_remember(o, x, &on_all));
    if (on_all.value <= on_sample.value + fabs(on_sample.value)) return FR_OK;
    return fr_reject_bad_start(o, penalty, x);
}

/* Where all rows have the same odds, Newton's step for the logistic loss is the least-squares fit
 * to the labels, and twice its gap is that fit's R^2. For normally distributed classes, the optimum
 * lies 1 / (1 - R^2) times as far. */
static double from_even_odds(double gap) { return 1 / (1 - fmin(2 * gap, MOST_EXPLAINED)); }

fr_status fr_glm_start(fr_glm_objective *o, const fr_settings *settings, double *x) {
    if (settings->warm) {
        fr_read_start(o, x);
        return settings->rate ? FR_OK : fr_reject_bad_start(o, NULL, x);
    }
    if (settings->rate && o->traits.lowest == o->traits.highest) {
        fr_zero(x, o->base.size); /* as the textbook does, where all predictors are in range */
        return FR_OK;
    }
    fr_copy(o->null_model, x, o->base.size);
    if (settings->solver != FR_AUTO) return FR_OK;
    if (fr_glm_is_wide(o)) {
        FR_TRY(fr_glm_start_from_rows(o, settings->options.max_iterations, x));
        o->base.starts_solved = true;
        return fr_reject_bad_start(o, NULL, x);
    }
    if (o->family.loss == fr_loss_named("logistic") && !o->data->offset)
        o->base.first_step_factor = from_even_odds;
    return fr_start_from_sample(o, NULL, x);
}
