#include "optim/gradient_descent.h"
#include "optim/line_search.h"

#include <math.h>
#include <string.h>

static const double RUNG = 3.1622776601683795; /* between rates that are tried: the root of 10 */
enum {
    MOST_RUNGS = 80,         /* 40 orders of magnitude, which covers columns in any unit */
    MOST_STEPS_UPHILL = 100, /* above the first value, after which a fixed rate has diverged */
    TRIAL_STEPS = 100,       /* that a rate must survive before it is recommended */
};

typedef struct {
    fr_direction base;
    double rate; /* zero before the first step, if it is not fixed */
    fr_preconditioner *precondition;
    void *context;
    double *spare;
    double descent; /* -gradient'step, for a rate of 1 */
    double start;   /* the first value, or NaN */
    double ceiling; /* a value that no search comes down from */
    int uphill;     /* steps in a row above it */
} descent;

static double rung_below(double rate) { return pow(10, floor(2 * log10(rate) + 1e-9) / 2); }

static fr_status propose(fr_direction *base, const fr_point *at, double goal, double *step) {
    (void)goal;
    descent *self = (descent *)base;
    const int64_t size = base->objective->size;
    if (!self->rate) self->rate = rung_below(fr_first_rate(base->objective, at->gradient));
    fr_scale(-self->rate, at->gradient, step, size);
    if (self->precondition) self->precondition(self->context, step);
    return FR_OK;
}

/* Lowers the rate a rung at a time until the value falls. */
static fr_status back_off(fr_direction *base, const fr_point *from, const double *step,
                          double slack, fr_point *to, double *length) {
    descent *self = (descent *)base;
    const double first = fr_dot(from->gradient, step, base->objective->size);
    const double rounding = slack + fr_rounding(from->value);
    *length = 1;
    for (int rungs = 0; first < 0 && rungs < MOST_RUNGS; rungs++, *length /= RUNG) {
        double slope;
        FR_TRY(fr_step_to(base->objective, from, step, *length, to, &slope));
        /* Where rounding hides the change in value, the slopes at both ends give it. */
        double change = to->value - from->value;
        if (fabs(change) <= rounding) {
            if (slope == first && rungs) break; /* x no longer moves */
            change = *length * (first + slope) / 2;
        }
        if (change <= FR_SUFFICIENT_DECREASE * *length * first) {
            self->descent = -first / self->rate;
            self->rate *= *length;
            return FR_OK;
        }
    }
    *length = 0;
    return FR_OK;
}

/* Barzilai and Borwein's two estimates of 1 / curvature say which rung to try next. The long one
 * is taken when they agree, because the gradient then lies along one axis of the bowl. */
static void learn(fr_direction *base, const double *s, const double *y, double length) {
    (void)length;
    descent *self = (descent *)base;
    const int64_t size = base->objective->size;
    const double *scaled = y;
    if (self->precondition) {
        fr_copy(y, self->spare, size);
        self->precondition(self->context, self->spare);
        scaled = self->spare;
    }
    const double sy = fr_dot(s, y, size), shorter = sy / fr_dot(y, scaled, size);
    const double longer = self->rate * (self->rate * self->descent / sy);
    double rate = shorter > 0.5 * longer ? longer : shorter;
    if (!(sy > 0 && rate > 0 && isfinite(rate))) rate = RUNG * self->rate;
    self->rate = rung_below(fmin(rate * sqrt(RUNG), 1e300));
}

/* A fixed rate is followed even uphill, for the value may yet come down. */
static fr_status follow(fr_direction *base, const fr_point *from, const double *step, double slack,
                        fr_point *to, double *length) {
    descent *self = (descent *)base;
    double slope;
    if (isnan(self->start)) {
        self->start = from->value;
        self->ceiling = 1e15 * (fabs(from->value) + fr_gap(from, step, base->objective->size));
    }
    FR_TRY(fr_step_to(base->objective, from, step, 1, to, &slope));
    base->diverging = to->value > self->start + slack + fr_rounding(self->start);
    self->uphill = base->diverging ? self->uphill + 1 : 0;
    bool moved = memcmp(from->x, to->x, (size_t)base->objective->size * sizeof(double));
    *length = moved && to->value < self->ceiling && self->uphill < MOST_STEPS_UPHILL;
    return FR_OK;
}

fr_status fr_working_rate(fr_direction *base, fr_point at, fr_point next, double *step,
                          double *rate) {
    descent *self = (descent *)base;
    self->rate = rung_below(self->rate);
    FR_TRY(base->objective->evaluate(base->objective, at.x, &at.value, at.gradient));
    for (int k = 0; k < TRIAL_STEPS && self->rate > 1e-250; k++) {
        double length;
        FR_TRY(propose(base, &at, 0, step));
        FR_TRY(back_off(base, &at, step, 0, &next, &length));
        FR_TRY(fr_poll(base->objective->run));
        if (length > 0) {
            fr_point before = at;
            at = next, next = before;
        } else if (k == 0 || !isfinite(next.value)) {
            self->rate *= pow(RUNG, -MOST_RUNGS), k = -1;
        } else {
            break;
        }
    }
    /* A rate just too high takes many steps to show it. */
    *rate = self->rate / RUNG;
    return FR_OK;
}

fr_direction *fr_gradient_descent(fr_objective *objective, double rate,
                                  fr_preconditioner *precondition, void *context) {
    descent *self = fr_alloc(objective->run, 1, sizeof *self);
    if (!self) return NULL;
    *self = (descent){.rate = rate, .precondition = precondition, .context = context, .start = NAN};
    self->base = rate ? (fr_direction){objective, propose, .search = follow, .fixed = true}
                      : (fr_direction){objective, propose, learn, .search = back_off};
    if (precondition && !(self->spare = fr_doubles(objective->run, objective->size))) return NULL;
    return &self->base;
}
