#include "glm/conclusion.h"
#include "glm/dependence.h"
#include "linalg/projection.h"
#include "optim/faint_search.h"
#include "optim/newton.h"
#include "optim/newton_cg.h"

#include <math.h>

/* Near a finite optimum the last step is tiny; on the way to infinity it moves a score by 1. */
static const double SEPARATION_CHANGE = 0.3;
enum { MOST_CHECK_ITERATIONS = 40 };

static fr_status search_on(fr_glm_objective *o, fr_direction *direction, fr_options options,
                           double *x, fr_result *found) {
    FR_TRY(o->base.run->status);
    options.max_iterations = found->iterations + MOST_CHECK_ITERATIONS;
    return fr_minimize(direction, &options, x, found);
}

/* Such a fit has no way to infinity. Rows on the edge may hold so much of the curvature that other
 * directions seem to have none, so dependent columns are sought under the squared loss. */
static bool is_confined(const fr_glm_objective *o) {
    return o->traits.edge && o->model.family.link != FR_LOG_LINK;
}

static const fr_loss *swap_loss(fr_glm_objective *o, const fr_loss *loss) {
    const fr_loss *before = o->model.loss;
    if (is_confined(o)) o->model.loss = loss, o->latest.valid = o->ahead.valid = false;
    return before;
}

static fr_status factor_columns(fr_glm_objective *o, const double *x, fr_metric *plain) {
    const fr_loss *own = swap_loss(o, fr_squared_loss());
    *plain = (fr_metric){.objective = &o->base, .stride = 1, .distinct = true};
    FR_TRY(fr_metric_sample(plain, x));
    FR_TRY(fr_metric_factor(plain, NULL));
    swap_loss(o, own);
    return FR_OK;
}

/* Overwrites `direction`, which the result then points to. */
static void report_separation(const fr_glm_objective *o, double *direction, fr_glm_result *result) {
    if (is_confined(o)) return;
    fr_glm_centre_scores(o, direction);
    for (int64_t at = 0; at < o->base.size; at++)
        direction[at] = fabs(direction[at]) * o->base.reach[at];
    result->separation = direction;
}

static fr_status still_moving(fr_glm_objective *o, const double *x, const double *step,
                              bool *moving) {
    const double far = SEPARATION_CHANGE / fmax(o->traits.sharpness, 1);
    double change = 0;
    if (fr_reach(&o->base, step) > far / 30) FR_TRY(fr_glm_largest_change(o, NULL, step, &change));
    if (change > far) FR_TRY(fr_glm_largest_change(o, x, step, &change));
    *moving = change > far;
    return FR_OK;
}

/* A small gap proves little while the step still moves some score far: the curvature there is
 * collapsing. Pressing on either reaches a true optimum, as past an outlying row, or does not. */
static fr_status press_on(fr_glm_objective *o, fr_options options, double *x,
                          fr_glm_result *result) {
    fr_result *found = &result->search;
    bool moving;
    if (is_confined(o)) return FR_OK;
    FR_TRY(still_moving(o, x, found->last_step, &moving));
    if (!moving) return FR_OK;
    double *step = found->last_step, before = found->value, goal = options.tolerance * fabs(before);
    options.tolerance = fmin(options.tolerance, 1e-10) * 1e-4;
    FR_TRY(search_on(o, fr_exact_newton(&o->base), options, x, found));
    FR_TRY(still_moving(o, x, found->last_step, &moving));
    bool finished = found->outcome == FR_CONVERGED;
    if (o->alpha == 0 && (moving || !finished))
        report_separation(o, moving ? found->last_step : step, result);
    if (before - found->value <= 10 * goal) found->outcome = FR_CONVERGED; /* as first thought */
    return FR_OK;
}

/* A direction without curvature either moves no score, or moves only those of rows that are fitted
 * perfectly. The second kind is a runaway; or with a penalty, is no null vector, and is zeroed. */
static fr_status classify_flat(fr_glm_objective *o, double *direction, fr_glm_result *result) {
    double change = 0;
    fr_glm_centre_scores(o, direction);
    if (o->base.reach) FR_TRY(fr_glm_largest_change(o, NULL, direction, &change));
    if (!(change > 0.01 * fr_reach(&o->base, direction))) return FR_OK;
    if (o->alpha == 0)
        report_separation(o, direction, result);
    else
        fr_zero(direction, o->base.size);
    return FR_OK;
}

/* How many times larger the unknowns are than the scores that they add up to. */
static double cancellation(const fr_glm_objective *o, const fr_factor *f, const double *x,
                           double *spare) {
    /* There the factor also measures the free shift, but scores have a unit of their own. */
    if (o->model.loss->shift_invariant) return fr_linalg()->largest(x, f->size);
    double energy = 0;
    for (int64_t j = 0; j < f->size; j++) spare[j] = x[j] / f->unit[j];
    for (int64_t i = 0; i < f->size; i++)
        energy += pow(fr_dot(f->r + i * f->ld + i, spare + i, f->size - i), 2);
    return fr_linalg()->largest(spare, f->size) / sqrt(energy);
}

