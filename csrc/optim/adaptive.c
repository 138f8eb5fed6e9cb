/* The automatic choice. The Hessian only steers, so it is taken as cheaply and as seldom as
 * progress allows, and L-BFGS corrects it in between. Gradients are always exact.
 *
 * By the cost of a good Hessian, counted in evaluations, a search starts in one of three modes:
 *   FACTORED    it is affordable: factor it, from a sample of the terms where they are many;
 *   NEIGHBOURS  it is dear, but a thin sample is not: use that sample's sparse inverse;
 *   PRODUCTS    both are dear: Newton-CG, until that has cost a few Hessians.
 * Slow progress moves it to FACTORED, and there to a fresh Hessian or a larger sample.
 *
 * A penalty bounds the gap by the gradient alone, so that a search may end without any Hessian.
 * Where that is dear, a penalised search opens with L-BFGS on a cheap guess, for as long as that
 * promises to be faster:
 *   SHARED      the unknowns fall into like parts, and one small matrix stands for all of them;
 *   DIAGONAL    otherwise. */
#include "optim/history.h"
#include "optim/neighbours.h"
#include "optim/newton.h"
#include "optim/newton_cg.h"
#include "optim/shared_metric.h"

#include <math.h>

/* Costs of a Hessian and its factor, in evaluations. A search without one takes about a dozen on
 * easy data, and about sixty by Newton-CG on hard data. */
static const double AFFORDABLE = 12, DEAR = 60;
/* Terms per unknown in a sample: for a Hessian that errs by a fifth, for the sparse inverse, and
 * for the shared matrix. */
static const double GOOD_REDUNDANCY = 24, THIN_REDUNDANCY = 2, SHARED_REDUNDANCY = 10;
static const double CHEAP_HESSIAN = 3e6; /* cycles, about a millisecond: not worth saving */
static const double EARLY_GAP = 1e-3; /* of the value: above it, the curvature is still changing */
/* Cycles of an evaluation for each unknown, below which L-BFGS's own work outweighs its gain. */
static const double AMPLE_WORK = 100;
/* The penalty's bound is seldom tight, so it vouches for a gap if it is within this many goals. */
static const double BOUND_SLACK = 5;
/* Standard errors, within which a sample's correlation of two unknowns counts as noise. */
static const double NOISE_ERRORS = 4;
/* Scaled distances from where the Hessian was taken: within the first the curvature is much the
 * same, beyond the second it may not be, and beyond the third the Hessian says nothing of it. */
static const double SHORT_MOVE = 0.25, LONG_MOVE = 1, LONGEST_MOVE = 4;
/* Limits on a forecast, which keep it finite: the gap's ratio from step to step, and in all. */
static const double SLOWEST_RATE = 0.95, LEAST_FACTOR = 1e-12;
static const double TIED_PIVOT = 1e-4; /* at or below it, other unknowns all but determine one */
enum { SAMPLE_GROWTH = 4 };            /* of a sample that has failed, which halves its error */
enum { SPAN = 8, SHORT_SPAN = 3 };     /* steps that measure a noisy rate, and a steady one */

typedef enum { FACTORED, NEIGHBOURS, PRODUCTS, SHARED, DIAGONAL } mode;

typedef struct {
    fr_direction base;
    mode mode, fallback; /* the second follows an opening */
    fr_shared_metric shared;

    fr_metric metric;
    fr_neighbours neighbours;
    fr_history history;
    fr_cg cg;
    int64_t good_stride, budget;
    bool outdated;      /* a new Hessian is due */
    int64_t age;        /* steps since the last one */
    double extra_steps; /* taken to be sure of the end */
    double *moved;      /* their sum */
    double gaps[SPAN];  /* proposed at the last of them, the newest first */
} adaptive;

static int64_t stride_for(const fr_objective *o, double redundancy) {
    return fr_clamp((int64_t)(o->redundancy / redundancy), 1, fr_max(1, o->most_stride));
}

static void use_factor(adaptive *self) {
    self->mode = FACTORED;
    self->metric.stride = self->good_stride;
    self->outdated = true;
}

static bool is_opening(const adaptive *self) { return self->mode >= SHARED; }

static void fall_back(adaptive *self) { self->mode = self->fallback, self->outdated = true; }

