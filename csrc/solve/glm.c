#include "solve/glm.h"
#include "linalg/projection.h"
#include "optim/conjugate_gradient.h"
#include "optim/newton.h"
#include "runtime/random.h"

#include <math.h>

/* Near a finite optimum the last step is tiny; on the way to infinity it moves a score by 1. */
static const double RUNAWAY_CHANGE = 0.3;
static const double START_REDUNDANCY = 40;
enum { WIDEST_START_STRIDE = 16, MOST_START_ITERATIONS = 25, MOST_CHECK_ITERATIONS = 30 };

static fr_direction *new_direction(fr_objective *objective, fr_solver solver) {
    switch (solver) {
    case FR_NEWTON: return fr_newton(objective);
    case FR_NEWTON_CG: return fr_newton_cg(objective);
    case FR_LBFGS: return fr_lbfgs(objective);
    default: return fr_adaptive(objective);
    }
}

/* Newton's method, with the matrix or without it, whichever is cheaper. */
static fr_direction *new_judge(fr_objective *objective) {
    bool factored = fr_hessian_fits(objective) && fr_hessian_cost(objective, 1) < 200;
    return new_direction(objective, factored ? FR_NEWTON : FR_NEWTON_CG);
}

static fr_status search(fr_direction *direction, const fr_options *options, fr_glm_objective *o,
                        double *x, fr_result *result) {
    FR_TRY(o->base.run->status);
    return fr_minimize(direction, options, x, result);
}

/* Moves x to the optimum of a sample, which costs about one pass and saves several. */
static fr_status start_from_sample(fr_glm_objective *o, double *x) {
    fr_objective *base = &o->base;
    int64_t stride = fr_min((int64_t)(base->redundancy / START_REDUNDANCY), base->most_stride);
    if (stride < 4 || o->model.loss->quadratic) return FR_OK;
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
    return FR_OK;
}

/* Far out the curvature vanishes, so a start that is worse than no slopes at all is no help. */
static fr_status reject_bad_start(fr_glm_objective *o, double *x) {
    fr_objective *base = &o->base;
    double given, null, *gradient = fr_doubles(base->run, base->size);
    FR_TRY(base->run->status);
    FR_TRY(base->evaluate(base, x, &given, gradient));
    FR_TRY(base->evaluate(base, o->null_model, &null, gradient));
    if (!(given <= 2 * null)) fr_copy(o->null_model, x, base->size);
    return FR_OK;
}

static fr_status still_moving(fr_glm_objective *o, const fr_result *result, bool *moving) {
    double change = 0;
    if (result->outcome == FR_CONVERGED && fr_reach(&o->base, result->last_step) > 0.01)
        FR_TRY(fr_glm_largest_change(o, result->last_step, &change));
    *moving = change > RUNAWAY_CHANGE;
    return FR_OK;
}

/* A small gap proves little while the step still moves some score far: the curvature there is
 * collapsing. Pressing on either reaches a true optimum, as past an outlying row, or does not. */
static fr_status check_runaway(fr_glm_objective *o, fr_options options, double *x,
                               fr_glm_result *result) {
    fr_result *found = &result->search;
    bool moving;
    FR_TRY(still_moving(o, found, &moving));
    if (!moving) return FR_OK;
    const int64_t rank = found->factor ? found->factor->rank : 0;
    double *step = found->last_step;
    options.tolerance = fmin(options.tolerance, 1e-10) * 1e-4;
    options.max_iterations = found->iterations + MOST_CHECK_ITERATIONS;
    FR_TRY(search(new_judge(&o->base), &options, o, x, found));
    FR_TRY(still_moving(o, found, &moving));
    bool lost = found->outcome != FR_CONVERGED || (found->factor && found->factor->rank < rank);
    found->outcome = FR_CONVERGED; /* to the caller's tolerance */
    if (o->alpha > 0 || !(moving || lost)) return FR_OK;

    if (moving) step = found->last_step;
    for (int64_t j = 0; o->model.loss->shift_invariant && j < o->width; j++) {
        double mean = 0;
        for (int64_t at = j; at < o->base.size; at += o->width) mean += step[at];
        for (int64_t at = j; at < o->base.size; at += o->width)
            step[at] -= mean / (double)o->model.scores;
    }
    for (int64_t at = 0; at < o->base.size; at++) step[at] = fabs(step[at]) * o->base.reach[at];
    result->runaway = step;
    return FR_OK;
}