/* Finds the null vectors of a factored Hessian, in the user's units. */
static fr_status find_flat_by_factor(fr_glm_objective *o, const fr_factor *f, double noise,
                                     double **span, fr_glm_result *result) {
    double *v = *span = fr_alloc(o->base.run, f->size - f->rank, (size_t)f->size * sizeof(double));
    FR_TRY(o->base.run->status);
    for (int64_t j = 0; j < f->size; j++) {
        if (!fr_dropped(f, j)) continue;
        fr_null_vector(f, j, v);
        /* In the user's units, noise on a column of tiny values would swamp the rest. */
        for (int64_t i = 0; i < f->size; i++) v[i] = fabs(v[i]) > noise ? v[i] * f->unit[i] : 0;
        FR_TRY(classify_flat(o, v, result));
        if (result->separation) break;
        fr_glm_to_user(o, v);
        v += f->size;
    }
    return FR_OK;
}

/* Without a factor, dependent columns and nearly equal ones both need a search of their own. */
static fr_status conclude_by_products(fr_glm_objective *o, fr_options options, double *x,
                                      fr_glm_result *result) {
    fr_objective *base = &o->base;
    fr_result *found = &result->search;
    const double least = fabs(found->value),
                 goal = options.tolerance * least + 1e8 * o->traits.negligible;
    fr_dependence d;
    bool shortest = true, moved = false;
    const fr_loss *own = swap_loss(o, fr_squared_loss());
    FR_TRY(fr_find_dependence(o, x, &d));
    swap_loss(o, own);
    if (d.settled && !d.found) return FR_OK;
    if (d.found) {
        FR_TRY(classify_flat(o, d.probe, result));
        if (result->separation) return FR_OK;
        FR_TRY(fr_shorten_dependent(&d, x, &shortest));
        bool *redundant = fr_redundant(&d);
        if (redundant) {
            FR_TRY(search_on(o, fr_newton_cg_holding(base, redundant), options, x, found));
            return fr_shorten_by_factor(&d, x);
        }
        double value;
        FR_TRY(fr_glm_remember(o, x, &value));
        if (!shortest || !(value <= found->value + goal))
            FR_TRY(search_on(o, fr_newton_cg(base), options, x, found));
    }
    result->longer = !shortest;
    if (least > goal) FR_TRY(fr_follow_faint(base, goal, 20 * d.products, x, &moved));
    return moved ? search_on(o, fr_newton_cg(base), options, x, found) : FR_OK;
}

/* Under the log link, a mean of 0 lies at infinity. A search that fits every row
 * creeps on towards it, because the loss has no floor to be measured against. */
static fr_status classify_perfect(fr_glm_objective *o, const double *x, fr_glm_result *result) {
    double *moved = result->search.last_step, change;
    for (int64_t at = 0; at < o->base.size; at++) moved[at] = x[at] - o->null_model[at];
    FR_TRY(fr_glm_largest_change(o, NULL, moved, &change));
    if (change * fmax(o->traits.sharpness, 1) > 15) report_separation(o, moved, result);
    return FR_OK;
}

fr_status fr_glm_conclude(fr_glm_objective *o, fr_options options, double *x,
                          fr_glm_result *result) {
    const fr_result *found = &result->search;
    const int64_t size = o->base.size;
    double *span = NULL, large = 0;
    if (o->traits.unbounded && o->model.intercept) {
        fr_zero(found->last_step, size); /* the intercept alone */
        report_separation(o, found->last_step, result);
    } else if (o->alpha == 0 && o->model.loss->classes && !o->traits.edge &&
               found->value <= 1e6 * o->traits.negligible) {
        fr_copy(x, found->last_step, size); /* every row is fitted perfectly */
        report_separation(o, found->last_step, result);
    } else if (found->outcome == FR_CONVERGED) {
        FR_TRY(press_on(o, options, x, result));
    } else if (o->alpha == 0 && o->model.family.link == FR_LOG_LINK &&
               found->value <= 1e19 * o->traits.negligible) {
        FR_TRY(classify_perfect(o, x, result));
    }
    const fr_factor *f = found->factor;
    fr_metric plain;
    if (found->outcome == FR_CONVERGED && !result->separation) {
        if (f && f->rank < size && is_confined(o)) {
            FR_TRY(factor_columns(o, x, &plain));
            f = &plain.factor;
        }
        if (!f && o->alpha == 0) FR_TRY(conclude_by_products(o, options, x, result));
        if (f && f->rank < size) {
            /* Shortening large unknowns moves far along a null vector, and magnifies its error. */
            large = cancellation(o, f, x, found->last_step);
            FR_TRY(find_flat_by_factor(o, f, 1e-8 / fmax(1, large / 10), &span, result));
        }
        if (f) result->rank = f->rank;
        for (int64_t at = 0; f && at < size; at++)
            result->rank -= at % o->width == 0 || fr_glm_held(o, at);
    }
    fr_glm_to_user(o, x);
    if (!span || result->separation) return FR_OK;
    FR_TRY(fr_shorten(o->base.run, span, size - f->rank, x, 1, size, o->width));
    if (!(large > 300)) return FR_OK;
    fr_glm_from_user(o, x);
    FR_TRY(search_on(o, fr_newton(&o->base), options, x, &result->search));
    fr_glm_to_user(o, x);
    return FR_OK;
}