static fr_status renew(adaptive *self, const fr_point *at) {
    fr_objective *o = self->base.objective;
    if (!self->history.spare)
        FR_TRY(fr_history_init(o->run, &self->history, o->size, FR_HISTORY_PAIRS));
    self->outdated = false;
    self->age = self->history.count = 0;
    fr_zero(self->moved, o->size);
    if (self->mode == SHARED) return fr_shared_update(&self->shared, at->x);
    if (self->mode == DIAGONAL) return fr_cg_linearise(&self->cg, at->x);

    FR_TRY(fr_metric_sample(&self->metric, at->x));
    if (self->mode == FACTORED) return fr_metric_factor(&self->metric, at);
    double rows = o->redundancy * (double)o->size / (double)self->metric.stride;
    return fr_find_neighbours(o->run, &self->metric.factor, NOISE_ERRORS / sqrt(rows),
                              &self->neighbours);
}

/* An fr_preconditioner: the present mode's guess at the Hessian. */
static void precondition(void *context, double *v) {
    adaptive *self = context;
    switch (self->mode) {
    case FACTORED: fr_metric_solve(&self->metric, v); break;
    case NEIGHBOURS: fr_neighbours_solve(&self->neighbours, v); break;
    case SHARED: fr_shared_solve(&self->shared, v); break;
    default: fr_cg_precondition(&self->cg, v, v);
    }
}

/* The steps that the gap would take, at its recent rate, to shrink by this factor. */
static double steps_to_shrink(const adaptive *self, double gap, double factor) {
    int64_t span = fr_min(self->age, self->mode == DIAGONAL ? SPAN : SHORT_SPAN);
    return log(factor) / log(fmin(pow(gap / self->gaps[span - 1], 1 / (double)span), SLOWEST_RATE));
}

/* The most that the value can be above the least; infinite without a penalty. */
static double sure_gap(const fr_objective *o, const fr_point *at) {
    double bound = o->least_curvature ? 0 : INFINITY;
    for (int64_t j = 0; o->least_curvature && j < o->size; j++)
        bound += at->gradient[j] * at->gradient[j] / o->least_curvature[j];
    return bound / 2;
}

/* For a gap within the goal: whether the penalty vouches for it, or will in fewer steps than
 * `cost`. In that case the search goes on. */
static bool can_be_sure(adaptive *self, const fr_point *at, double gap, double goal, double cost) {
    const double excess = sure_gap(self->base.objective, at) / (BOUND_SLACK * goal);
    if (excess <= 1) return true;
    return self->base.unsure =
               self->age && self->extra_steps++ + steps_to_shrink(self, gap, 1 / excess) < cost;
}

/* Whether a Hessian from `stride` would pay for itself, given how the gap has been shrinking. */
static bool worth_renewing(const adaptive *self, int64_t stride, double value, double gap,
                           double goal) {
    const fr_objective *o = self->base.objective;
    double cost = fr_hessian_cost(o, stride);
    if ((double)self->age < cost / 3) return false;
    double noise = (double)(stride - 1) / fmax(o->redundancy, 1);
    double fresh_rate = fmin(noise + 4 * gap / (fabs(value) + gap) + 1e-6, 0.2);
    double factor = fmax(goal / gap, LEAST_FACTOR);
    return steps_to_shrink(self, gap, factor) > cost + log(factor) / log(fresh_rate);
}

/* The sparse inverse is blind to ties among many unknowns; the sample's whole factor is not. */
static fr_status confirm_neighbours(adaptive *self, const fr_point *at, double goal) {
    fr_factor *f = &self->metric.factor;
    fr_objective *o = self->base.objective;
    double *spare = self->neighbours.spare;
    f->rank = f->size;
    if (sure_gap(o, at) <= 2 * BOUND_SLACK * goal) return FR_OK;
    FR_TRY(fr_cholesky(o->run, f, TIED_PIVOT));
    fr_scale(-1, at->gradient, spare, o->size);
    fr_factor_solve(f, spare);
    if (f->rank < f->size || !(fr_gap(at, spare, o->size) <= 2 * BOUND_SLACK * goal) ||
        fr_scaled_length(o, self->moved) > LONGEST_MOVE)
        use_factor(self);
    return FR_OK;
}

