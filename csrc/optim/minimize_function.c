#include "optim/minimize_function.h"
#include "optim/line_search.h"
#include "optim/quasi_newton.h"
#include "runtime/random.h"

#include <float.h>
#include <math.h>

/* Up to this many unknowns, a claim of convergence is checked with the whole Hessian. */
enum { FEW_UNKNOWNS = 50 };
/* Moves, relative to the size of x, that are lost in the rounding of a gradient or a difference,
 * and those that a stalled search may leave undone. */
static const double LEAST_MOVE = 1e-14, LEAST_MOVE_BY_DIFFERENCES = 1e-9;
static const double STALLED_MOVE = 1e-10, STALLED_MOVE_BY_DIFFERENCES = 1e-6;
/* A probe goes so many steps out, and at least this share of x, to show a fall above rounding. */
static const double SHORTEST_PROBE = 1e-6, PROBE_LENGTH = 16;
/* A function that falls this far is overflowing on its way to minus infinity. */
static const double BOTTOMLESS = -1e290;

typedef struct {
    fr_stopping base;
    fr_function_objective *o;
    double tolerance, gradient_tolerance;
    double start; /* the first value, or NaN */
} stopping;

/* The tolerance is relative to the value, or to how far it has fallen if that is less, so that
 * neither a factor nor an added constant loosens it. Where the least value is zero that goal is
 * never met, and the gap must be negligible beside the fall, or the step beside x. */
static double goal(fr_stopping *base, const fr_point *at, bool stalled) {
    stopping *self = (stopping *)base;
    const fr_function_objective *o = self->o;
    if (self->gradient_tolerance >= 0) {
        bool met = fr_linalg()->largest(at->gradient, o->base.size) <= self->gradient_tolerance;
        return met ? INFINITY : -DBL_MIN;
    }
    if (at->value < BOTTOMLESS) return -DBL_MIN;
    if (isnan(self->start)) self->start = at->value;
    const double size = fabs(at->value), fall = fmax(self->start - at->value, 0);
    const double tolerance = self->tolerance;
    /* The sums below are what a relative move of 1 in each unknown would gain. */
    if (!stalled) {
        /* At a start that is the minimum, differences show a slope that leads nowhere. */
        double least = o->f.has_gradient || fall > 0 ? LEAST_MOVE : LEAST_MOVE_BY_DIFFERENCES;
        return tolerance * (fmin(size, fall) + tolerance * fmin(1, fall)) + 1e-18 * size +
               least * fr_linalg()->absolute_dot(at->gradient, at->x, o->base.size);
    }
    double *terms = o->moved;
    for (int64_t j = 0; j < o->base.size; j++)
        terms[j] = fabs(at->gradient[j]) * fr_size_of(o, at->x, j);
    double move = o->f.has_gradient ? STALLED_MOVE : STALLED_MOVE_BY_DIFFERENCES;
    return 4 * fmax(tolerance, DBL_EPSILON) * size + 1e-14 * fmin(1, fall) +
           move * fr_linalg()->sum(terms, o->base.size);
}

/* The largest move that `step` makes, relative to the size of x. */
static double relative_move(const fr_function_objective *o, const double *x, const double *step) {
    double largest = 0;
    for (int64_t j = 0; j < o->base.size; j++) {
        double move = fabs(step[j]) / fr_size_of(o, x, j);
        largest = move > largest ? move : largest;
    }
    return largest;
}

/* Tries both sides of `at`, and sets `found` if the last point tried is below `lower`. */
static fr_status probe(fr_objective *objective, const fr_point *at, const double *step,
                       double length, double lower, fr_point *to, bool *found) {
    for (int side = 1; side >= -1 && !*found; side -= 2) {
        double slope;
        FR_TRY(fr_step_to(objective, at, step, side * length, to, &slope));
        *found = to->value < lower;
    }
    return FR_OK;
}

/* The quadratic model sees no gain at a saddle, at an inflection or where a wrong gradient is zero,
 * so the function itself is asked. */
static fr_status confirm(fr_stopping *base, const fr_point *at, const double *step,
                         const double *concave, fr_point *to, bool *confirmed) {
    stopping *self = (stopping *)base;
    fr_function_objective *o = self->o;
    fr_objective *objective = &o->base;
    const double gap = fabs(fr_gap(at, step, objective->size)), enough = goal(base, at, false);
    const double lower = at->value - 8 * fmax(gap, enough) - fr_rounding(at->value);
    const bool asked = self->gradient_tolerance < 0;
    const double move = asked ? relative_move(o, at->x, step) : 0;
    bool found = false;
    if (move > 1e-200) {
        FR_TRY(probe(objective, at, step, fmax(PROBE_LENGTH, SHORTEST_PROBE / move), lower, to,
                     &found));
    } else if (asked) {
        double *any = o->moved;
        for (int64_t j = 0; j < objective->size; j++)
            any[j] = fr_size_of(o, at->x, j) * (2 * fr_uniform((uint64_t)j) - 1);
        FR_TRY(probe(objective, at, any, SHORTEST_PROBE, lower, to, &found));
    }
    const double unit = asked && concave ? relative_move(o, at->x, concave) : 0;
    for (double length = 1; unit > 0 && length >= SHORTEST_PROBE; length /= 30)
        FR_TRY(probe(objective, at, concave, length / unit, lower, to, &found));
    *confirmed = !found;
    if (found) return FR_OK;
    if (move > 0) {
        double slope;
        FR_TRY(fr_step_to(objective, at, step, 1, to, &slope));
        if (to->value <= at->value + fr_rounding(at->value)) return FR_OK;
    }
    fr_copy(at->x, to->x, objective->size);
    fr_copy(at->gradient, to->gradient, objective->size);
    to->value = at->value;
    return FR_OK;
}

fr_status fr_minimize_function(fr_run *run, const fr_function_callbacks *f,
                               const fr_function_settings *settings, double *x, fr_search *result) {
    fr_function_objective o;
    FR_TRY(fr_function_init(run, f, x, &o));
    fr_options options = settings->options;
    stopping test = {{goal, confirm}, &o, options.tolerance, settings->gradient_tolerance, NAN};
    options.stopping = &test.base;
    fr_direction *direction = fr_new_direction(&o.base, settings->solver, settings->rate);
    if (direction && !direction->reliable && settings->gradient_tolerance < 0) {
        bool few = f->size <= FEW_UNKNOWNS;
        options.verifier = fr_new_direction(&o.base, few ? FR_NEWTON : FR_NEWTON_CG, 0);
    }
    FR_TRY(run->status);
    *result = (fr_search){0};
    FR_TRY(fr_minimize(direction, &options, x, result));
    if (settings->inverse_hessian) fr_inverse_hessian(direction, settings->inverse_hessian);
    return FR_OK;
}
