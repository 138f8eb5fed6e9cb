#include "solve/glm_conclusion.h"
#include "linalg/projection.h"
#include "optim/conjugate_gradient.h"
#include "runtime/random.h"

#include <math.h>

/* Near a finite optimum the last step is tiny; on the way to infinity it moves a score by 1. */
static const double RUNAWAY_CHANGE = 0.3;
static const double SPARE_WORK = 2e9;
enum { MOST_CHECK_ITERATIONS = 40 };

static fr_status search_on(fr_glm_objective *o, fr_direction *direction, fr_options options,
                           double *x, fr_result *found) {
    FR_TRY(o->base.run->status);
    options.max_iterations = found->iterations + MOST_CHECK_ITERATIONS;
    return fr_minimize(direction, &options, x, found);
}

/* Overwrites `direction`, which the result then points to. */
static void report_runaway(const fr_glm_objective *o, double *direction, fr_glm_result *result) {
    fr_glm_centre_scores(o, direction);
    for (int64_t at = 0; at < o->base.size; at++)
        direction[at] = fabs(direction[at]) * o->base.reach[at];
    result->runaway = direction;
}

static fr_status still_moving(fr_glm_objective *o, const double *x, const double *step,
                              bool *moving) {
    const double far = RUNAWAY_CHANGE / fmax(o->traits.sharpness, 1);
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
    FR_TRY(still_moving(o, x, found->last_step, &moving));
    if (!moving) return FR_OK;
    double *step = found->last_step, before = found->value, goal = options.tolerance * fabs(before);
    options.tolerance = fmin(options.tolerance, 1e-10) * 1e-4;
    FR_TRY(search_on(o, fr_exact_newton(&o->base), options, x, found));
    FR_TRY(still_moving(o, x, found->last_step, &moving));
    bool finished = found->outcome == FR_CONVERGED;
    if (o->alpha == 0 && (moving || !finished))
        report_runaway(o, moving ? found->last_step : step, result);
    if (before - found->value <= 10 * goal) found->outcome = FR_CONVERGED; /* as first thought */
    return FR_OK;
}

/* A direction without curvature either moves no score, or moves only those of rows that are
 * fitted perfectly. Reports the second kind as a runaway. */
static fr_status classify_flat(fr_glm_objective *o, double *direction, fr_glm_result *result) {
    double change = 0;
    if (o->base.reach && o->alpha == 0) FR_TRY(fr_glm_largest_change(o, NULL, direction, &change));
    if (change > 0.01 * fr_reach(&o->base, direction)) report_runaway(o, direction, result);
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
        if (result->runaway) break;
        fr_glm_to_user(o, v);
        v += f->size;
    }
    return FR_OK;
}

/* out = the solution of H out = H x that conjugate gradients find, to a relative error of `goal`
 * in value. It is the shortest in the preconditioner's norm. */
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

/* Without a factor, the part of a random vector that H cannot reproduce shows a null space. */
static fr_status shorten_by_products(fr_glm_objective *o, fr_options options, double *x,
                                     fr_glm_result *result) {
    fr_objective *base = &o->base;
    const int64_t size = base->size;
    double *probe = fr_doubles(base->run, size), *out = fr_doubles(base->run, size);
    fr_cg cg;
    bool finished;
    FR_TRY(fr_cg_init(&cg, base));
    FR_TRY(base->linearise(base, x, cg.inverse));
    for (int64_t j = 0; j < size; j++) {
        cg.inverse[j] = cg.inverse[j] > 0 ? 1 / cg.inverse[j] : 0;
        probe[j] = fr_glm_held(o, j) ? 0 : fr_uniform((uint64_t)j) - 0.5;
    }
    FR_TRY(reproduce(&cg, probe, 1e-13, 1000, out, &finished));
    fr_axpy(-1, out, probe, size);
    fr_glm_centre_scores(o, probe);
    if (!finished || fr_dot(probe, probe, size) < 1e-4) return FR_OK;
    FR_TRY(classify_flat(o, probe, result));
    if (result->runaway) return FR_OK;

    double typical = 0;
    for (int64_t j = 0; j < size; j++) {
        double scale = j % o->width ? o->columns.frame.scale[j % o->width - 1] : 0;
        cg.inverse[j] = scale > 0 ? 1 / (scale * scale) : 0;
        typical += cg.inverse[j] / (double)size;
    }
    for (int64_t j = 0; j < size; j += o->width) cg.inverse[j] = typical;
    /* In the user's units, columns of unequal size take many steps. Small problems can afford them.
     */
    const fr_design *design = o->model.data->x;
    double work =
        (double)design->rows * fr_products_work(design, size / o->width) + 10 * (double)size;
    FR_TRY(
        reproduce(&cg, x, 1e-14, 50 * cg.products + (int64_t)(SPARE_WORK / work), out, &finished));
    fr_copy(out, x, size);
    return search_on(o, fr_newton_cg(base), options, x, &result->search);
}

fr_status fr_glm_conclude(fr_glm_objective *o, fr_options options, double *x,
                          fr_glm_result *result) {
    const fr_result *found = &result->search;
    const int64_t size = o->base.size;
    double *span = NULL, large = 0;
    if (o->traits.unbounded && o->model.intercept) {
        fr_zero(found->last_step, size); /* the intercept alone */
        report_runaway(o, found->last_step, result);
    } else if (o->alpha == 0 && o->model.loss->classes && !o->traits.edge &&
               found->value <= 1e6 * o->negligible) {
        fr_copy(x, found->last_step, size); /* every row is fitted perfectly */
        report_runaway(o, found->last_step, result);
    } else if (found->outcome == FR_CONVERGED) {
        FR_TRY(press_on(o, options, x, result));
    }
    const fr_factor *f = found->factor;
    if (found->outcome == FR_CONVERGED && !result->runaway) {
        if (!f && o->alpha == 0) FR_TRY(shorten_by_products(o, options, x, result));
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
    if (!span || result->runaway) return FR_OK;
    FR_TRY(fr_shorten(o->base.run, span, size - f->rank, x, 1, size, o->width));
    if (!(large > 300)) return FR_OK;
    fr_glm_from_user(o, x);
    FR_TRY(search_on(o, fr_newton(&o->base), options, x, &result->search));
    fr_glm_to_user(o, x);
    return FR_OK;
}