static void review_shared(adaptive *self, const fr_point *at, double gap, double goal) {
    /* A search by Hessians takes two of them or more. */
    const double cost = fmin(2 * fr_hessian_cost(self->base.objective, self->good_stride), DEAR);
    if (gap <= goal) {
        if (!can_be_sure(self, at, gap, goal, cost)) fall_back(self);
    } else if (self->age > (int64_t)cost / 6 &&
               steps_to_shrink(self, gap, fmax(goal / gap, LEAST_FACTOR)) > 1.5 * cost) {
        fall_back(self);
    }
}

/* Early on, a Hessian would soon be stale, however slow the progress without one. */
static void review_diagonal(adaptive *self, const fr_point *at, double gap, double goal) {
    const fr_objective *o = self->base.objective;
    const double cost = fmin(fr_hessian_cost(o, self->good_stride), DEAR);
    if (gap <= goal) {
        if (!can_be_sure(self, at, gap, goal, cost)) fall_back(self);
    } else if (self->age && (gap < EARLY_GAP * at->value || (double)self->age > cost)) {
        const double factor = fmin(goal / gap, BOUND_SLACK * goal / sure_gap(o, at));
        if (steps_to_shrink(self, gap, factor) > 1.3 * cost + 10) fall_back(self);
    }
}

/* Sets `outdated` if the proposal with this gap is too poor to use, or to stop on. */
static fr_status review(adaptive *self, const fr_point *at, double gap, double goal) {
    fr_objective *o = self->base.objective;
    if (self->mode == SHARED) {
        review_shared(self, at, gap, goal);
    } else if (self->mode == DIAGONAL) {
        review_diagonal(self, at, gap, goal);
    } else if (self->mode == NEIGHBOURS) {
        if (gap <= goal) return confirm_neighbours(self, at, goal);
        if (self->age && worth_renewing(self, self->good_stride, at->value, gap, goal))
            use_factor(self);
    } else if (self->age && gap <= goal) {
        /* A true Newton step ends the search where it costs next to nothing. It also does where
         * some unknown rests on a few terms and no penalty: the gap says little of its digits. */
        bool loose =
            !o->least_curvature && self->metric.stride == 1 && fr_hessian_cost(o, 1) < AFFORDABLE;
        double moved = fr_scaled_length(o, self->moved),
               error = sqrt(fabs(gap / at->value)) * moved;
        self->outdated =
            moved > LONG_MOVE || ((loose || o->hessian_work < CHEAP_HESSIAN) && error > 1e-9);
        if (self->outdated && o->hessian_work >= CHEAP_HESSIAN)
            self->outdated =
                !can_be_sure(self, at, gap, goal, fr_hessian_cost(o, self->metric.stride));
    } else if (self->age) {
        /* If the curvature has hardly changed, it is the sample that is at fault. */
        int64_t stride = self->metric.stride;
        if (fr_scaled_length(o, self->moved) < SHORT_MOVE)
            stride = fr_max(1, stride / SAMPLE_GROWTH);
        self->outdated = worth_renewing(self, stride, at->value, gap, goal);
        if (self->outdated) self->metric.stride = stride;
    }
    return FR_OK;
}

/* A longer step outdates the Hessian, so it pays only where another costs little. */
static void stretch_first_step(adaptive *self, double gap, double *step) {
    fr_objective *o = self->base.objective;
    if (o->first_step_factor && o->hessian_work < CHEAP_HESSIAN && self->mode == FACTORED)
        fr_scale(o->first_step_factor(gap), step, step, o->size);
}