/* Shortens the user's coefficients along the null vectors of a factored Hessian. */
static fr_status shorten_by_factor(fr_glm_objective *o, const fr_factor *f, double *coef) {
    const int64_t size = f->size, count = size - f->rank;
    double *span = fr_alloc(o->base.run, count, (size_t)size * sizeof(double)), *v = span;
    FR_TRY(o->base.run->status);
    for (int64_t j = 0; j < size; j++) {
        if (!fr_dropped(f, j)) continue;
        fr_null_vector(f, j, v);
        /* In the user's units, noise on a column of tiny values would swamp the rest. */
        for (int64_t i = 0; i < size; i++) v[i] = fabs(v[i]) > 1e-8 ? v[i] * f->unit[i] : 0;
        fr_glm_to_user(o, v);
        v += size;
    }
    return fr_shorten(o->base.run, span, count, coef, 1, size, o->width);
}

/* out = the solution of H out = H x that conjugate gradients find, to an error of `goal` in value.
 * It is the shortest in the preconditioner's norm. */
static fr_status reproduce(fr_cg *cg, const double *x, double goal, int64_t budget, double *out,
                           bool *finished) {
    fr_objective *base = cg->objective;
    FR_TRY(base->hessian_product(base, x, cg->residual));
    const double energy = fr_dot(x, cg->residual, base->size) / 2;
    fr_cg_start(cg, out);
    for (bool moved = true; moved && budget-- > 0 && energy - cg->energy > goal * energy;)
        FR_TRY(fr_cg_step(cg, out, &moved));
    *finished = energy - cg->energy <= goal * energy;
    return FR_OK;
}

/* The same without a factor. A random vector that H cannot reproduce shows a null space. */
static fr_status shorten_by_products(fr_glm_objective *o, const fr_options *options, double *x,
                                     fr_result *found) {
    fr_objective *base = &o->base;
    const int64_t size = base->size;
    double *probe = fr_doubles(base->run, size), *out = fr_doubles(base->run, size), lost = 0;
    fr_cg cg;
    bool finished;
    FR_TRY(fr_cg_init(&cg, base));
    FR_TRY(base->linearise(base, x, cg.inverse));
    for (int64_t j = 0; j < size; j++) {
        cg.inverse[j] = cg.inverse[j] > 0 ? 1 / cg.inverse[j] : 0;
        probe[j] = (fr_uniform((uint64_t)j) - 0.5) * sqrt(cg.inverse[j]);
    }
    FR_TRY(reproduce(&cg, probe, 1e-12, 1000, out, &finished));
    for (int64_t j = 0; j < size; j++)
        lost += cg.inverse[j] ? (out[j] - probe[j]) * (out[j] - probe[j]) / cg.inverse[j] : 0;
    if (!finished || lost < 1e-6) return FR_OK;

    double typical = 0;
    for (int64_t j = 0; j < size; j++) {
        double scale = j % o->width ? o->columns.frame.scale[j % o->width - 1] : 0;
        cg.inverse[j] = scale > 0 ? 1 / (scale * scale) : 0;
        typical += cg.inverse[j] / (double)size;
    }
    for (int64_t j = 0; j < size; j += o->width) cg.inverse[j] = typical;
    FR_TRY(reproduce(&cg, x, 1e-14, 50 * cg.products, out, &finished));
    fr_copy(out, x, size);
    return search(fr_newton_cg(base), options, o, x, found);
}

fr_status fr_glm_fit(fr_run *run, const fr_glm *model, const fr_glm_settings *settings, double *x,
                     fr_glm_result *result) {
    fr_glm_objective o;
    FR_TRY(fr_glm_objective_init(run, model, &o));
    fr_result *found = &result->search;
    *result = (fr_glm_result){.rank = -1};
    if (settings->warm) {
        fr_glm_from_user(&o, x);
        FR_TRY(reject_bad_start(&o, x));
    } else {
        fr_copy(o.null_model, x, o.base.size);
        if (settings->solver == FR_AUTO) FR_TRY(start_from_sample(&o, x));
    }

    fr_options options = settings->options;
    /* A penalty keeps the optimum of a separable problem above zero, however little. */
    options.negligible = o.alpha > 0 && model->loss->classes ? 1e-300 : o.negligible;
    fr_direction *direction = new_direction(&o.base, settings->solver);
    if (direction && !direction->sound) options.judge = new_judge(&o.base);
    FR_TRY(search(direction, &options, &o, x, found));
    FR_TRY(check_runaway(&o, options, x, result));

    bool settled = found->outcome == FR_CONVERGED && !result->runaway;
    if (settled && !found->factor && o.alpha == 0)
        FR_TRY(shorten_by_products(&o, &options, x, found));
    fr_glm_to_user(&o, x);
    if (!settled || !found->factor) return FR_OK;
    result->rank = found->factor->rank;
    for (int64_t at = 0; at < o.base.size; at++)
        result->rank -= at % o.width == 0 || o.fixed[at % o.width];
    return found->factor->rank < o.base.size ? shorten_by_factor(&o, found->factor, x) : FR_OK;
}