static fr_status propose(fr_direction *base, const fr_point *at, double goal, double *step) {
    adaptive *self = (adaptive *)base;
    self->metric.goal = goal;
    double gap;
    if (base->objective->starts_solved && sure_gap(base->objective, at) < goal / 100) {
        fr_zero(step, base->objective->size);
        return FR_OK;
    }
    do {
        if (self->mode == PRODUCTS) {
            bool finished;
            int64_t budget = fr_min(self->budget, self->cg.products + FR_MOST_PRODUCTS);
            FR_TRY(fr_newton_cg_step(&self->cg, at, goal, budget, step, &finished));
            base->unsure = !finished && budget < self->budget;
            if (finished || base->unsure) return FR_OK;
            use_factor(self);
        }
        base->unsure = false;
        if (self->outdated) FR_TRY(renew(self, at));
        fr_history_step(&self->history, at->gradient, precondition, self, step);
        gap = fr_gap(at, step, base->objective->size);
        FR_TRY(review(self, at, gap, goal));
    } while (self->outdated);
    stretch_first_step(self, gap, step);
    base->objective->starts_solved = false, base->objective->first_step_factor = NULL;
    for (int k = SPAN - 1; k > 0; k--) self->gaps[k] = self->gaps[k - 1];
    self->gaps[0] = gap;
    if (!is_opening(self)) base->factor = &self->metric.factor;
    base->nearly_singular = self->metric.nearly_singular;
    return FR_OK;
}

static void learn(fr_direction *base, const double *s, const double *y, double length) {
    adaptive *self = (adaptive *)base;
    if (self->mode == PRODUCTS) return;
    /* A fresh sample that overshoots this far has missed rows that matter. */
    if (self->mode == FACTORED && self->age == 0 && length < 0.2 && self->metric.stride > 1)
        self->metric.stride = fr_max(1, self->metric.stride / SAMPLE_GROWTH), self->outdated = true;
    fr_history_add(&self->history, s, y);
    fr_axpy(1, s, self->moved, base->objective->size);
    self->age++;
}

static bool restart(fr_direction *base) {
    adaptive *self = (adaptive *)base;
    if (is_opening(self)) {
        fall_back(self);
        return true;
    }
    bool exact = self->mode == FACTORED && !self->age && self->metric.stride == 1 &&
                 !self->metric.in_float32;
    if (exact || !fr_hessian_fits(base->objective)) return false;
    self->good_stride = 1;
    self->metric.in_float32 = false;
    use_factor(self);
    return true;
}

/* The mode to start in, given the cost of a good Hessian and the mode that suits it. */
static mode opening(const fr_objective *o, double cost, mode usual) {
    if (!o->least_curvature || cost <= AFFORDABLE || cost * o->evaluate_work <= CHEAP_HESSIAN)
        return usual;
    const bool tall = o->redundancy * (double)o->parts > SHARED_REDUNDANCY;
    if (tall && fr_shared_cost(o) < AFFORDABLE / 2) return SHARED;
    /* On a quadratic, conjugate gradients are L-BFGS at its best. */
    const bool pays = o->sensitivity && o->evaluate_work > AMPLE_WORK * (double)o->size;
    return pays && usual != NEIGHBOURS ? DIAGONAL : usual;
}

fr_direction *fr_adaptive(fr_objective *o) {
    adaptive *self = fr_alloc(o->run, 1, sizeof *self);
    if (!self || !(self->moved = fr_doubles(o->run, o->size))) return NULL;
    self->base = (fr_direction){o, propose, learn, restart, .reliable = true};
    int64_t balanced = (int64_t)ceil(1.5 * o->hessian_work / o->evaluate_work);
    self->good_stride = fr_clamp(balanced, 1, stride_for(o, GOOD_REDUNDANCY));
    self->metric = fr_metric_for(o, self->good_stride);
    self->outdated = true;

    double cost = fr_hessian_cost(o, self->good_stride);
    int64_t thin = stride_for(o, THIN_REDUNDANCY);
    bool fits = fr_hessian_fits(o);
    if (fits && o->may_be_local && cost > AFFORDABLE && thin >= 2 * self->good_stride &&
        fr_hessian_cost(o, thin) < DEAR) {
        self->mode = NEIGHBOURS;
        self->metric.stride = thin;
    } else if (!fits || (cost > DEAR && cost * o->evaluate_work > CHEAP_HESSIAN / 3)) {
        self->mode = PRODUCTS;
        self->budget = fits ? (int64_t)(3 * cost) : INT64_MAX;
    }
    self->fallback = self->mode, self->shared.objective = o;
    self->mode = opening(o, cost, self->fallback);
    const bool needs_cg = self->mode == DIAGONAL || self->fallback == PRODUCTS;
    return needs_cg && fr_cg_init(&self->cg, o) ? NULL : &self->base;
}
